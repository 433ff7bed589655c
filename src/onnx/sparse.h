#pragma once

#include "burnish/tensor.h"

namespace burnish::onnx {

struct SparseTensor {
  Tensor values;
  /// Int64: for each value, its row-major position, or one index along each axis.
  Tensor indices;
};

/// Throws Error where the indices fit neither the values nor the shape.
Tensor to_dense(const SparseTensor& sparse, const Shape& shape);
SparseTensor to_sparse(const Tensor& dense);

}  // namespace burnish::onnx
