// Multiplies a few rows with one panel of levels, which are unpacked in registers.
#pragma once

#include "kernels/dense/operands.h"
#include "kernels/low_bit/weights.h"

namespace burnish::kernels::low_bit {

/// A tile is a few rows of the input, in the form and the order in which the microkernel reads them.
struct Microkernel {
  /// Whether a tile holds the rows rounded to int8. Otherwise it holds floats.
  bool rounds_input;
  int64_t most_rows;
  /// A tile's size for each of its rows.
  int64_t row_bytes;
  /// The rows lie the format's depth apart.
  void (*make_tile)(const Format& format, const float* rows, int64_t count, std::byte* tile);
  /// Writes the product plus the bias and the residual, to the output's `sum_target`. Column 0 there is the matrix's.
  void (*multiply)(const Format& format, const Weights& weights, int64_t panel, const std::byte* tile, int64_t rows,
                   const dense::Output& output);
};

/// It rounds the input only if that is allowed, and quicker on this processor.
Microkernel choose_microkernel(const Format& format, bool may_round_input);

}  // namespace burnish::kernels::low_bit
