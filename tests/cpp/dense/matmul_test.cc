#include <bit>
#include <cmath>

#include "dense/harness.h"
#include "kernels/dense/block.h"

namespace burnish::kernels::dense {
namespace {

/// A batch of matrices in a random layout: by rows, by columns, with gaps, backwards or broadcast.
struct Operand {
  Operand(int64_t batch, int64_t rows, int64_t columns, Dice& dice)
      : strides{0, columns + (dice.one_in(4) ? 5 : 0), 1}, memory(0) {
    if (dice.one_in(2)) strides = {0, 1, rows};
    if (dice.one_in(8)) strides = {0, dice.among({-2 * columns, 0, 2 * columns}), 2};
    const int64_t span = (rows - 1) * std::abs(strides[1]) + (columns - 1) * strides[2] + 1;
    strides[0] = dice.one_in(3) ? 0 : span;
    memory = dice.floats((batch - 1) * strides[0] + span);
    first = memory.data() + (strides[1] < 0 ? (rows - 1) * -strides[1] : 0);
  }

  double at(int64_t item, int64_t row, int64_t column) const {
    return first[item * strides[0] + row * strides[1] + column * strides[2]];
  }

  Shape strides;
  Guarded memory;
  const float* first;
};

void check_matmul(int64_t batch, int64_t rows, int64_t columns, int64_t depth, Dice& dice, ThreadPool& pool) {
  const GemmOptions options = dice.options(pool);
  const Operand a(batch, rows, depth, dice);
  const Operand b(batch, depth, columns, dice);
  SCOPED_TRACE(to_string({batch, rows, columns, depth}) + to_string(a.strides) + to_string(b.strides));
  std::vector<double> want(batch * rows * columns);
  for (int64_t row = 0; row < batch * rows; ++row) {
    for (int64_t k = 0; k < depth; ++k) {
      const double factor = a.at(row / rows, row % rows, k);
      const float* b_row = b.first + row / rows * b.strides[0] + k * b.strides[1];
      for (int64_t j = 0; j < columns; ++j) want[row * columns + j] += factor * b_row[j * b.strides[2]];
    }
  }
  const GemmPtr gemm = make_matmul({{batch}, rows, columns, depth, a.strides, b.strides}, options);
  check_gemm(*gemm, a.first, b.first, want, columns, true, dice);
}

TEST(MatMul, SmallShapesInAnyLayout) {
  for_each_trial(400, [](Dice& dice, ThreadPool& pool) {
    const auto size = [&] { return dice.one_in(3) ? dice.among({1, 2, 3, 16, 24, 32, 64, 80}) : dice.between(1, 90); };
    const Shape sizes{dice.between(1, 3), size(), size(), size()};
    check_matmul(sizes[0], sizes[1], sizes[2], sizes[3], dice, pool);
  });
}

TEST(MatMul, ShapesThatAreCutIntoBlocks) {
  const std::vector<Shape> shapes = {{1, 900, 40, 70},  {1, 30, 900, 150}, {1, 20, 24, 9000},
                                     {2, 3, 512, 1100}, {1, 410, 300, 40}, {1, 50, 290, 600},
                                     {70, 7, 33, 20},   {1, 700, 1, 300},  {1, 48, 64, 2100}};
  for_each_trial(54, [&](Dice& dice, ThreadPool& pool) {
    const Shape& sizes = shapes[dice.between(0, static_cast<int64_t>(shapes.size()) - 1)];
    check_matmul(sizes[0], sizes[1], sizes[2], sizes[3], dice, pool);
  });
}

TEST(MatMul, ARecurrentStep) {
  for_each_trial(40, [](Dice& dice, ThreadPool& pool) {
    const Shape sizes{dice.between(1, 2), dice.among({7, 13, 16, 30, 32}), dice.between(128, 260),
                      dice.between(64, 130)};
    check_matmul(sizes[0], sizes[1], sizes[2], sizes[3], dice, pool);
  });
}

TEST(MatMul, ShapesThatPair) {
  for_each_trial(40, [](Dice& dice, ThreadPool& pool) {
    const bool has_many_rows = dice.one_in(4);
    const Shape sizes{
        has_many_rows ? 1 : dice.between(1, 2), has_many_rows ? dice.between(170, 210) : dice.between(1, 20),
        dice.between(110, has_many_rows ? 170 : 340), dice.between(100, has_many_rows || dice.one_in(2) ? 300 : 1200)};
    check_matmul(sizes[0], sizes[1], sizes[2], sizes[3], dice, pool);
  });
}

TEST(Grid, CoversEachCellOnceAndFeeds64Threads) {
  constexpr int kThreads = 64;
  ThreadPool serial(1);
  // Rows and columns of layers of ResNet-50, MobileNetV2 and ViT-S at batch 1.
  for (const auto& [rows, columns] :
       {std::pair{3136, 64}, {12544, 16}, {196, 1024}, {49, 2048}, {49, 512}, {197, 384}}) {
    for (const TileShape tile : {TileShape{8, 2}, TileShape{16, 4}}) {
      const Panels panels(columns, tile);
      const Grid grid({1, rows, panels.count(), columns, 96, panels.count()},
                      wanted_tasks(256.0 * rows * columns, kThreads), kThreads);
      std::vector<int> visits(rows * panels.count());
      int64_t blocks = 0;
      int64_t largest = 0;
      grid.run(serial, [&](const Grid::Block& block, int) {
        ++blocks;
        largest = std::max(largest, block.rows.size() * block.panels.size());
        for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
          for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel)
            ++visits[row * panels.count() + panel];
        }
      });
      EXPECT_THAT(visits, ::testing::Each(1));
      // The busiest thread does at most half as much again as an even share.
      EXPECT_LE(ceil_div(blocks, kThreads) * largest, 1.5 * rows * panels.count() / kThreads)
          << rows << " by " << columns << " with " << tile.lanes << " lanes";
    }
  }
}

TEST(MatMul, Bf16RoundsBothOperandsToTheNearestEven) {
  for_each_trial(1, [](Dice&, ThreadPool& pool) {
    if (!can_run_bf16()) return;
    constexpr int64_t kSize = 64;
    constexpr float kStep = 0x1p-7F;
    const float values[] = {1 + kStep / 2, 1 + 1.5F * kStep, 1 + 0.51F * kStep, -1 - 0.49F * kStep};
    const float rounded[] = {1, 1 + 2 * kStep, 1 + kStep, -1};
    std::vector<float> a(kSize * kSize);
    std::vector<float> b(kSize * kSize);
    std::vector<double> want(kSize * kSize);
    for (int64_t i = 0; i < kSize; ++i) {
      a[i * kSize + i] = values[i % 4];
      b[i * kSize + i] = values[i / 4 % 4];
      want[i * kSize + i] = rounded[i % 4] * rounded[i / 4 % 4];
    }
    a[1] = std::bit_cast<float>(0x7fffffffU);  // a NaN that rounding would carry over into -0
    std::fill_n(want.begin(), kSize, std::nan(""));
    Dice dice(0);
    const GemmPtr gemm = make_matmul({{}, kSize, kSize, kSize, {kSize, 1}, {kSize, 1}}, {pool, true, true});
    check_gemm(*gemm, a.data(), b.data(), want, kSize, false, dice, 0);
  });
}

}  // namespace
}  // namespace burnish::kernels::dense
