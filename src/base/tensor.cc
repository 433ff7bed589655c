#include "burnish/tensor.h"

#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/shape.h"

namespace burnish {

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor = uninitialized_tensor(dtype, std::move(shape));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<void> data)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)), data_(std::move(data)) {
  if (data_ != nullptr) return;
  require(size_ == 0, "a tensor of {} elements was given no memory; pass a pointer to its elements", size_);
  data_ = allocate(0);
}

Tensor Tensor::clone() const {
  if (!*this) return {};
  Tensor copy = uninitialized_tensor(dtype_, shape_);
  std::memcpy(copy.data(), data(), bytes());
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result(dtype_, std::move(shape), data_);
  result.expect_size(size_);
  return result;
}

Tensor Tensor::as(DType dtype) const {
  if (dtype == dtype_ || !*this) return *this;
  Tensor result = uninitialized_tensor(dtype, shape_);
  convert_elements(data(), dtype_, result.data(), dtype, size_);
  return result;
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype != dtype_) fail("the tensor holds {}, not {}; convert it first", name_of(dtype_), name_of(dtype));
}

void Tensor::expect_size(size_t count) const {
  if (count != static_cast<size_t>(size_)) {
    fail("the shape {} holds {} elements, not {}", to_string(shape_), size_, count);
  }
}

}  // namespace burnish
