#include "runtime/shared_memory.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/memory.h"
#include "runtime/memory_plan.h"
#include "runtime/program.h"

namespace burnish {
namespace {

/// Smaller results are malloc's, which keeps such blocks by itself.
constexpr size_t kSmallestPooledResult = 32 << 10;
/// Larger ones are not worth the memory that they would hold.
constexpr size_t kLargestPooledResult = 64 << 20;

/// Up to a quarter more, so that a size which grows with each call seldom needs new memory.
size_t with_headroom(size_t bytes) {
  return round_up(static_cast<int64_t>(bytes), static_cast<int64_t>(std::bit_floor(bytes | 4) / 4));
}

}  // namespace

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
  if (arena.bytes > 0 && with_headroom(bytes) <= memory_limit() / 4) bytes = with_headroom(bytes);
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

std::vector<Tensor> ResultPool::take(const std::vector<Type>& types) {
  std::vector<Tensor> results;
  results.reserve(types.size());
  size_t pooled = 0;
  for (const Type& type : types) {
    Shape shape = type.shape;
    const size_t bytes = element_count(shape) * size_of(type.dtype);
    const bool is_pooled = bytes >= kSmallestPooledResult && bytes <= kLargestPooledResult;
    pooled += is_pooled ? with_headroom(bytes) : 0;
    results.emplace_back(type.dtype, std::move(shape), is_pooled ? lend(with_headroom(bytes)) : allocate(bytes));
  }
  if (2 * pooled > capacity_) capacity_ = 2 * pooled;
  return results;
}

std::shared_ptr<void> ResultPool::lend(size_t bytes) {
  std::shared_ptr<void> memory;
  {
    const std::lock_guard lock(mutex_);
    // The newest is the likeliest to be in the cache.
    const auto found = std::ranges::find(idle_.rbegin(), idle_.rend(), bytes, &Block::bytes);
    if (found != idle_.rend()) {
      memory = std::move(found->memory);
      idle_.erase(std::prev(found.base()));
      idle_bytes_ -= bytes;
    }
  }
  if (memory == nullptr) memory = allocate(bytes);
  void* const start = memory.get();
  return {start, [pool = weak_from_this(), block = Block{std::move(memory), bytes}](void*) mutable {
            if (const auto owner = pool.lock()) owner->give_back(std::move(block));
            block = {};
          }};
}

void ResultPool::give_back(Block block) {
  std::vector<Block> evicted;  // freed after the lock is released
  const std::lock_guard lock(mutex_);
  idle_bytes_ += idle_.emplace_back(std::move(block)).bytes;
  for (; idle_bytes_ > capacity_; idle_.pop_front())
    idle_bytes_ -= evicted.emplace_back(std::move(idle_.front())).bytes;
}

Runtime::Runtime(std::shared_ptr<Device> device)
    : device_(std::move(device)),
      constants_(std::make_unique<ConstantStore>()),
      arenas_(std::make_unique<ArenaPool>()),
      results_(std::make_shared<ResultPool>()) {}

Runtime::~Runtime() = default;

Tensor Runtime::download(Address source, const Type& type) const {
  Tensor tensor = uninitialized_tensor(type.dtype, type.shape);
  if (tensor.size() > 0) device_->read(source, tensor.data(), tensor.bytes());
  device_->finish();
  return tensor;
}

}  // namespace burnish
