// The kernel for weights of a few bits against its definition in float64, on random formats, shapes and epilogues.
#include "base/memory.h"
#include "base/numbers.h"
#include "int8/bytes.h"
#include "kernels/instruction_set.h"
#include "kernels/low_bit/chosen_matmul.h"

namespace burnish::kernels::low_bit {
namespace {

using int8::Array;
using int8::ByteDice;

Format random_format(ByteDice& dice) {
  return {.depth = dice.among({1, 15, 32, 100, 256, 300, 530}),
          .columns = dice.among({1, 7, 16, 33, 64, 75, 290}),
          .bits = static_cast<int>(dice.among({2, 4, 4, 8})),
          .block = dice.among({16, 32, 32, 64, 128, 512}),
          .has_half_scales = dice.one_in(2),
          .zero_points = static_cast<ZeroPoints>(dice.between(0, 2))};
}

/// Matrices as a file has them, and packed.
class Matrices {
 public:
  Matrices(const Format& format, int64_t count, ByteDice& dice)
      : format_(format),
        levels_(dice.bytes(count * format.columns * format.words() * 4)),
        scales_(dice.reals(count * format.columns * format.blocks(), -0.1, 0.1)),
        zeros_(dice.reals(scales_.size(), 0, (1 << format.bits) - 1)),
        packed_levels_(count * size_of_packed(format.words() * 4)),
        packed_scales_(count * size_of_packed(format.blocks() * format.scale_bytes())),
        packed_zeros_(count * size_of_packed(format.blocks() * std::max<int64_t>(format.zero_point_bytes(), 1))) {
    const Array<Float16> halves(scales_.size());
    const Array<uint8_t> bytes(scales_.size());
    for (int64_t i = 0; i < scales_.size(); ++i) {
      if (format.has_half_scales) scales_[i] = to_float(halves[i] = to_float16(scales_[i]));
      if (format.zero_points == ZeroPoints::Bytes) zeros_[i] = bytes[i] = static_cast<uint8_t>(zeros_[i]);
      if (format.zero_points == ZeroPoints::Middle) zeros_[i] = static_cast<float>(format.middle());
    }
    for (int64_t matrix = 0; matrix < count; ++matrix) {
      const auto pack = [&](const void* items, int64_t item_bytes, const Array<std::byte>& packed) {
        const int64_t column_bytes = format.blocks() * item_bytes;
        pack_by_block(format, static_cast<const std::byte*>(items) + matrix * format.columns * column_bytes, item_bytes,
                      packed.data() + matrix * size_of_packed(column_bytes));
      };
      pack_levels(format, reinterpret_cast<const std::byte*>(&levels_[matrix * levels_.size() / count]),
                  &packed_levels_[matrix * packed_levels_.size() / count]);
      format.has_half_scales ? pack(halves.data(), 2, packed_scales_) : pack(scales_.data(), 4, packed_scales_);
      if (format.zero_points == ZeroPoints::Bytes) pack(bytes.data(), 1, packed_zeros_);
      if (format.zero_points == ZeroPoints::Floats) pack(zeros_.data(), 4, packed_zeros_);
    }
  }

  Weights packed() const { return {packed_levels_.data(), packed_scales_.data(), packed_zeros_.data()}; }

  /// The product of a row with a column, where the columns of all matrices are counted through, and how far rounding
  /// may move it.
  std::pair<double, double> product(const float* row, int64_t column) const {
    double sum = 0, bound = 0;
    for (int64_t k = 0; k < format_.depth; ++k) {
      const int64_t block = column * format_.blocks() + k / format_.block;
      const int64_t bit = column * format_.words() * 32 + k * format_.bits;
      const int level = levels_[bit / 8] >> bit % 8 & ((1 << format_.bits) - 1);
      sum += row[k] * (level - double{zeros_[block]}) * scales_[block];
      bound += std::abs(row[k] * scales_[block]) * (1 << format_.bits);
    }
    return {sum, 3e-7 * bound};
  }

 private:
  int64_t size_of_packed(int64_t column_bytes) const {
    return static_cast<int64_t>(packed_bytes(format_, column_bytes));
  }

  Format format_;
  Array<uint8_t> levels_;
  Array<float> scales_;
  Array<float> zeros_;
  Array<std::byte> packed_levels_;
  Array<std::byte> packed_scales_;
  Array<std::byte> packed_zeros_;
};

/// Each block lies on a grid of its own with 127 steps to its largest number, and `given` is up to 0.4 steps off.
struct Rows {
  Rows(const Format& format, int64_t count, ByteDice& dice) : given(count * format.depth), rounded(given.size()) {
    float step = 0;
    for (int64_t i = 0; i < given.size(); ++i) {
      const bool is_first = i % format.depth % format.block == 0;
      if (is_first) step = dice.one_in(9) ? 0 : dice.real(0.001, 0.1);
      rounded[i] = step * static_cast<float>(is_first ? dice.among({-127, 127}) : dice.between(-126, 126));
      given[i] = rounded[i] + (is_first ? 0 : step * dice.real(-0.4, 0.4));
    }
  }

