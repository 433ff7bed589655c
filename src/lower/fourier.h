#pragma once

#include "graph/ops.h"

namespace burnish::lower {

struct Complex {
  Value real;
  /// Absent where it is zero.
  Value imaginary;
};

/// The first `bins` sums of x[n]·exp(sign·2πi·kn/N) along the last axis, for a sign of -1 or 1. It is made of matrix
/// products, so it has a gradient; time is N·log N and memory N, for any N.
Complex fourier_transform(Complex x, int sign, int64_t bins);

/// Cuts the last axis to `length`, or adds zeros to it.
Complex with_length(Complex x, int64_t length);

}  // namespace burnish::lower
