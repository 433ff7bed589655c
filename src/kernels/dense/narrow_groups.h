// Vector code for convolutions whose groups are narrower than a vector, and have as many outputs as inputs.
//
// A group's filter is a square matrix for each tap. Each of its *diagonals*, which wrap around, multiplies the inputs
// lane by lane, and has a sum of its own. The sums are rotated within their groups and added once, at the end. So no
// lane multiplies by the zeros between groups, and the inner loop has no shuffle.
#pragma once

#include "kernels/dense/operands.h"

namespace burnish::kernels::dense {

/// One vector of channels, at some pixels.
struct NarrowGroups {
  /// With an indirection buffer. Its depth is the vector's channels.
  OperandA a;
  /// 2, 4 or 8.
  int64_t group_size;
  /// Contiguous parts of the two images, to prefetch meanwhile. A vector's own lines lie a pixel apart, which the
  /// hardware does not follow.
  PrefetchRange input_ahead;
  PrefetchRange output_ahead;
};

/// `filters` is [tap][diagonal][lane]. Diagonal k takes input i of a group to output i − k. Stores z, clamped if the
/// output `clamps`.
void convolve_narrow_groups(const NarrowGroups& groups, const float* filters, const Output& output);

/// Adds to `gradient`, which is [tap][diagonal][lane]. Diagonal k is between input i and output i + k.
void add_narrow_filter_grads(const NarrowGroups& groups, Matrix dy, float* gradient);

}  // namespace burnish::kernels::dense
