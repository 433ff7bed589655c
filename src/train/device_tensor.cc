#include "train/device_tensor.h"

#include <algorithm>

#include "train/transfers.h"

namespace burnish::training {

DeviceTensor::DeviceTensor(Runtime& runtime, Type type) : runtime_(&runtime), type_(std::move(type)) {
  buffer_ = runtime.device().allocate(std::max<size_t>(size(), 1) * size_of(type_.dtype));
}

DeviceTensor DeviceTensor::part(int64_t first, const Shape& shape) const {
  DeviceTensor inner = *this;
  inner.offset_ += first * size_of(type_.dtype);
  inner.type_.shape = shape;
  return inner;
}

void DeviceTensor::write(const Tensor& values) const {
  Transfers transfers(runtime_->device());
  transfers.write(*this, values);
  transfers.wait();
}

}  // namespace burnish::training
