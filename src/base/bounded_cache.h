#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "base/fork_safe_mutex.h"

namespace burnish {

/// Keeps the few most recently used entries. Safe from many threads.
template <typename Key, typename Item>
class BoundedCache {
 public:
  explicit BoundedCache(std::size_t capacity) : capacity_(capacity) {}

  std::optional<Item> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (!(entry->first == key)) continue;
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->second;
    }
    return std::nullopt;
  }

  void insert(Key key, Item item) {
    Entries evicted;  // destroyed after the lock is released
    const std::lock_guard lock(mutex_);
    entries_.emplace_front(std::move(key), std::move(item));
    if (entries_.size() > capacity_) evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }

 private:
  using Entries = std::list<std::pair<Key, Item>>;

  std::size_t capacity_;
  ForkSafeMutex mutex_;
  Entries entries_;
};

}  // namespace burnish
