#include "train/device_tensor.h"

#include <algorithm>

#include "train/transfers.h"

namespace burnish::training {
namespace {

/// Even an empty tensor has an address of its own, by which a BoundProgram knows it.
size_t room_for(const Type& type) { return std::max<size_t>(element_count(type.shape), 1) * size_of(type.dtype); }

}  // namespace

DeviceTensor::DeviceTensor(Runtime& runtime, Type type) : runtime_(&runtime), type_(std::move(type)) {
  buffer_ = runtime.device().allocate(room_for(type_));
}

std::vector<DeviceTensor> DeviceTensor::in_shared_buffers(Runtime& runtime, const std::vector<Type>& types) {
  Device& device = runtime.device();
  const size_t limit = device.is_host() ? 0 : device.largest_buffer();
  std::vector<DeviceTensor> tensors(types.size());
  for (size_t first = 0, last = 0; first < types.size(); first = last) {
    size_t end = 0;
    for (; last < types.size(); ++last) {
      const size_t offset = round_up(end, device.alignment());
      if (last > first && offset + room_for(types[last]) > limit) break;
      tensors[last].runtime_ = &runtime;
      tensors[last].offset_ = offset;
      tensors[last].type_ = types[last];
      end = offset + room_for(types[last]);
    }
    const BufferPtr buffer = device.allocate(end);
    for (size_t i = first; i < last; ++i) tensors[i].buffer_ = buffer;
  }
  return tensors;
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
