#include "kernels/dense/block.h"

#include <limits>

#include "kernels/activate.h"
#include "kernels/dense/bf16.h"
#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

// Rows of a panel that the tile runs through before it stores its sums.
constexpr int64_t kMostSweepDepth = 1024;
// Columns that are finished together, while they are still near.
constexpr int64_t kFinishColumns = 128;

/// The share of the two runs that sweep `index` of `count` fetches.
Upcoming share_of(const Lookahead& lookahead, int64_t index, int64_t count) {
  const int64_t total = lookahead.first.size() + lookahead.second.size();
  const int64_t for_first = (2 * count * lookahead.first.size() + total) / (2 * total);
  return index < for_first ? lookahead.first.part(for_first, index)
                           : lookahead.second.part(count - for_first, index - for_first);
}

/// Multiplies one piece of the depth, which starts at row `first_row` of the panels.
void multiply_piece(const Left& left, const Right& right, int64_t first_row, Range panels, const Output& output,
                    const Lookahead& lookahead) {
  const bool fetches_runs = lookahead.first.size() + lookahead.second.size() > 0;
  Sweep sweep;
  sweep.left = left;
  // Asking costs a short tile too much; it matters most where the tile will wait to read, or writes far and wide.
  const bool is_urgent = output.residual != nullptr || output.witness != nullptr || output.row_index != nullptr;
  sweep.fetches_output = left.taps * left.depth >= (is_urgent ? 48 : 128);
  int64_t finished = right.panels.first(panels.begin);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = right.panels.columns(panel);
    const bool is_last = panel + 1 == panels.end;
    sweep.panel = right.at(first_row, panel);
    sweep.panel_step = right.step(panel);
    sweep.columns = columns.size();
    sweep.output = output.at(0, columns.begin);
    sweep.upcoming = fetches_runs ? share_of(lookahead, panel - panels.begin, panels.size())
                                  : Upcoming{is_last ? lookahead.weights : right.at(first_row, panel + 1),
                                             right.row_stride != 0 ? 0 : left.taps * left.depth * sweep.panel_step};
    (right.bf16 ? run_bf16_sweep : run_sweep)(sweep);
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

void multiply_in_pieces(const Left& left, const Right& right, Range panels, const Output& output, Lookahead lookahead) {
  const float* const afterwards = lookahead.weights;
  const int64_t cuts = ceil_div(left.depth, kMostSweepDepth);
  const int64_t tap_groups = ceil_div(left.taps, std::max<int64_t>(1, kMostSweepDepth / left.depth));
  for (int64_t piece = 0; piece < tap_groups * cuts; ++piece) {
    const Range taps = even_part(left.taps, tap_groups, piece / cuts);
    const Range depth = even_part(left.depth, cuts, piece % cuts);
    const int64_t first_row = taps.begin * left.depth + depth.begin;
    const bool is_last = piece + 1 == tap_groups * cuts;
    lookahead.weights = is_last ? afterwards : right.at(first_row + taps.size() * depth.size(), panels.begin);
    multiply_piece(piece_of(left, taps, depth), right, first_row, panels, output.piece(piece == 0, is_last), lookahead);
  }
}

/// That part of the rows of `left`, taps and all, as contiguous rows: where they are, or else copied to `scratch`.
Matrix contiguous_rows(const Left& left, Range part, float* scratch, int64_t stride) {
  if (left.table == nullptr) {
    const Matrix source = left.matrix.at(0, part.begin);
    if (source.column_stride == 1) return source;
    copy_matrix(source, left.rows, part.size(), scratch, stride);
    return {scratch, stride};
  }
  for (int64_t tap = part.begin / left.depth; tap * left.depth < part.end; ++tap) {
    const Range run{std::max(part.begin, tap * left.depth), std::min(part.end, (tap + 1) * left.depth)};
    gather_rows(left.table + tap * left.rows, left.table_offset + run.begin - tap * left.depth, left.rows, run.size(),
                scratch + run.begin - part.begin, stride);
  }
  return {scratch, stride};
}

void multiply_bf16(const Left& left, const Right& right, Range panels, const Output& output, Lookahead lookahead,
                   float* scratch) {
  const float* const afterwards = lookahead.weights;
  const int64_t depth = left.taps * left.depth;
  for (int64_t first = 0; first < depth; first += kBf16Piece) {
    const Range piece{first, std::min(first + kBf16Piece, depth)};
    narrow_rows(contiguous_rows(left, piece, scratch, kBf16RowStride), left.rows, piece.size(), scratch,
                kBf16RowStride);
    lookahead.weights = piece.end == depth ? afterwards : right.at(piece.end, panels.begin);
    multiply_piece({{scratch, kBf16RowStride}, left.rows, piece.size() / 2}, right, first, panels,
                   output.piece(first == 0, piece.end == depth), lookahead);
  }
}

}  // namespace

