#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/fork_safe_mutex.h"

namespace burnish {

/// Keeps the most recently used entries, by a hash. Safe from many threads.
template <typename Item>
class BoundedCache {
 public:
  /// The most that the entries may weigh together. The newest stays, whatever it weighs.
  explicit BoundedCache(std::size_t capacity) : capacity_(capacity) {}

  std::optional<Item> find(std::uint64_t key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->item;
  }

  /// Replaces what the key had.
  void insert(std::uint64_t key, Item item, std::size_t weight = 1) {
    Entries evicted;  // destroyed after the lock is released
    const std::lock_guard lock(mutex_);
    const auto evict = [&](typename Entries::iterator entry) {
      weight_ -= entry->weight;
      index_.erase(entry->key);
      evicted.splice(evicted.end(), entries_, entry);
    };
    if (const auto old = index_.find(key); old != index_.end()) evict(old->second);
    while (!entries_.empty() && weight_ + weight > capacity_) evict(std::prev(entries_.end()));
    index_[key] = entries_.insert(entries_.begin(), {key, std::move(item), weight});
    weight_ += weight;
  }

 private:
  struct Entry {
    std::uint64_t key;
    Item item;
    std::size_t weight;
  };
  using Entries = std::list<Entry>;

  std::size_t capacity_;
  std::size_t weight_ = 0;
  ForkSafeMutex mutex_;
  Entries entries_;
  std::unordered_map<std::uint64_t, typename Entries::iterator> index_;
};

}  // namespace burnish
