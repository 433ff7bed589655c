#include "onnx/sparse.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/shape.h"

namespace burnish::onnx {

Tensor to_dense(const SparseTensor& sparse, const Shape& shape) {
  const Shape axes = sparse.indices.shape().size() == 1 ? Shape{element_count(shape)} : shape;
  require(sparse.indices.dtype() == DType::Int64 && sparse.indices.size() == sparse.values.size() * std::ssize(axes),
          "its sparse indices do not fit its values");
  const int64_t* index = sparse.indices.values<int64_t>().data();
  const size_t width = size_of(sparse.values.dtype());
  Tensor dense(sparse.values.dtype(), shape);
  for (int64_t i = 0; i < sparse.values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t size : axes) {
      require(*index >= 0 && *index < size, "its sparse index {} is out of range", *index);
      position = position * size + *index++;
    }
    std::memcpy(static_cast<char*>(dense.data()) + position * width,
                static_cast<const char*>(sparse.values.data()) + i * width, width);
  }
  return dense;
}

SparseTensor to_sparse(const Tensor& dense) {
  const size_t width = size_of(dense.dtype());
  const char* element = static_cast<const char*>(dense.data());
  std::vector<int64_t> positions;
  std::string bytes;
  for (int64_t i = 0; i < dense.size(); ++i, element += width) {
    if (std::all_of(element, element + width, [](char byte) { return byte == 0; })) continue;
    positions.push_back(i);
    bytes.append(element, width);
  }
  const Shape shape = {std::ssize(positions)};
  SparseTensor sparse{Tensor(dense.dtype(), shape), Tensor(shape, positions)};
  std::memcpy(sparse.values.data(), bytes.data(), bytes.size());
  return sparse;
}

}  // namespace burnish::onnx
