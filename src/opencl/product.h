// The matrix product of kernels/product.cl, to which MatMul, convolution and attention all come down.
#pragma once

#include <vector>

#include "opencl/plan.h"

namespace burnish::opencl {

struct Extent {
  int64_t size;
  int64_t stride;
};

/// Nested axes that one index counts through, outermost first.
using Extents = std::vector<Extent>;

/// Drops axes of size 1 and joins those that follow each other in memory.
Extents merged(const Extents& extents);
/// At most three may be left after merging.
Walk walk_of(const Extents& extents);

/// A batch of matrices, anywhere in an array.
struct Matrices {
  Array array;
  Extents batch;
  Extents rows;
  Extents columns;

  Matrices transposed() const { return {array, batch, columns, rows}; }
};

/// The step's own bias, residual, witness and second result, for a product whose first element is at `offset`.
struct Ending {
  Epilogue epilogue;
  int64_t offset = 0;
  /// How far the bias moves from one matrix of the batch to the next.
  int64_t bias_stride = 0;
};

/// What EPILOGUE_ARGUMENTS declares.
void add_epilogue_arguments(const Planner& plan, Array y, const Ending* ending, Arguments& arguments);

/// `b` in panels. Its columns must be one axis.
Array pack(Planner& plan, const Tiling& tiling, const Matrices& b);

/// y = a·b. The columns of b and y must be one axis, and with an ending y's must be adjacent.
void multiply(Planner& plan, const Matrices& a, const Matrices& b, const Matrices& y, const Ending* ending = nullptr);

}  // namespace burnish::opencl
