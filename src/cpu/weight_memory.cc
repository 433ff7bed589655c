#include "cpu/weight_memory.h"

#include <algorithm>
#include <mutex>

#include "base/memory.h"

namespace burnish::cpu {
namespace {

constexpr size_t kMegabyte = size_t{1} << 20;
// Weights up to this total stay in the caches, and would leave much of a huge page unused.
constexpr size_t kSmallModelBytes = kMegabyte;
// A larger part is mostly on huge pages of its own.
constexpr size_t kLargestPartBytes = 16 * kMegabyte;

}  // namespace

std::shared_ptr<void> WeightMemory::take(size_t bytes) {
  const size_t needed = MemoryParts::room_for(bytes);
  std::optional<MemoryParts> fresh;
  std::unique_lock lock(mutex_);
  const size_t taken = taken_ += bytes;
  if (taken > kSmallModelBytes && bytes <= kLargestPartBytes && needed <= room_) {
    room_ -= needed;
    return block_->take(bytes);
  }
  lock.unlock();
  if (taken <= kSmallModelBytes || bytes > kLargestPartBytes) return allocate(bytes);
  // Each block leaves the rest of its last huge page unused, so they grow with the model. Untouched pages cost nothing.
  const size_t room = std::clamp<size_t>(taken / kLargestPartBytes, 1, 16) * kLargestPartBytes;
  std::shared_ptr<void> part = fresh.emplace(room).take(bytes);
  lock.lock();
  block_.swap(fresh);
  room_ = room - needed;
  return part;
}

}  // namespace burnish::cpu
