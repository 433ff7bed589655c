#include "runtime/joint_kernel.h"

#include <algorithm>
#include <map>

#include "base/stopwatch.h"
#include "runtime/operation_cost.h"
#include "runtime/schedule.h"

namespace burnish {
namespace {

bool may_join(const Operation& operation) {
  if (operation.op != Op::Pointwise) return false;
  const auto& attrs = operation.attrs<PointwiseAttrs>();
  return element_count(attrs.shape) > 0 && (attrs.summed_results == 0 || operation.outputs.back().size() == 1);
}

/// Empty if the operations cannot be joined.
std::vector<BoundOperation> bind_operations(const GraphSchedule& schedule, std::span<const Address> inputs,
                                            std::span<const Address> outputs) {
  struct Use {
    size_t first_operation;
    bool is_shared = false;
    bool is_written = false;
  };
  std::map<std::pair<Buffer*, size_t>, Use> uses;
  std::vector<BoundOperation> operations;
  for (const ScheduledOperation& scheduled : schedule.operations) {
    BoundOperation& bound = operations.emplace_back(BoundOperation{scheduled.with(Sizes())});
    if (!may_join(bound.operation)) return {};
    for (const auto* places : {&scheduled.inputs, &scheduled.outputs}) {
      for (const Place& place : *places) {
        const Storage& storage = schedule.storages[place.at.storage];
        if (storage.kind != Storage::Kind::Input && storage.kind != Storage::Kind::Output) return {};
        const Address base = (storage.kind == Storage::Kind::Input ? inputs : outputs)[storage.index];
        Use& use = uses.try_emplace({base.buffer, base.offset}, Use{operations.size()}).first->second;
        use.is_shared = use.is_shared || use.first_operation != operations.size();
        use.is_written = use.is_written || places == &scheduled.outputs;
        if (use.is_shared && use.is_written) return {};
        bound.addresses.push_back({base.buffer, base.offset + static_cast<size_t>(Sizes()(place.at.offset))});
      }
    }
  }
  return operations;
}

}  // namespace

std::unique_ptr<JointKernel> JointKernel::compile(const GraphSchedule& schedule, std::span<const Address> inputs,
                                                  std::span<const Address> outputs, Device& device) {
  const std::vector<BoundOperation> operations = bind_operations(schedule, inputs, outputs);
  std::unique_ptr<Kernel> kernel = operations.empty() ? nullptr : device.compile_together(operations);
  if (kernel == nullptr) return nullptr;
  return std::unique_ptr<JointKernel>(new JointKernel(device, std::move(kernel), operations));
}

JointKernel::JointKernel(Device& device, std::unique_ptr<Kernel> kernel, std::span<const BoundOperation> operations)
    : device_(device),
      kernel_(std::move(kernel)),
      scratch_(kernel_->scratch_bytes() > 0 ? device.allocate(kernel_->scratch_bytes()) : nullptr),
      entry_{kernel_->name(), *operations[0].operation.origin, device.name()} {
  for (const BoundOperation& bound : operations) {
    entry_.flops += count_flops(bound.operation);
    entry_.bytes += count_bytes(bound.operation);
  }
}

void JointKernel::run(std::vector<KernelProfile>* profile) const {
  if (profile != nullptr) device_.finish();
  const Stopwatch stopwatch;
  kernel_->run({}, {}, {scratch_.get()});
  if (profile == nullptr) return;
  device_.finish();
  profile->emplace_back(entry_).seconds = stopwatch.seconds();
}

}  // namespace burnish
