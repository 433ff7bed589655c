#include "kernels/dense/block.h"

#include <limits>
#include <utility>

#include "kernels/activate.h"
#include "kernels/dense/bf16.h"
#include "kernels/dense/pack.h"
#include "kernels/dense/pairing.h"

namespace burnish::kernels::dense {
namespace {

// KC: the greatest depth that the microkernel runs through before it stores its sums.
constexpr int64_t kMaxKc = 1024;
// `finish` is called after so many columns, while they are still in the cache.
constexpr int64_t kFinishColumns = 128;

/// The part of the two ranges that microkernel call `index` of `count` prefetches.
PrefetchRange share_of(const PrefetchHints& hints, int64_t index, int64_t count) {
  const int64_t total = hints.first.size() + hints.second.size();
  const int64_t for_first = (2 * count * hints.first.size() + total) / (2 * total);
  return index < for_first ? hints.first.part(for_first, index)
                           : hints.second.part(count - for_first, index - for_first);
}

bool has_ranges(const PrefetchHints& hints) { return hints.first.size() + hints.second.size() > 0; }

/// Calls `run(args, panel)` for each panel of one piece of the depth, which starts at row `first_row` of the panels.
/// The arguments prefetch the next panel.
template <typename Run>
void for_each_panel(const OperandA& a, const OperandB& b, int64_t first_row, Range panels, const Output& output,
                    const float* next_weights, const Run& run) {
  MicrokernelArgs args;
  args.a = a;
  // Prefetching the output costs too much at a small depth. It pays sooner where the epilogue reads memory, or where
  // the rows of the output are scattered.
  const bool is_urgent =
      output.residual != nullptr || output.saved_activation != nullptr || output.row_index != nullptr;
  args.prefetches_output = a.taps * a.depth >= (is_urgent ? 48 : 128);
  int64_t finished = b.panels.first(panels.begin);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = b.panels.columns(panel);
    const bool is_last = panel + 1 == panels.end;
    args.panel = b.at(first_row, panel);
    args.panel_stride = b.stride(panel);
    args.columns = columns.size();
    args.output = output.at(0, columns.begin);
    args.prefetch_range = {is_last ? next_weights : b.at(first_row, panel + 1),
                           b.row_stride != 0 ? 0 : a.taps * a.depth * args.panel_stride};
    run(args, panel);
    if (output.needs_finish() && (is_last || columns.end - finished >= kFinishColumns)) {
      finish(output.at(0, finished), a.rows, columns.end - finished);
      finished = columns.end;
    }
  }
}

void multiply_piece(const OperandA& a, const OperandB& b, int64_t first_row, Range panels, const Output& output,
                    const PrefetchHints& hints) {
  for_each_panel(a, b, first_row, panels, output, hints.weights, [&](MicrokernelArgs& args, int64_t panel) {
    if (has_ranges(hints)) args.prefetch_range = share_of(hints, panel - panels.begin, panels.size());
    (b.bf16 ? run_bf16_microkernel : run_microkernel)(args);
  });
}

OperandA piece_of(OperandA a, Range taps, Range depth) {
  if (a.indirection != nullptr) {
    a.indirection += taps.begin * a.rows;
    a.indirection_offset += depth.begin;
  } else {
    a.matrix = a.matrix.at(0, depth.begin);
  }
  a.taps = taps.size();
  a.depth = depth.size();
  return a;
}

void multiply_in_pieces(const OperandA& a, const OperandB& b, Range panels, const Output& output, PrefetchHints hints) {
  const float* const afterwards = hints.weights;
  const int64_t cuts = ceil_div(a.depth, kMaxKc);
  const int64_t tap_groups = ceil_div(a.taps, std::max<int64_t>(1, kMaxKc / a.depth));
  for (int64_t piece = 0; piece < tap_groups * cuts; ++piece) {
    const Range taps = even_part(a.taps, tap_groups, piece / cuts);
    const Range depth = even_part(a.depth, cuts, piece % cuts);
    const int64_t first_row = taps.begin * a.depth + depth.begin;
    const bool is_last = piece + 1 == tap_groups * cuts;
    hints.weights = is_last ? afterwards : b.at(first_row + taps.size() * depth.size(), panels.begin);
    multiply_piece(piece_of(a, taps, depth), b, first_row, panels, output.piece(piece == 0, is_last), hints);
  }
}

/// That part of the rows of `a`, taps and all, as contiguous rows: where they are, or else copied to `scratch`.
Matrix contiguous_rows(const OperandA& a, Range part, float* scratch, int64_t stride) {
  if (a.indirection == nullptr) {
    const Matrix source = a.matrix.at(0, part.begin);
    if (source.column_stride == 1) return source;
    copy_matrix(source, a.rows, part.size(), scratch, stride);
    return {scratch, stride};
  }
  for (int64_t tap = part.begin / a.depth; tap * a.depth < part.end; ++tap) {
    const Range run{std::max(part.begin, tap * a.depth), std::min(part.end, (tap + 1) * a.depth)};
    gather_rows(a.indirection + tap * a.rows, a.indirection_offset + run.begin - tap * a.depth, a.rows, run.size(),
                scratch + run.begin - part.begin, stride);
  }
  return {scratch, stride};
}

void multiply_bf16(const OperandA& a, const OperandB& b, Range panels, const Output& output, PrefetchHints hints,
                   float* scratch) {
  const float* const afterwards = hints.weights;
  const int64_t depth = a.taps * a.depth;
  for (int64_t first = 0; first < depth; first += kBf16Piece) {
    const Range piece{first, std::min(first + kBf16Piece, depth)};
    const int64_t size = round_up(piece.size(), 2);
    const Matrix rows = contiguous_rows(a, piece, scratch, kBf16RowStride);
    // Only a convolution has an odd depth, and its rows have been copied.
    for (int64_t row = 0; row < a.rows && piece.size() < size; ++row) scratch[row * kBf16RowStride + piece.size()] = 0;
    narrow_rows(rows, a.rows, size, scratch, kBf16RowStride);
    hints.weights = piece.end == depth ? afterwards : b.at(piece.end, panels.begin);
    multiply_piece({{scratch, kBf16RowStride}, a.rows, size / 2}, b, first, panels,
                   output.piece(first == 0, piece.end == depth), hints);
  }
}

/// Multiplies `part` of the depth with a panel that has not been balanced, a run of whole taps at a time.
void multiply_unpaired(MicrokernelArgs args, const OperandA& a, Range part) {
  const Output output = args.output;
  for (int64_t first = part.begin; first < part.end;) {
    const int64_t tap = first / a.depth;
    const Range depth{first % a.depth, std::min(a.depth, part.end - tap * a.depth)};
    const int64_t taps = depth.size() == a.depth ? (part.end - first) / a.depth : 1;
    const int64_t end = first + taps * depth.size();
    args.a = piece_of(a, {tap, tap + taps}, depth);
    args.output = output.piece(first == part.begin, end == part.end);
    run_microkernel(args);
    args.panel += (end - first) * args.panel_stride;
    first = end;
  }
}

void multiply_paired(const OperandA& a, const OperandB& b, Range panels, const Output& output, PrefetchHints hints,
                     float* scratch) {
  const Balance balance(b.panels, b.packed_rows);
  // Such weights are likely to be those of a recurrent step, and a single row has no time to prefetch them in vain.
  const bool is_cached = b.packed_rows * b.panels.padded_columns() <= 2 * cache_floats();
  const int64_t depth = a.taps * a.depth;
  for (int64_t first = 0; first < depth; first += balance.piece_depth()) {
    const Range part{first, std::min(first + balance.piece_depth(), depth)};
    const int64_t piece = (b.first_row + first) / balance.piece_depth();
    const OperandA balanced{{scratch, balanced_row_stride(part.size())}, a.rows, part.size()};
    bool has_balanced_rows = false;
    bool all_rows_pair = true;
    const auto run = [&](MicrokernelArgs& args, int64_t panel) {
      const float* const factors = b.factors + balance.column_factors(piece, panel);
      if (!is_balanced(factors)) return multiply_unpaired(args, a, part);
      if (!std::exchange(has_balanced_rows, true))
        all_rows_pair =
            balance_rows(a, part, b.factors + balance.depth_factors(piece), scratch, balanced.matrix.row_stride);
      for (int64_t i = 0; i < 2 * args.panel_stride; i += 16) prefetch(factors + 2 * args.panel_stride + i);
      const bool fetches = part.end == depth && has_ranges(hints);
      if (a.rows == 1 && is_cached) args.prefetch_range = {};
      run_paired_microkernel(args, factors, all_rows_pair,
                             fetches ? share_of(hints, panel - panels.begin, panels.size()) : PrefetchRange{});
    };
    for_each_panel(balanced, b, first, panels, output.piece(first == 0, part.end == depth),
                   part.end == depth ? hints.weights : b.at(part.end, panels.begin), run);
  }
}

}  // namespace

