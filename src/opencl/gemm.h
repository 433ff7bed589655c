// The GEMM that MatMul, convolution and attention all use.
#pragma once

#include <optional>
#include <vector>

#include "opencl/launch_list.h"

namespace burnish::opencl {

struct Extent {
  int64_t size;
  int64_t stride;
  /// In a matrix with a Frame, the pixels that a step moves by.
  int64_t down = 0;
  int64_t across = 0;
};

/// Nested axes that one index counts through, outermost first.
using Extents = std::vector<Extent>;

/// Drops axes of size 1 and joins those that follow each other in memory.
Extents merged(const Extents& extents);
/// At most three may be left after merging.
StridedIndex strided_index(const Extents& extents);

/// The image that a matrix of windows lies over. What falls outside it is 0. Only the desktop style reads such an A.
struct Frame {
  /// The first element's offset from the array, and its pixel. It may be in the padding.
  int64_t origin;
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

/// A batch of matrices, anywhere in an array.
struct Matrices {
  Array array;
  Extents batch;
  Extents rows;
  Extents columns;
  std::optional<Frame> frame{};

  Matrices transposed() const { return {array, batch, columns, rows, frame}; }
};

/// Binds a GEMM to its operation's bias, residual, saved activation and second result. The GEMM's first element is at
/// `offset` in those.
struct EpilogueBinding {
  Epilogue epilogue;
  int64_t offset = 0;
  /// How far the bias moves from one matrix of the batch to the next.
  int64_t bias_stride = 0;
};

/// What EPILOGUE_ARGUMENTS declares.
void add_epilogue_arguments(const LaunchBuilder& builder, Array y, const EpilogueBinding* binding,
                            Arguments& arguments);

/// Packs `b` into panels of `width` columns, which is whole vectors. Its columns must be one axis.
Array pack(LaunchBuilder& builder, const Matrices& b, int64_t width);

/// y = a·b. The columns of b and y must be one axis, and with an epilogue those of y must be adjacent.
void multiply(LaunchBuilder& builder, const Matrices& a, const Matrices& b, const Matrices& y,
              const EpilogueBinding* binding = nullptr);

}  // namespace burnish::opencl
