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

}  // namespace burnish