  Array<float> given;
  Array<float> rounded;
};

void for_each_trial(int count, const std::function<void(ByteDice&, ThreadPool&)>& check) {
  testing::for_each_seed(count, [&](unsigned seed, ThreadPool& pool) {
    allow_integer_dot_product(seed % 2 == 0);
    ByteDice dice(seed);
    check(dice, pool);
  });
  allow_integer_dot_product(true);
}

Array<std::byte> scratch_of(size_t bytes) {
  return Array<std::byte>(round_up(static_cast<int64_t>(bytes), kAlignment));
}

TEST(LowBitMatMul, AgreesWithTheDefinition) {
  for_each_trial(120, [](ByteDice& dice, ThreadPool& pool) {
    const Format format = random_format(dice);
    const int64_t rows = format.columns < 20 && dice.one_in(4) ? 250 : dice.among({1, 1, 2, 3, 4, 5, 6, 7, 13, 20});
    const Matrices weights(format, 1, dice);
    const Rows x(format, rows, dice);
    const Array<float> bias = dice.reals(format.columns, -1, 1), residual = dice.reals(rows * format.columns, -1, 1);
    const Array<float> y(residual.size()), z(residual.size());
    const dense::Output output{
        .data = y.data(),
        .stride = format.columns,
        .bias = dice.one_in(2) ? bias.data() : nullptr,
        .residual = dice.one_in(2) ? residual.data() : nullptr,
        .residual_stride = format.columns,
        .sum = dice.one_in(4) ? z.data() : nullptr,
        .activation = {dice.one_in(2) ? Activation::Kind::Clamp : Activation::Kind::Tanh, -2, 3}};
    const MatMul product(format, rows, dice.one_in(2), pool);
    product.run(x.given.data(), weights.packed(), output, scratch_of(product.scratch_bytes()).data());

    for (int64_t i = 0; i < y.size(); ++i) {
      const float* row = &(product.rounds_input() ? x.rounded : x.given)[i / format.columns * format.depth];
      auto [want, slack] = weights.product(row, i % format.columns);
      want += (output.bias != nullptr ? bias[i % format.columns] : 0) + (output.residual != nullptr ? residual[i] : 0);
      ASSERT_TRUE(output.sum == nullptr || std::abs(z[i] - want) <= slack + 1e-6) << i;
      const bool clamps = output.activation.kind == Activation::Kind::Clamp;
      ASSERT_NEAR(y[i], clamps ? std::clamp(want, -2.0, 3.0) : std::tanh(want), slack + 1e-6) << i;
    }
  });
}

TEST(LowBitMatMul, ANumberThatIsNotFiniteSpoilsItsRowAndNoOther) {
  for_each_trial(24, [](ByteDice& dice, ThreadPool& pool) {
    const Format format = random_format(dice);
    const Matrices weights(format, 1, dice);
    const Array<float> x = dice.reals(2 * format.depth, -1, 1), y(2 * format.columns);
    x[dice.between(0, format.depth - 1)] = dice.one_in(2) ? NAN : INFINITY;
    const MatMul product(format, 2, dice.one_in(2), pool);
    product.run(x.data(), weights.packed(), {y.data(), format.columns}, scratch_of(product.scratch_bytes()).data());
    for (int64_t i = 0; i < y.size(); ++i) ASSERT_EQ(std::isfinite(y[i]), i >= format.columns) << i;
  });
}

TEST(LowBitMatMul, EachRowMeetsTheMatrixThatItChooses) {
  for_each_trial(24, [](ByteDice& dice, ThreadPool& pool) {
    const Format format = random_format(dice);
    const int64_t count = dice.between(1, 4), rows = format.columns < 20 ? 500 : dice.among({1, 5, 30});
    const Matrices weights(format, count, dice);
    const Rows x(format, rows, dice);
    const Array<int64_t> choices(rows);
    std::generate_n(choices.data(), rows, [&] { return dice.between(0, count - 1); });
    const Array<float> y(rows * format.columns);
    const ChosenMatMul product(format, count, rows, dice.one_in(2), pool);
    product.run(x.rounded.data(), choices.data(), weights.packed(), y.data(),
                scratch_of(product.scratch_bytes()).data());
    for (int64_t i = 0; i < y.size(); ++i) {
      const int64_t row = i / format.columns;
      const auto [want, slack] =
          weights.product(&x.rounded[row * format.depth], choices[row] * format.columns + i % format.columns);
      ASSERT_NEAR(y[i], want, slack) << i;
    }
  });
}

}  // namespace
}  // namespace burnish::kernels::low_bit
