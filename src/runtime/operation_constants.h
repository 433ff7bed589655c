#pragma once

#include "runtime/schedule.h"

namespace burnish {

/// The elements of a constant value on the device, shared by all programs.
BufferPtr constant_buffer(Value constant, Runtime& runtime);

/// The constant operands of one operation, while a device compiles it.
class OperationConstants final : public ConstantOperands {
 public:
  OperationConstants(const GraphSchedule& schedule, const ScheduledOperation& operation, Runtime& runtime)
      : schedule_(schedule), operation_(operation), runtime_(runtime) {}

  /// `operation` is the scheduled one at fixed sizes.
  std::unique_ptr<Kernel> compile(const Operation& operation);

  bool is_constant(size_t slot) const override;
  BufferPtr packed(size_t slot, const std::string& format, size_t bytes,
                   FunctionRef<void(Address, Address)> pack) override;

  /// A bit for each operand that the kernel holds in a packed form.
  uint64_t packed_slots() const { return packed_slots_; }

 private:
  const GraphSchedule& schedule_;
  const ScheduledOperation& operation_;
  Runtime& runtime_;
  uint64_t packed_slots_ = 0;
};

/// A weight is in memory twice while it is packed. That adds least to the peak if the large ones go first, when little
/// else is there. Their packed forms are shared for as long as the returned kernels live.
std::vector<std::unique_ptr<Kernel>> pack_largest_first(const GraphSchedule& schedule, const Sizes& sizes,
                                                        Runtime& runtime);

}  // namespace burnish
