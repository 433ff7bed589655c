#include "runtime/shared_memory.h"

#include <mutex>

#include "base/memory.h"
#include "runtime/memory_plan.h"
#include "runtime/program.h"

namespace burnish {

BufferPtr ConstantStore::find_or_make(uint64_t key, FunctionRef<BufferPtr()> make) {
  {
    const std::lock_guard lock(mutex_);
    if (BufferPtr known = buffers_[key].lock()) return known;
  }
  // Two threads may both make it; one copy then goes unshared, which is better than waiting under a lock.
  BufferPtr made = make();
  const std::lock_guard lock(mutex_);
  buffers_[key] = made;
  if (buffers_.size() > sweep_at_) {
    std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * buffers_.size() + 64;
  }
  return made;
}

ArenaPool::Arena ArenaPool::take(Device& device, size_t bytes) {
  Arena arena;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      arena = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (arena.bytes >= bytes) return arena;
  arena = {{}, bytes};  // the old one goes first, so that both never exist at once
  const size_t block = arena_block_bytes(device);
  for (size_t left = bytes; left > 0; left -= std::min(left, block)) {
    arena.blocks.push_back(device.allocate(std::min(left, block)));
  }
  return arena;
}

void ArenaPool::give_back(Arena arena) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(arena));
}

Runtime::Runtime(std::shared_ptr<Device> device)
    : device_(std::move(device)),
      constants_(std::make_unique<ConstantStore>()),
      arenas_(std::make_unique<ArenaPool>()) {}

Runtime::~Runtime() = default;

Tensor Runtime::download(Address source, const Type& type) const {
  Tensor tensor = uninitialized_tensor(type.dtype, type.shape);
  if (tensor.size() > 0) device_->read(source, tensor.data(), tensor.bytes());
  device_->finish();
  return tensor;
}

}  // namespace burnish
