#include "runtime/operation_constants.h"

#include <map>

#include "base/deferred.h"
#include "base/hash.h"
#include "graph/walk.h"
#include "runtime/shared_memory.h"
#include "runtime/table_rows.h"

namespace burnish {
namespace {

/// Frees the stored tensors that a packed constant is made of.
void let_go_of_sources(Value constant, Op reader) {
  // Filters are packed in other ways for other sizes of image, which should not need the file again.
  if (reader == Op::Conv || reader == Op::ConvInputGrad || reader == Op::IntegerConv) return;
  for (const Node* node : nodes_behind({constant}, [](Value value) { return value.tensor() != nullptr; })) {
    if (node->op == Op::Constant) let_go(node->attrs<ConstantAttrs>().tensor);
  }
}

}  // namespace

BufferPtr constant_buffer(Value constant, Runtime& runtime) {
  return runtime.constants().find_or_make(constant.key(),
                                          [&] { return runtime.device().upload(evaluate_constant(constant)); });
}

std::unique_ptr<Kernel> OperationConstants::compile(const Operation& operation) {
  std::unique_ptr<Kernel> kernel = runtime_.device().compile(operation, *this);
  if (operation.op != Op::Gather || !is_constant(0)) return kernel;
  const Value table = schedule_.storages[operation_.inputs[0].at.storage].value;
  if (!reads_by_rows(operation, table, runtime_.device())) return kernel;
  packed_slots_ |= 1;
  return reading_by_rows(std::move(kernel), operation, table, runtime_);
}

bool OperationConstants::is_constant(size_t slot) const {
  // A part that changes with the sizes would be packed, and kept, for each of them.
  const Place& place = operation_.inputs[slot];
  return place.view && schedule_.storages[place.at.storage].kind == Storage::Kind::Constant && !place.is_open();
}

BufferPtr OperationConstants::packed(size_t slot, const std::string& format, size_t bytes,
                                     FunctionRef<void(Address, Address)> pack) {
  const auto& [at, view] = operation_.inputs[slot];
  const Value constant = schedule_.storages[at.storage].value;
  const size_t offset = at.offset.example();
  uint64_t key = hash_combine(hash_combine(constant.key(), hash_text(format)), offset);
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    key = hash_combine(hash_combine(key, view.shape[axis].key()), view.strides[axis].key());
  }
  packed_slots_ |= uint64_t{1} << slot;
  return runtime_.constants().find_or_make(key, [&] {
    const BufferPtr source = constant_buffer(constant, runtime_);
    BufferPtr target = runtime_.device().allocate(bytes);
    pack({source.get(), offset}, {target.get()});
    runtime_.device().finish();
    let_go_of_sources(constant, operation_.op);
    return target;
  });
}

std::vector<std::unique_ptr<Kernel>> pack_largest_first(const GraphSchedule& schedule, const Sizes& sizes,
                                                        Runtime& runtime) {
  constexpr int64_t kSmallestThatMatters = 16 << 20;
  std::multimap<int64_t, const ScheduledOperation*, std::greater<>> by_bytes;
  for (const ScheduledOperation& operation : schedule.operations) {
    int64_t bytes = 0;
    for (const Place& input : operation.inputs) {
      const Storage* storage = input.at.storage >= 0 ? &schedule.storages[input.at.storage] : nullptr;
      if (storage != nullptr && storage->kind == Storage::Kind::Constant) bytes += sizes(storage->bytes);
    }
    if (bytes >= kSmallestThatMatters && operation.body == nullptr) by_bytes.emplace(bytes, &operation);
  }
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const auto& [bytes, operation] : by_bytes) {
    kernels.push_back(OperationConstants(schedule, *operation, runtime).compile(operation->with(sizes)));
  }
  return kernels;
}

}  // namespace burnish
