#include "kernels/low_bit/matmul.h"

#include "kernels/activate.h"
#include "kernels/dense/block.h"

namespace burnish::kernels::low_bit {
namespace {

using dense::Range;

/// More tiles of floats than this would each unpack the levels again, so the matrix is dequantized for them.
constexpr int64_t kMostFloatTiles = 2;
/// The piece of the matrix that is dequantized at once, and the rows that then read it.
constexpr int64_t kPieceColumns = 64;
constexpr int64_t kPieceDepth = 256;
constexpr int64_t kRowsForPiece = 240;
/// So many columns get their activation at once, while they are in the cache.
constexpr int64_t kColumnsToFinish = 256;

}  // namespace

MatMul::MatMul(const Format& format, int64_t rows, bool may_round_input, ThreadPool& pool)
    : format_(format),
      rows_(rows),
      pool_(pool),
      microkernel_(choose_microkernel(format, may_round_input)),
      panel_width_(panel_width()),
      dequantizes_(!microkernel_.rounds_input && rows > kMostFloatTiles * microkernel_.most_rows) {}

size_t MatMul::scratch_bytes() const {
  if (!dequantizes_) return rows_ * microkernel_.row_bytes;
  return std::max(pool_.size() * kPieceColumns * kPieceDepth * 4,
                  kMostFloatTiles * microkernel_.most_rows * microkernel_.row_bytes);
}

void MatMul::run(const float* x, const Weights& weights, const dense::Output& output, std::byte* scratch) const {
  if (dequantizes_) return run_dequantized(x, weights, output, reinterpret_cast<float*>(scratch));
  run_on_levels(x, weights, output, scratch);
}

void MatMul::for_each_block(int64_t units, int64_t most_units, int64_t shares,
                            FunctionRef<void(Range, Range, int)> task) const {
  // Fetching a weight takes as long as a few multiplications with it.
  const double work = static_cast<double>(rows_ + 1) * static_cast<double>(format_.depth * format_.columns);
  const int64_t wanted = dense::wanted_tasks(work, pool_.size());
  const int64_t column_blocks = std::min(shares, wanted);
  const int64_t row_blocks = std::clamp(wanted / column_blocks, ceil_div(units, most_units), units);
  pool_.run(row_blocks * column_blocks, [&](int64_t index, int worker) {
    task(dense::even_part(units, row_blocks, index / column_blocks),
         dense::even_part(shares, column_blocks, index % column_blocks), worker);
  });
}

void MatMul::run_on_levels(const float* x, const Weights& weights, const dense::Output& output,
                           std::byte* tiles) const {
  const int64_t tile_count = ceil_div(rows_, microkernel_.most_rows);
  const auto rows_of = [&](int64_t tile) { return dense::even_part(rows_, tile_count, tile); };
  const int64_t tile_bytes = microkernel_.most_rows * microkernel_.row_bytes;
  pool_.run_ranges(tile_count, ceil_div(16384, tile_bytes), [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const Range rows = rows_of(tile);
      microkernel_.make_tile(format_, x + rows.begin * format_.depth, rows.size(),
                             tiles + rows.begin * microkernel_.row_bytes);
    }
  });

  const int64_t most_tiles = ceil_div(dense::cache_floats() * 2, tile_bytes);
  for_each_block(tile_count, most_tiles, ceil_div(format_.columns, panel_width_), [&](Range own, Range panels, int) {
    const Range all_rows{rows_of(own.begin).begin, rows_of(own.end - 1).end};
    int64_t finished = panels.begin * panel_width_;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      for (int64_t tile = own.begin; tile < own.end; ++tile) {
        const Range rows = rows_of(tile);
        microkernel_.multiply(format_, weights, panel, tiles + rows.begin * microkernel_.row_bytes, rows.size(),
                              output.at(rows.begin, 0));
      }
      const int64_t columns = std::min((panel + 1) * panel_width_, format_.columns) - finished;
      if (columns < kColumnsToFinish && panel + 1 < panels.end) continue;
      const dense::Output part = output.at(all_rows.begin, finished);
      // `finish` leaves a clamp to the dense microkernel.
      if (part.clamps()) activate(part.activation, part.data, part.data, {all_rows.size(), columns, part.stride});
      dense::finish(part, all_rows.size(), columns);
      finished += columns;
    }
  });
}

void MatMul::run_dequantized(const float* x, const Weights& weights, const dense::Output& output,
                             float* scratch) const {
  const auto multiply_strip = [&](Range rows, int64_t first_column, float* piece) {
    const int64_t columns = std::min(kPieceColumns, format_.columns - first_column);
    const dense::OperandB b{.data = piece, .panels = dense::Panels(columns), .row_stride = kPieceColumns};
    for (int64_t first = 0; first < format_.depth; first += kPieceDepth) {
      const int64_t depth = std::min(kPieceDepth, format_.depth - first);
      for (int64_t column = 0; column < columns; column += panel_width_) {
        dequantize_panel(format_, weights, (first_column + column) / panel_width_, first, round_up(depth, 16),
                         piece + column, kPieceColumns);
      }
      dense::multiply({{x + rows.begin * format_.depth + first, format_.depth}, rows.size(), depth}, b, b.panels.all(),
                      output.at(rows.begin, first_column).piece(first == 0, first + depth == format_.depth));
    }
  };
  for_each_block(rows_, kRowsForPiece, ceil_div(format_.columns, kPieceColumns),
                 [&](Range rows, Range strips, int worker) {
                   for (int64_t strip = strips.begin; strip < strips.end; ++strip)
                     multiply_strip(rows, strip * kPieceColumns, scratch + worker * kPieceColumns * kPieceDepth);
                 });
}

}  // namespace burnish::kernels::low_bit
