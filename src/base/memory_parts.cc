#include "base/memory_parts.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/shape.h"

namespace burnish {
namespace {

void give_back_pages(void* start, std::size_t bytes) {
  static const std::size_t page = sysconf(_SC_PAGESIZE);
  if (std::align(page, page, start, bytes) != nullptr) madvise(start, bytes / page * page, MADV_DONTNEED);
}

}  // namespace

std::size_t MemoryParts::room_for(std::size_t bytes) { return round_up(static_cast<int64_t>(bytes), kAlignment); }

MemoryParts::MemoryParts(std::size_t room) : block_(allocate(room)) {}

std::shared_ptr<void> MemoryParts::take(std::size_t bytes) {
  void* part = static_cast<std::byte*>(block_.get()) + used_;
  used_ += room_for(bytes);
  // A smaller part is not worth a system call.
  constexpr std::size_t kSmallestReturned = std::size_t{64} << 10;
  if (bytes < kSmallestReturned) return {block_, part};
  // A weak pointer keeps the deleter alive, so that must give up the block when it is called.
  return {part, [block = block_, bytes](void* start) mutable {
            give_back_pages(start, bytes);
            block.reset();
          }};
}

}  // namespace burnish