void multiply(const OperandA& a, const OperandB& b, Range panels, const Output& output, const PrefetchHints& hints,
              float* scratch) {
  PrefetchHints ahead = hints;
  if (ahead.weights == nullptr) ahead.weights = b.at(0, panels.end < b.panels.count() ? panels.end : 0);
  if (b.bf16) return multiply_bf16(a, b, panels, output, ahead, scratch);
  if (b.factors != nullptr) return multiply_paired(a, b, panels, output, ahead, scratch);
  if (a.taps * a.depth > kMaxKc) return multiply_in_pieces(a, b, panels, output, ahead);
  multiply_piece(a, b, 0, panels, output, ahead);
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
  if (output.backward_activation)
    activate_grad(output.backward_activation, output.data, output.saved_activation, output.data, patch);
}

// Half of the smallest second-level cache among processors with this instruction set, which is 1 MB with AVX-512 and
// otherwise 512 KB.
int64_t cache_floats() { return tile_shape().lanes == 16 ? 128 * 1024 : 64 * 1024; }

int64_t wanted_tasks(double multiply_adds, int threads) {
  constexpr double kMinMultiplyAdds = 100'000;
  constexpr int kTasksPerThread = 8;
  if (threads == 1) return 1;
  const auto tasks =
      static_cast<int64_t>(std::clamp<double>(multiply_adds / kMinMultiplyAdds, 1, threads * kTasksPerThread));
  return tasks > threads ? tasks / threads * threads : tasks;
}

