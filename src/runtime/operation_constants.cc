#include "runtime/operation_constants.h"

#include "base/hash.h"
#include "graph/walk.h"
#include "runtime/deferred_weights.h"
#include "runtime/shared_memory.h"

namespace burnish {

BufferPtr constant_buffer(Value constant, Runtime& runtime) {
  return runtime.constants().find_or_make(constant.key(),
                                          [&] { return runtime.device().upload(evaluate_constant(constant)); });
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

}  // namespace burnish
