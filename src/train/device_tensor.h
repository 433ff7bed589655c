#pragma once

#include "graph/graph.h"
#include "runtime/program.h"

namespace burnish::training {

/// A tensor that stays in a device's memory, where programs may change it. Copies share the elements.
class DeviceTensor {
 public:
  DeviceTensor() = default;
  /// Uninitialized.
  DeviceTensor(Runtime& runtime, Type type);
  /// Uninitialized tensors in as few buffers as the device allows, so that one launch can reach many of them. On the
  /// host, where that gains nothing, each has its own.
  static std::vector<DeviceTensor> in_shared_buffers(Runtime& runtime, const std::vector<Type>& types);

  explicit operator bool() const { return buffer_ != nullptr; }
  const Type& type() const { return type_; }
  int64_t size() const { return element_count(type_.shape); }
  size_t bytes() const { return buffer_ ? size() * size_of(type_.dtype) : 0; }
  Address address() const { return {buffer_.get(), offset_}; }
  /// The elements from `first` on, in another shape: by default one, as a scalar.
  DeviceTensor part(int64_t first, const Shape& shape = {}) const;

  /// These wait for the device, as Transfers does not. `write` converts the elements to this tensor's type.
  Tensor read() const { return runtime_->download(address(), type_); }
  void write(const Tensor& values) const;
  void clear() const { write(Tensor(type_.dtype, type_.shape)); }

 private:
  Runtime* runtime_ = nullptr;
  BufferPtr buffer_;
  size_t offset_ = 0;
  Type type_;
};

}  // namespace burnish::training
