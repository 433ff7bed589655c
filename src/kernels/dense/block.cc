#include "kernels/dense/block.h"

#include "kernels/activate.h"
#include "kernels/dense/tile.h"

namespace burnish::kernels::dense {
namespace {

// Rows of a panel that the tile runs through before it stores its sums.
constexpr int64_t kMostSweepDepth = 512;
// Columns that are finished together, while they are still near.
constexpr int64_t kFinishColumns = 128;

/// Multiplies one piece of the depth, which starts at row `first_row` of the panels.
void multiply_piece(const Left& left, const Right& right, int64_t first_row, Range panels, const Output& output,
                    const float* upcoming) {
  Sweep sweep{left};
  int64_t finished = right.panels.first(panels.begin);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = right.panels.columns(panel);
    const bool is_last = panel + 1 == panels.end;
    sweep.panel = right.at(first_row, panel);
    sweep.panel_step = right.step(panel);
    sweep.columns = columns.size();
    sweep.output = output.at(0, columns.begin);
    sweep.upcoming = is_last ? upcoming : right.at(first_row, panel + 1);
    run_sweep(sweep);
    if (output.needs_finish() && (is_last || columns.end - finished >= kFinishColumns)) {
      finish(output.at(0, finished), left.rows, columns.end - finished);
      finished = columns.end;
    }
  }
}

Left piece_of(Left left, Range taps, Range depth) {
  if (left.table != nullptr) {
    left.table += taps.begin * left.rows;
    left.table_offset += depth.begin;
  } else {
    left.matrix = left.matrix.at(0, depth.begin);
  }
  left.taps = taps.size();
  left.depth = depth.size();
  return left;
}

}  // namespace

void multiply(const Left& left, const Right& right, Range panels, const Output& output) {
  const float* upcoming = right.upcoming;
  if (upcoming == nullptr) upcoming = right.at(0, panels.end < right.panels.count() ? panels.end : 0);
  if (left.taps * left.depth <= kMostSweepDepth) return multiply_piece(left, right, 0, panels, output, upcoming);

  const int64_t cuts = ceil_div(left.depth, kMostSweepDepth);
  const int64_t tap_groups = ceil_div(left.taps, std::max<int64_t>(1, kMostSweepDepth / left.depth));
  for (int64_t piece = 0; piece < tap_groups * cuts; ++piece) {
    const Range taps = even_part(left.taps, tap_groups, piece / cuts);
    const Range depth = even_part(left.depth, cuts, piece % cuts);
    const int64_t first_row = taps.begin * left.depth + depth.begin;
    const bool is_last = piece + 1 == tap_groups * cuts;
    multiply_piece(piece_of(left, taps, depth), right, first_row, panels, output.piece(piece == 0, is_last),
                   is_last ? upcoming : right.at(first_row + taps.size() * depth.size(), panels.begin));
  }
}

void finish(const Output& output, int64_t rows, int64_t columns) {
  if (output.row_index != nullptr) {
    Output plain = output;
    plain.row_index = nullptr;
    for (int64_t row = 0; row < rows; ++row) finish(plain.at(output.row_index[row], 0), 1, columns);
    return;
  }
  const Patch patch{rows, columns, output.stride};
  if (output.sum != nullptr || (output.activation && !output.clamps())) {
    activate(output.activation, output.sum_target(), output.data, patch);
  }
  if (output.gate) activate_grad(output.gate, output.data, output.witness, output.data, patch);
}

// Half of the smallest such cache that comes with the instruction set: 1 MB with AVX-512, else 512 KB.
int64_t cache_floats() { return tile_shape().lanes == 16 ? 128 * 1024 : 64 * 1024; }

int64_t wanted_tasks(double multiply_adds, int threads) {
  constexpr double kLeastMultiplyAdds = 100'000;
  constexpr int kTasksPerThread = 8;
  if (threads == 1) return 1;
  const auto tasks =
      static_cast<int64_t>(std::clamp<double>(multiply_adds / kLeastMultiplyAdds, 1, threads * kTasksPerThread));
  return tasks > threads ? tasks / threads * threads : tasks;
}

Grid::Grid(const Shape& shape, int64_t wanted, int threads)
    : shape_(shape),
      wanted_(wanted),
      row_blocks_(ceil_div(shape.rows, shape.most_rows)),
      column_blocks_(ceil_div(shape.panels, shape.most_panels)) {
  const int64_t each = ceil_div(wanted, shape.repeats);
  const int64_t sharers = std::min<int64_t>(each, ceil_div(threads, shape.repeats));
  const auto cut_rows = [&](int64_t tasks, int64_t least_rows) {
    row_blocks_ = std::max(row_blocks_, std::min(ceil_div(tasks, column_blocks_), shape.rows / least_rows));
  };
  const auto cut_columns = [&] {
    column_blocks_ = std::max(column_blocks_, std::min(ceil_div(each, row_blocks_), shape.panels));
  };
  if (shape.rows >= shape.columns) {
    cut_rows(each, 8 * TileShape::kRows);
    if (row_blocks_ > sharers) row_blocks_ = std::min(round_up(row_blocks_, sharers), shape.rows);
    cut_columns();
  } else {
    cut_columns();
    column_shares_ = std::min(sharers, shape.panels);
    column_blocks_ = round_up(column_blocks_, column_shares_);
  }
  cut_rows(std::min(each, 2 * sharers), TileShape::kRows);
}

Grid::Block Grid::block(int64_t index) const {
  const int64_t per_share = column_blocks_ / column_shares_;
  const int64_t within_share = index % per_share;
  const int64_t row_block = index / per_share % row_blocks_;
  const int64_t share = index / (per_share * row_blocks_) % column_shares_;
  const Range shared = even_part(shape_.panels, column_shares_, share);
  const Range own = even_part(shared.size(), per_share, within_share);
  return {index / (row_blocks_ * column_blocks_),
          even_part(shape_.rows, row_blocks_, row_block),
          {shared.begin + own.begin, shared.begin + own.end}};
}

void Grid::run(ThreadPool& pool, FunctionRef<void(const Block&, int)> task) const {
  const int64_t blocks = shape_.repeats * row_blocks_ * column_blocks_;
  const int64_t tasks = wanted_ == 1 ? 1 : std::min(blocks, 4 * wanted_);
  pool.run(tasks, [&](int64_t index, int worker) {
    const Range own = even_part(blocks, tasks, index);
    for (int64_t i = own.begin; i < own.end; ++i) {
      const Block next = block(i);
      if (next.panels.size() > 0) task(next, worker);
    }
  });
}

}  // namespace burnish::kernels::dense
