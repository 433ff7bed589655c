#include "base/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/shape.h"

namespace burnish {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail("cannot get {} MB of memory (this process may use {} MB in all); use a smaller batch or input", bytes >> 20,
       memory_limit() >> 20);
}

std::chrono::nanoseconds thread_time() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// A huge page usually comes several times as fast as its small pages would. But some virtual machines hand their free
// huge pages to the host, and get each back in 512 faults. That can take longer than all of a short job's arithmetic.
void choose_page_size(void* start, size_t bytes) {
  constexpr auto kSlowFault = std::chrono::milliseconds(3);
  constexpr int kMostSlowFaults = 2;
  static std::atomic<int> slow_faults = 0;
  if (slow_faults < kMostSlowFaults) {
    madvise(start, bytes, MADV_HUGEPAGE);
    const auto before = thread_time();
    *static_cast<volatile char*>(start) = 0;
    if (thread_time() - before < kSlowFault) return;
    ++slow_faults;
  }
  madvise(start, bytes, MADV_NOHUGEPAGE);
}

// Mapped directly, so that freeing gives the pages back whatever malloc's thresholds are.
std::shared_ptr<void> allocate_huge(size_t bytes) {
  check_memory(bytes);
  const size_t mapped = bytes + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) out_of_memory(bytes);
  void* aligned = start;
  size_t room = mapped;
  std::align(kHugePage, bytes, aligned, room);
  choose_page_size(aligned, bytes / kHugePage * kHugePage);
  return {aligned, [start, mapped](void*) { munmap(start, mapped); }};
}

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  if (bytes >= kHugePage) return allocate_huge(bytes);
  void* data = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  if (data == nullptr) out_of_memory(bytes);
  return {data, std::free};
}

Tensor uninitialized_tensor(DType dtype, Shape shape) {
  std::shared_ptr<void> data = allocate(element_count(shape) * size_of(dtype));
  return {dtype, std::move(shape), std::move(data)};
}

size_t memory_limit() {
  static const size_t machine =
      std::min<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), cgroup_memory_limit().value_or(SIZE_MAX));
  size_t limit = machine;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit own{};
    if (getrlimit(resource, &own) == 0) limit = std::min<size_t>(limit, own.rlim_cur);
  }
  return limit;
}

void check_memory(size_t bytes) {
  if (bytes > memory_limit()) out_of_memory(bytes);
}

}  // namespace burnish
