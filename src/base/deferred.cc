#include "base/deferred.h"

#include <bit>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/fork_safe_mutex.h"
#include "base/memory.h"

namespace burnish {
namespace {

struct Deferral {
  std::shared_ptr<void> in_memory() {
    const std::lock_guard lock(mutex);
    return shared.lock();
  }

  std::unique_ptr<const ByteSource> source;
  bool starts_unread;
  ForkSafeMutex mutex;
  std::shared_ptr<void> copy;
  /// The elements, for as long as anybody holds them.
  std::weak_ptr<void> shared;
};

// A deferred tensor's `data()` is the address of its Deferral with every bit inverted. That lies in the kernel's half
// of the address space, so no other tensor has it, and a read by mistake faults at once and gives no wrong number.
void* inverted(const void* address) { return std::bit_cast<void*>(~std::bit_cast<std::uintptr_t>(address)); }
static_assert(sizeof(void*) == 8);

Deferral& deferral_of(const Tensor& tensor) { return *static_cast<Deferral*>(inverted(tensor.data())); }

thread_local ReadingInTurn* reading_in_turn = nullptr;

}  // namespace

Tensor deferred_tensor(DType dtype, Shape shape, std::unique_ptr<const ByteSource> source, std::shared_ptr<void> copy) {
  const auto deferral = std::make_shared<Deferral>(Deferral{std::move(source), copy == nullptr, {}, copy, copy});
  return {dtype, std::move(shape), std::shared_ptr<void>(deferral, inverted(deferral.get()))};
}

bool is_deferred(const Tensor& tensor) { return std::bit_cast<std::intptr_t>(tensor.data()) < 0; }

bool starts_unread(const Tensor& tensor) { return is_deferred(tensor) && deferral_of(tensor).starts_unread; }

Tensor read_whole(const Tensor& tensor) {
  if (!is_deferred(tensor)) return tensor;
  Deferral& deferral = deferral_of(tensor);
  std::shared_ptr<void> elements = deferral.in_memory();
  if (elements == nullptr) {
    poll_interrupt();
    elements = reading_in_turn != nullptr ? reading_in_turn->take_memory(tensor.bytes()) : allocate(tensor.bytes());
    deferral.source->read(0, elements.get(), tensor.bytes());
    if (reading_in_turn != nullptr) reading_in_turn->last_ = elements;
    // Two threads may both read it; one copy then goes unshared, which is better than waiting under a lock.
    const std::lock_guard lock(deferral.mutex);
    deferral.shared = elements;
  }
  return {tensor.dtype(), tensor.shape(), std::move(elements)};
}

Tensor read_part(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  Tensor part = uninitialized_tensor(tensor.dtype(), {count});
  const std::size_t offset = first * size_of(tensor.dtype());
  const std::shared_ptr<void> held = is_deferred(tensor) ? deferral_of(tensor).in_memory() : nullptr;
  if (is_deferred(tensor) && held == nullptr) {
    deferral_of(tensor).source->read(offset, part.data(), part.bytes());
  } else {
    std::memcpy(part.data(), static_cast<const std::byte*>(held ? held.get() : tensor.data()) + offset, part.bytes());
  }
  return part;
}

void let_go(const Tensor& tensor) {
  if (!is_deferred(tensor) || starts_unread(tensor)) return;
  Deferral& deferral = deferral_of(tensor);
  if (!deferral.source->is_intact()) return;
  std::shared_ptr<void> copy;  // freed after the lock
  const std::lock_guard lock(deferral.mutex);
  copy.swap(deferral.copy);
}

ReadingInTurn::ReadingInTurn() : outer_(std::exchange(reading_in_turn, this)) {}

ReadingInTurn::~ReadingInTurn() {
  last_.reset();
  reading_in_turn = outer_;
}

std::shared_ptr<void> ReadingInTurn::take_memory(std::size_t bytes) {
  last_.reset();
  std::shared_ptr<void> block = std::move(spare_);
  if (spare_bytes_ != bytes) block.reset();
  if (block == nullptr) block = allocate(bytes);
  // A weak pointer keeps the deleter alive, so that must give up the block when it is called.
  return {block.get(), [block, bytes](void*) mutable {
            if (reading_in_turn != nullptr) {
              reading_in_turn->spare_.swap(block);
              reading_in_turn->spare_bytes_ = bytes;
            }
            block.reset();
          }};
}

}  // namespace burnish