void multiply(const Left& left, const Right& right, Range panels, const Output& output, const Lookahead& lookahead,
              float* scratch) {
  Lookahead ahead = lookahead;
  if (ahead.weights == nullptr) ahead.weights = right.at(0, panels.end < right.panels.count() ? panels.end : 0);
  if (right.bf16) return multiply_bf16(left, right, panels, output, ahead, scratch);
  if (left.taps * left.depth > kMostSweepDepth) return multiply_in_pieces(left, right, panels, output, ahead);
  multiply_piece(left, right, 0, panels, output, ahead);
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
  // A few panels that do not divide among the threads would leave some of them waiting.
  const bool is_lopsided =
      shape.panels % sharers != 0 && shape.panels < 6 * sharers && shape.rows >= 4 * TileShape::kRows * sharers;
  const bool shares_rows = shape.rows >= shape.columns || is_lopsided;
  if (shares_rows) {
    row_blocks_ = std::max(row_blocks_, std::min(ceil_div(each, column_blocks_), shape.rows / shape.least_rows));
    if (row_blocks_ > sharers || is_lopsided) row_blocks_ = std::min(round_up(row_blocks_, sharers), shape.rows);
  }
  column_blocks_ = std::max(column_blocks_, std::min(ceil_div(each, row_blocks_), shape.panels / shape.least_panels));
  if (!shares_rows) {
    column_shares_ = std::min(sharers, std::max<int64_t>(shape.panels / shape.least_panels, 1));
    column_blocks_ = round_up(column_blocks_, column_shares_);
  }
  const int64_t blocks = row_blocks_ * column_blocks_;
  if (blocks % sharers != 0 && blocks < 4 * sharers) fill_last_round(sharers);
}

void Grid::fill_last_round(int64_t threads) {
  constexpr int64_t kEdge = 16;  // a block's reading and packing, as so many more rows and columns
  const int64_t fewest_rows = row_blocks_;
  const int64_t most_rows = std::max(fewest_rows, shape_.rows / TileShape::kRows);
  const int64_t most_columns = std::max(column_blocks_, std::min(shape_.panels, 2 * threads));
  int64_t least_time = std::numeric_limits<int64_t>::max();
  for (int64_t columns = column_blocks_; columns <= most_columns; columns += column_shares_) {
    const int64_t rounds = ceil_div(fewest_rows * columns, threads);
    const int64_t rows = std::min(rounds * threads / columns, most_rows);
    const int64_t width = ceil_div(shape_.panels, columns) * ceil_div(shape_.columns, shape_.panels);
    const int64_t time = rounds * (ceil_div(shape_.rows, rows) + kEdge) * (width + kEdge);
    if (time >= least_time) continue;
    least_time = time;
    row_blocks_ = rows;
    column_blocks_ = columns;
  }
}

Grid::Shape with_bf16_limits(Grid::Shape shape, const Panels& panels) {
  shape.most_rows = 200;
  shape.most_panels = 768 / panels.usual_width();
  shape.least_panels = 384 / panels.usual_width();
  return shape;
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
