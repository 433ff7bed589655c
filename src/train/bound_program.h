#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/joint_kernel.h"
#include "train/device_tensor.h"

namespace burnish::training {

/// A program whose operands are always the same device tensors. One that it both reads and writes changes in place.
/// Operands are known by their addresses, so they must not overlap. If its work consists of pointwise operations that
/// do not depend on each other, the device may start them together.
class BoundProgram {
 public:
  /// `origin` stands for it in profiles.
  BoundProgram(Runtime& runtime, const char* origin);

  Value constant(Tensor tensor) { return graph_->constant(std::move(tensor)); }
  /// The tensor's elements as a vector or a scalar, as they are before the run.
  Value read(const DeviceTensor& source);
  /// These convert the value to the tensor's type.
  void write(const DeviceTensor& target, Value value);
  /// Where the condition is false, the tensor keeps its bits, whatever the value.
  void write_if(Value condition, const DeviceTensor& target, Value value);
  /// Ends the building. Further calls do nothing.
  void compile();
  /// Starts the work, after compiling if need be.
  void run(const RunHooks& hooks);

 private:
  Runtime& runtime_;
  GraphPtr graph_;
  Values results_;
  /// By buffer and offset.
  std::map<std::pair<Buffer*, size_t>, size_t> input_indices_;
  std::vector<Address> inputs_;
  std::vector<Address> outputs_;
  std::vector<InPlace> in_place_;
  /// Compiling makes one of these.
  std::unique_ptr<const JointKernel> joint_kernel_;
  std::unique_ptr<const Program> program_;
};

}  // namespace burnish::training