Grid::Grid(const Shape& shape, int64_t wanted, int threads)
    : shape_(shape),
      wanted_(wanted),
      row_blocks_(ceil_div(shape.rows, shape.max_rows)),
      column_blocks_(ceil_div(shape.panels, shape.max_panels)) {
  const int64_t each = ceil_div(wanted, shape.repeats);
  const int64_t sharers = std::min<int64_t>(each, ceil_div(threads, shape.repeats));
  // A few panels that do not divide among the threads would leave some of them waiting.
  const bool is_lopsided =
      shape.panels % sharers != 0 && shape.panels < 6 * sharers && shape.rows >= 4 * TileShape::kMr * sharers;
  const bool shares_rows =
      shape.rows >= shape.columns || is_lopsided || (shape.prefers_rows && shape.rows >= shape.min_rows * sharers);
  if (shares_rows) {
    row_blocks_ = std::max(row_blocks_, std::min(ceil_div(each, column_blocks_), shape.rows / shape.min_rows));
    if (row_blocks_ > sharers || is_lopsided) row_blocks_ = std::min(round_up(row_blocks_, sharers), shape.rows);
  }
  column_blocks_ = std::max(column_blocks_, std::min(ceil_div(each, row_blocks_), shape.panels / shape.min_panels));
  if (!shares_rows) {
    column_shares_ = std::min(sharers, std::max<int64_t>(shape.panels / shape.min_panels, 1));
    column_blocks_ = round_up(column_blocks_, column_shares_);
  }
  const int64_t blocks = row_blocks_ * column_blocks_;
  if (blocks % sharers != 0 && blocks < 4 * sharers) fill_last_round(sharers);
}

void Grid::fill_last_round(int64_t threads) {
  constexpr int64_t kEdge = 16;  // a block's overhead for reading and packing, counted as extra rows and columns
  const int64_t fewest_rows = row_blocks_;
  const int64_t max_rows = std::max(fewest_rows, shape_.rows / TileShape::kMr);
  const int64_t max_columns = std::max(column_blocks_, std::min(shape_.panels, 2 * threads));
  int64_t min_time = std::numeric_limits<int64_t>::max();
  for (int64_t columns = column_blocks_; columns <= max_columns; columns += column_shares_) {
    const int64_t rounds = ceil_div(fewest_rows * columns, threads);
    const int64_t rows = std::min(rounds * threads / columns, max_rows);
    const int64_t width = ceil_div(shape_.panels, columns) * ceil_div(shape_.columns, shape_.panels);
    const int64_t time = rounds * (ceil_div(shape_.rows, rows) + kEdge) * (width + kEdge);
    if (time >= min_time) continue;
    min_time = time;
    row_blocks_ = rows;
    column_blocks_ = columns;
  }
}

Grid::Shape with_bf16_limits(Grid::Shape shape, const Panels& panels) {
  shape.max_rows = 200;
  shape.max_panels = 768 / panels.usual_width();
  shape.min_panels = 384 / panels.usual_width();
  return shape;
}

Grid::Shape with_pairing_limits(Grid::Shape shape, const Panels& panels) {
  // Each block balances its rows, so few blocks should have the same ones.
  shape.min_panels = std::max(shape.min_panels, 768 / panels.usual_width());
  shape.prefers_rows |= shape.columns <= 512;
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
