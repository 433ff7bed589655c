#include "runtime/kernel_list.h"

#include <chrono>
#include <map>
#include <utility>

#include "base/deferred.h"
#include "base/error.h"
#include "base/task_counts.h"
#include "graph/sizes.h"
#include "runtime/memory_plan.h"
#include "runtime/operation_constants.h"
#include "runtime/operation_cost.h"
#include "runtime/scan_kernel.h"

namespace burnish {
namespace {

/// By storage.
std::vector<bool> find_read_by_runs(const GraphSchedule& schedule) {
  std::vector<bool> is_read(schedule.storages.size());
  for (const ScheduledOperation& operation : schedule.operations) {
    for (const auto& [at, view] : operation.inputs) {
      if (view && !operation.prepares) is_read[at.storage] = true;
    }
  }
  return is_read;
}

}  // namespace

KernelList::KernelList(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime, const KernelList* sibling)
    : device_(runtime.device()), large_constants_(schedule.large_constants), buffers_(schedule.storages.size()) {
  const ReadingInTurn reading;
  compile_kernels(schedule, sizes, runtime, sibling);
  prepare(schedule, sizes, runtime, sibling);
  std::vector<size_t> scratch_bytes;
  scratch_bytes.reserve(calls_.size());
  for (const Call& call : calls_) scratch_bytes.push_back(call.is_done ? 0 : call.kernel->scratch_bytes());
  const MemoryPlan plan = plan_memory(schedule, sizes, scratch_bytes, device_);
  arena_bytes_ = plan.bytes;

  const size_t block = arena_block_bytes(device_);
  const auto in_arena = [block](size_t offset) {
    if (offset < block) return Operand{Operand::Arena, 0, {nullptr, offset}};
    return Operand{Operand::Arena, static_cast<uint32_t>(offset / block), {nullptr, offset % block}};
  };
  const auto locate = [&](const Location& at) -> Operand {
    if (at.storage < 0) return {};
    const Storage& storage = schedule.storages[at.storage];
    const auto offset = static_cast<size_t>(sizes(at.offset));
    if (sizes(storage.bytes) == 0) return {};
    switch (storage.kind) {
      case Storage::Kind::Temporary: return in_arena(plan.offsets[at.storage] + offset);
      case Storage::Kind::Input: return {Operand::Input, static_cast<uint32_t>(storage.index), {nullptr, offset}};
      case Storage::Kind::Output: return {Operand::Output, static_cast<uint32_t>(storage.index), {nullptr, offset}};
      default: return {Operand::Fixed, 0, {buffer_of(storage, at.storage, sizes, runtime, sibling), offset}};
    }
  };
  operands_.reserve(sibling != nullptr ? sibling->operands_.size() : 0);
  for (size_t index = 0; index < calls_.size(); ++index) {
    const ScheduledOperation& operation = schedule.operations[index];
    if (operation.prepares) continue;
    for (uint64_t packed = calls_[index].packed_slots; const Place& input : operation.inputs) {
      operands_.push_back((packed & 1) != 0 ? Operand() : locate(input.at));
      packed >>= 1;
    }
    for (const Place& output : operation.outputs) operands_.push_back(locate(output.at));
    operands_.push_back(scratch_bytes[index] > 0 ? in_arena(plan.scratch_offsets[index]) : Operand());
  }
}

void KernelList::compile_kernels(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime,
                                 const KernelList* sibling) {
  std::vector<std::unique_ptr<Kernel>> packed_first;
  if (sibling == nullptr) packed_first = pack_largest_first(schedule, sizes, runtime);
  calls_.reserve(schedule.operations.size());
  for (const ScheduledOperation& scheduled : schedule.operations) {
    const size_t index = calls_.size();
    if (sibling != nullptr && !scheduled.is_open) {
      calls_.push_back(sibling->calls_[index]);
    } else if (scheduled.twin != index && calls_[scheduled.twin].packed_slots == 0) {
      calls_.emplace_back(calls_[scheduled.twin]).origin = scheduled.origin;
    } else {
      const Operation operation = scheduled.with(sizes);
      OperationConstants constants(schedule, scheduled, runtime);
      calls_.push_back({.kernel = scheduled.body != nullptr ? compile_scan(operation, *scheduled.body, sizes, runtime)
                                                            : constants.compile(operation),
                        .origin = operation.origin,
                        .packed_slots = constants.packed_slots(),
                        .flops = count_flops(operation),
                        .bytes = count_bytes(operation),
                        .inputs = static_cast<uint32_t>(operation.inputs.size()),
                        .outputs = static_cast<uint32_t>(operation.outputs.size())});
    }
  }
}

void KernelList::prepare(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime,
                         const KernelList* sibling) {
  const std::vector<bool> is_read_by_runs = find_read_by_runs(schedule);
  std::vector<Address> addresses;
  for (int index = 0; index < calls_.size(); ++index) {
    const ScheduledOperation& operation = schedule.operations[index];
    Call& call = calls_[index];
    call.is_done = operation.prepares;
    if (!call.is_done) continue;
    const auto address_of = [&](const Location& at) {
      if (at.storage < 0 || sizes(schedule.storages[at.storage].bytes) == 0) return Address();
      return Address{buffer_of(schedule.storages[at.storage], at.storage, sizes, runtime, sibling),
                     static_cast<size_t>(sizes(at.offset))};
    };
    addresses.clear();
    for (uint64_t packed = call.packed_slots; const Place& input : operation.inputs) {
      addresses.push_back((packed & 1) != 0 ? Address() : address_of(input.at));
      packed >>= 1;
    }
    for (const Place& output : operation.outputs) addresses.push_back(address_of(output.at));
    const BufferPtr scratch =
        call.kernel->scratch_bytes() > 0 ? device_.allocate(call.kernel->scratch_bytes()) : nullptr;
    addresses.push_back({scratch.get()});
    start(call, addresses, {});
    device_.finish();
    for (const auto& [at, view] : operation.inputs) {
      if (!view || buffers_[at.storage] == nullptr || is_read_by_runs[at.storage]) continue;
      const Storage& storage = schedule.storages[at.storage];
      if (storage.kind == Storage::Kind::Constant || storage.last_reader > index) continue;
      prepared_bytes_ -= std::exchange(buffers_[at.storage], nullptr)->bytes();
    }
  }
}

Buffer* KernelList::buffer_of(const Storage& storage, size_t index, const Sizes& sizes, Runtime& runtime,
                              const KernelList* sibling) {
  BufferPtr& buffer = buffers_[index];
  if (buffer != nullptr) return buffer.get();
  if (storage.kind == Storage::Kind::Constant) {
    const bool is_lent = sibling != nullptr && sibling->buffers_[index] != nullptr;
    buffer = is_lent ? sibling->buffers_[index] : constant_buffer(storage.value, runtime);
    return buffer.get();
  }
  buffer =
      storage.kind == Storage::Kind::Prepared
          ? device_.allocate(sizes(storage.bytes))
          : device_.upload(contents_of(std::get<SizeTableAttrs>(with_sizes(storage.value.node().attributes, sizes))));
  prepared_bytes_ += buffer->bytes();
  return buffer.get();
}

size_t KernelList::own_bytes() const {
  constexpr size_t kBytesOfCall = 768;
  return calls_.size() * kBytesOfCall + prepared_bytes_;
}

std::vector<size_t> KernelList::calls_until_complete(size_t outputs) const {
  // The `on_output` hook may change an output at once, so the output is complete only after the last call that reads it
  // too.
  std::vector<size_t> counts(outputs);
  const Operand* operand = operands_.data();
  for (size_t index = 0; index < calls_.size(); ++index) {
    for (size_t i = 0; !calls_[index].is_done && i <= calls_[index].inputs + calls_[index].outputs; ++i, ++operand) {
      if (operand->base == Operand::Output) counts[operand->index] = index + 1;
    }
  }
  return counts;
}

void KernelList::run(std::span<const Address> inputs, std::span<const Address> outputs, std::span<const Address> arena,
                     const RunHooks& hooks) const {
  const std::span<const Address> bases[] = {{}, inputs, outputs, arena};
  std::multimap<size_t, size_t> awaited;
  if (hooks.on_output) {
    for (size_t output = 0; const size_t calls : calls_until_complete(outputs.size())) awaited.emplace(calls, output++);
  }
  const auto announce = [&](size_t calls) {
    for (; !awaited.empty() && awaited.begin()->first == calls; awaited.erase(awaited.begin())) {
      hooks.on_output(awaited.begin()->second);
    }
  };
  announce(0);

  constexpr size_t kUsualOperands = 48;
  Address usual[kUsualOperands];
  std::vector<Address> many;
  const Operand* operand = operands_.data();
  for (size_t done = 0; const Call& call : calls_) {
    ++done;
    if (call.is_done) continue;
    const size_t count = call.inputs + call.outputs + 1;
    if (count > kUsualOperands) many.resize(count);
    Address* addresses = count > kUsualOperands ? many.data() : usual;
    for (size_t i = 0; i < count; ++i, ++operand) {
      const Address base =
          operand->base == Operand::Fixed ? Address{operand->address.buffer} : bases[operand->base][operand->index];
      addresses[i] = {base.buffer, base.offset + operand->address.offset};
    }
    if (hooks.may_stop) poll_interrupt();
    start(call, {addresses, count}, hooks);
    announce(done);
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
    call.kernel->run(operands.first(call.inputs), operands.subspan(call.inputs, call.outputs), operands.back());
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
