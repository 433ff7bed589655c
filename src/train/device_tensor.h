#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "runtime/program.h"

namespace burnish::training {

/// A tensor that stays in a device's memory, where programs may change it. Copies share the elements.
class DeviceTensor {
 public:
  DeviceTensor() = default;
  /// Uninitialized.
  DeviceTensor(Runtime& runtime, Type type);

  explicit operator bool() const { return buffer_ != nullptr; }
  const Type& type() const { return type_; }
  int64_t size() const { return element_count(type_.shape); }
  size_t bytes() const { return buffer_ ? size() * size_of(type_.dtype) : 0; }
  Address address() const { return {buffer_.get(), offset_}; }
  /// One element, as a scalar.
  DeviceTensor element(int64_t index) const;

  /// These wait for the device. `write` converts the elements to this tensor's type.
  Tensor read() const { return runtime_->download(address(), type_); }
  void write(const Tensor& values) const;
  void clear() const { write(Tensor(type_.dtype, type_.shape)); }

 private:
  Runtime* runtime_ = nullptr;
  BufferPtr buffer_;
  size_t offset_ = 0;
  Type type_;
};

/// A program whose operands are always the same device tensors. One that it both reads and writes changes in place.
class BoundProgram {
 public:
  /// `origin` stands for it in profiles.
  BoundProgram(Runtime& runtime, const char* origin);

  /// The tensor's elements as a vector, as they are before the run.
  Value read(const DeviceTensor& source);
  /// Converts the value to the tensor's type.
  void write(const DeviceTensor& target, Value value);
  /// Ends the building. Further calls do nothing.
  void compile();
  /// Starts the work, after compiling if need be.
  void run(const RunHooks& hooks = {});

 private:
  Runtime& runtime_;
  GraphPtr graph_;
  Values results_;
  std::vector<Address> inputs_;
  std::vector<Address> outputs_;
  std::vector<InPlace> in_place_;
  std::shared_ptr<const Program> program_;
};

}  // namespace burnish::training
