// The operands of a GEMM, C = A·B, as the microkernel sees them. A is rows × depth (M × K), and B is depth × columns (K
// × N).
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/activation.h"
#include "base/shape.h"

namespace burnish::kernels::dense {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Part `index` of [0, count) cut into `parts` whose sizes differ by one at most.
inline Range even_part(int64_t count, int64_t parts, int64_t index) {
  const int64_t size = count / parts;
  const int64_t longer = count % parts;
  return {index * size + std::min(index, longer), (index + 1) * size + std::min(index + 1, longer)};
}

struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  Matrix at(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// The microkernel's tile of accumulators under the instruction set in use: MR rows, and NR = lanes·vectors columns.
struct TileShape {
  static constexpr int64_t kMr = 6;
  int64_t lanes;
  int64_t vectors;
};

TileShape tile_shape();

/// The columns of B, cut into panels that are NR wide. A single vector left over joins the last panel.
/// A packed matrix is one panel after another, each row-major and padded with zeros to whole vectors.
class Panels {
 public:
  explicit Panels(int64_t columns, TileShape tile = tile_shape())
      : columns_(columns),
        lanes_(tile.lanes),
        usual_width_(tile.lanes * tile.vectors),
        padded_(round_up(columns, tile.lanes)),
        count_(std::max<int64_t>(1, ceil_div(padded_ - lanes_, usual_width_))) {}

  int64_t count() const { return count_; }
  Range all() const { return {0, count_}; }
  int64_t lanes() const { return lanes_; }
  int64_t usual_width() const { return usual_width_; }
  int64_t padded_columns() const { return padded_; }

  int64_t first(int64_t panel) const { return panel * usual_width_; }
  int64_t width(int64_t panel) const { return panel + 1 < count_ ? usual_width_ : padded_ - first(panel); }
  Range columns(Range panels) const {
    return {first(panels.begin), panels.end < count_ ? first(panels.end) : columns_};
  }
  Range columns(int64_t panel) const { return columns({panel, panel + 1}); }
  /// The most that `panels` neighbours span, padding included.
  int64_t widest(int64_t panels) const { return std::min(padded_, panels * usual_width_ + lanes_); }

 private:
  int64_t columns_;
  int64_t lanes_;
  int64_t usual_width_;
  int64_t padded_;
  int64_t count_;
};

/// Memory that will be needed soon: runs of `floats` that start `stride` apart.
struct PrefetchRange {
  const float* data = nullptr;
  int64_t floats = 0;
  int64_t runs = 1;
  int64_t stride = 0;

  int64_t size() const { return floats * runs; }
  PrefetchRange part(int64_t parts, int64_t index) const {
    const Range range = even_part(runs == 1 ? floats : runs, parts, index);
    if (runs == 1) return {data + range.begin, range.size()};
    return {data + range.begin * stride, floats, range.size(), stride};
  }
};

/// Prefetches a cache line into the second-level cache. The address need not be valid.
/// Unless it is inlined at once, GCC takes it for a function without effect and drops the call.
[[gnu::always_inline]] inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

/// A is either a matrix or, for a convolution, an indirection buffer as in XNNPACK's IGEMM: each row then consists of
/// `taps` runs of `depth` floats, and the buffer has a pointer to each run.
struct OperandA {
  Matrix matrix;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t taps = 1;
  /// If set, run t of row i starts at indirection[t * rows + i] + indirection_offset.
  const float* const* indirection = nullptr;
  int64_t indirection_offset = 0;
};

/// B, with a row for each tap and each position in the depth of A.
struct OperandB {
  const float* data;
  Panels panels;
  /// A packed matrix has this many rows in each panel, of which the product starts at `first_row`.
  int64_t packed_rows = 0;
  int64_t first_row = 0;
  /// Not 0 for a matrix that is read in place, without packing. Its rows must be readable in whole vectors.
  int64_t row_stride = 0;
  /// Whether the packed matrix has been narrowed to bfloat16.
  bool bf16 = false;
  /// Those of a packed matrix that has been balanced for paired products.
  const float* factors = nullptr;

  int64_t stride(int64_t panel) const { return row_stride != 0 ? row_stride : panels.width(panel); }
  const float* at(int64_t row, int64_t panel) const {
    return data + panels.first(panel) * (row_stride != 0 ? 1 : packed_rows) + (first_row + row) * stride(panel);
  }
};

/// C with its epilogue: z = A·B + bias + residual; data = activation(z)·backward_activation'(saved_activation).
struct Output {
  float* data = nullptr;
  /// Between rows, also of `sum` and `saved_activation`.
  int64_t stride = 0;
  const float* bias = nullptr;
  /// May be the memory of `data` or `sum`.
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  /// If set, receives z.
  float* sum = nullptr;
  const float* saved_activation = nullptr;
  Activation activation{};
  Activation backward_activation{};
  /// If set, row i of the product is row row_index[i] of all of the above.
  const int64_t* row_index = nullptr;

  float* sum_target() const { return sum != nullptr ? sum : data; }
  /// The microkernel applies a clamp in registers. Any other activation is left to `finish`.
  bool clamps() const { return activation.kind == Activation::Kind::Clamp && sum == nullptr; }
  bool needs_finish() const { return sum != nullptr || backward_activation || (activation && !clamps()); }

  /// Moves the origin; `row` counts the rows in memory, not those of `row_index`.
  Output at(int64_t row, int64_t column) const {
    const auto moved = [](auto* pointer, int64_t offset) { return pointer != nullptr ? pointer + offset : nullptr; };
    Output result = *this;
    result.data = data + row * stride + column;
    result.bias = moved(bias, column);
    result.residual = moved(residual, row * residual_stride + column);
    result.sum = moved(sum, row * stride + column);
    result.saved_activation = moved(saved_activation, row * stride + column);
    return result;
  }

  /// The output for one piece of the depth, where the pieces are summed in order. The first adds the bias and the
  /// residual, later ones add to the partial sum, and only the last applies the activations.
  Output piece(bool first, bool last) const {
    Output result = last ? *this : Output{sum_target(), stride, bias, residual, residual_stride};
    result.row_index = row_index;
    if (!first) {
      result.bias = nullptr;
      result.residual = sum_target();
      result.residual_stride = stride;
    }
    return result;
  }
};

}  // namespace burnish::kernels::dense
