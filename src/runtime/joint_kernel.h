#pragma once

#include <memory>
#include <span>

#include "runtime/program.h"

namespace burnish {

/// A whole schedule as one kernel, for operands that never move. See Device::compile_together.
class JointKernel {
 public:
  /// Null unless the schedule is made of independent Pointwise operations on its inputs and outputs, and the device
  /// wants them together. Operands must not overlap, except that an output may have the address of an input.
  static std::unique_ptr<JointKernel> compile(const GraphSchedule& schedule, std::span<const Address> inputs,
                                              std::span<const Address> outputs, Device& device);

  /// Starts the work, and adds it to the profile unless that is null.
  void run(std::vector<KernelProfile>* profile) const;

 private:
  JointKernel(Device& device, std::unique_ptr<Kernel> kernel, std::span<const BoundOperation> operations);

  Device& device_;
  std::unique_ptr<Kernel> kernel_;
  BufferPtr scratch_;
  /// All but its time.
  KernelProfile entry_;
};

}  // namespace burnish
