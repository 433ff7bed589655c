#include "runtime/kernel_list.h"

#include <chrono>

#include "base/deferred.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/task_counts.h"
#include "graph/keys.h"
#include "graph/walk.h"
#include "runtime/deferred_weights.h"
#include "runtime/memory_plan.h"
#include "runtime/operation_cost.h"
#include "runtime/scan_kernel.h"
#include "runtime/schedule.h"
#include "runtime/shared_memory.h"

namespace burnish {
namespace {

BufferPtr constant_buffer(Value constant, Runtime& runtime) {
  return runtime.constants().find_or_make(constant.key(),
                                          [&] { return runtime.device().upload(evaluate_constant(constant)); });
}

class OperationConstants final : public ConstantOperands {
 public:
  OperationConstants(const Schedule& schedule, ScheduledOperation& operation, Runtime& runtime)
      : schedule_(schedule), operation_(operation), runtime_(runtime), sources_(operation.inputs) {}

  bool is_constant(size_t slot) const override {
    return sources_[slot].storage >= 0 && schedule_.storages[sources_[slot].storage].kind == Storage::Kind::Constant;
  }

  BufferPtr packed(size_t slot, const std::string& format, size_t bytes,
                   FunctionRef<void(Address, Address)> pack) override {
    const Location at = sources_[slot];
    const Value constant = schedule_.storages[at.storage].constant;
    const View& view = operation_.operation.inputs[slot];
    uint64_t key = hash_combine(hash_combine(constant.key(), hash_text(format)), at.offset);
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      key = hash_combine(hash_combine(key, view.shape[axis]), view.strides[axis]);
    }
    operation_.inputs[slot] = {};
    return runtime_.constants().find_or_make(key, [&] {
      const BufferPtr source = constant_buffer(constant, runtime_);
      BufferPtr target = runtime_.device().allocate(bytes);
      pack({source.get(), static_cast<size_t>(at.offset)}, {target.get()});
      runtime_.device().finish();
      let_go_of_sources(constant, operation_.operation);
      return target;
    });
  }

 private:
  const Schedule& schedule_;
  ScheduledOperation& operation_;
  Runtime& runtime_;
  std::vector<Location> sources_;
};

}  // namespace

KernelList::KernelList(const Graph& graph, Runtime& runtime, std::span<const InPlace> in_place)
    : device_(runtime.device()), sources_(large_constants(graph)) {
  Schedule schedule = make_schedule(graph, device_, in_place);
  std::vector<size_t> scratch_bytes;
  const ReadingInTurn reading;
  for (ScheduledOperation& scheduled : schedule.operations) {
    const Operation& operation = scheduled.operation;
    OperationConstants constants(schedule, scheduled, runtime);
    calls_.push_back(
        {.kernel = operation.op == Op::Scan ? compile_scan(operation, runtime) : device_.compile(operation, constants),
         .input_count = operation.inputs.size(),
         .origin = operation.origin,
         .flops = count_flops(operation),
         .bytes = count_bytes(operation)});
    scratch_bytes.push_back(calls_.back().kernel->scratch_bytes());
  }

  const MemoryPlan plan = plan_memory(schedule, scratch_bytes, device_);
  arena_bytes_ = plan.bytes;
  const size_t block = arena_block_bytes(device_);
  const auto in_arena = [block](size_t offset) {
    return Operand{Operand::Arena, offset / block, {nullptr, offset % block}};
  };
  const auto locate = [&](const Location& at) -> Operand {
    if (at.storage < 0) return {};
    const Storage& storage = schedule.storages[at.storage];
    const auto offset = static_cast<size_t>(at.offset);
    if (storage.bytes == 0) return {};
    switch (storage.kind) {
      case Storage::Kind::Temporary: return in_arena(plan.offsets[at.storage] + offset);
      case Storage::Kind::Input: return {Operand::Input, storage.index, {nullptr, offset}};
      case Storage::Kind::Output: return {Operand::Output, storage.index, {nullptr, offset}};
      case Storage::Kind::Constant: break;
    }
    return {Operand::Fixed, 0, {constants_.emplace_back(constant_buffer(storage.constant, runtime)).get(), offset}};
  };

  std::vector<Call*> last_writer(graph.outputs().size());
  for (size_t index = 0; index < calls_.size(); ++index) {
    Call& call = calls_[index];
    for (const Location& at : schedule.operations[index].inputs) call.operands.push_back(locate(at));
    for (const Location& at : schedule.operations[index].outputs) call.operands.push_back(locate(at));
    // The `on_output` hook may change an output at once, so the output is complete only after the last call that reads
    // it too.
    for (const Operand& operand : call.operands) {
      if (operand.base == Operand::Output) last_writer[operand.index] = &call;
    }
    call.operands.push_back(scratch_bytes[index] > 0 ? in_arena(plan.scratch_offsets[index]) : Operand());
  }
  for (size_t output = 0; output < last_writer.size(); ++output) {
    (last_writer[output] != nullptr ? last_writer[output]->completes : complete_at_start_).push_back(output);
  }
}

void KernelList::run(std::span<const Address> inputs, std::span<const Address> outputs, std::span<const Address> arena,
                     const RunHooks& hooks) const {
  const std::span<const Address> bases[] = {{}, inputs, outputs, arena};
  const auto announce = [&hooks](const std::vector<size_t>& completed) {
    if (!hooks.on_output) return;
    for (const size_t output : completed) hooks.on_output(output);
  };
  announce(complete_at_start_);

  constexpr size_t kUsualOperands = 48;
  Address usual[kUsualOperands];
  std::vector<Address> many;
  for (const Call& call : calls_) {
    const size_t count = call.operands.size();
    if (count > kUsualOperands) many.resize(count);
    Address* addresses = count > kUsualOperands ? many.data() : usual;
    for (size_t i = 0; i < count; ++i) {
      const Operand& operand = call.operands[i];
      const Address base =
          operand.base == Operand::Fixed ? Address{operand.address.buffer} : bases[operand.base][operand.index];
      addresses[i] = {base.buffer, base.offset + operand.address.offset};
    }
    start(call, {addresses, count}, hooks);
    announce(call.completes);
  }
}

void KernelList::start(const Call& call, std::span<const Address> operands, const RunHooks& hooks) const {
  using Clock = std::chrono::steady_clock;
  if (hooks.profile != nullptr) {
    device_.finish();
    take_task_counts();
  }
  const Clock::time_point begin = hooks.profile != nullptr ? Clock::now() : Clock::time_point();
  try {
    call.kernel->run(operands.first(call.input_count),
                     operands.subspan(call.input_count, operands.size() - call.input_count - 1), operands.back());
  } catch (const Error& error) {
    if (call.origin->empty()) throw;
    fail("{}: {}", *call.origin, error.what());
  }
  if (hooks.profile == nullptr) return;
  device_.finish();
  const double seconds = std::chrono::duration<double>(Clock::now() - begin).count();
  const TaskCounts counts = take_task_counts();
  hooks.profile->push_back({call.kernel->name(), *call.origin, call.kernel->is_host_fallback() ? "cpu" : device_.name(),
                            seconds, call.flops, call.bytes, counts.parallel_regions, counts.tasks});
}

}  // namespace burnish
