#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace burnish {

/// A hash map from names, which it copies, for the values of a graph. It is three arrays. A std::unordered_map has a
/// block on the heap for each entry, and once those outgrow the cache, its time for each name grows with the graph.
template <typename T>
class NameMap {
 public:
  explicit NameMap(size_t expected = 0) : slots_(std::bit_ceil(2 * expected + 2)) { entries_.reserve(expected); }

  size_t size() const { return entries_.size(); }

  /// Null if there is no such name. Adding a name moves all values.
  const T* find(std::string_view name) const {
    const Slot& slot = slots_[place_of(name, hash_of(name))];
    return slot.number != 0 ? &entries_[slot.number - 1].value : nullptr;
  }

  T& operator[](std::string_view name) {
    if (2 * entries_.size() >= slots_.size()) grow();
    const uint32_t hash = hash_of(name);
    Slot& slot = slots_[place_of(name, hash)];
    if (slot.number == 0) {
      entries_.push_back({names_.size(), name.size(), T()});
      names_ += name;
      slot = {hash, static_cast<uint32_t>(entries_.size())};
    }
    return entries_[slot.number - 1].value;
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    /// Of the entry, from 1; 0 in a free slot.
    uint32_t number = 0;
  };

  struct Entry {
    size_t start;
    size_t length;
    T value;
  };

  static uint32_t hash_of(std::string_view name) { return static_cast<uint32_t>(std::hash<std::string_view>()(name)); }

  /// The name's slot, or the free one that it would take.
  size_t place_of(std::string_view name, uint32_t hash) const {
    for (size_t place = hash;; ++place) {
      place &= slots_.size() - 1;
      const Slot& slot = slots_[place];
      if (slot.number == 0) return place;
      if (slot.hash != hash) continue;
      const Entry& entry = entries_[slot.number - 1];
      if (std::string_view(names_).substr(entry.start, entry.length) == name) return place;
    }
  }

  void grow() {
    std::vector<Slot> slots(2 * slots_.size());
    for (const Slot& slot : slots_) {
      if (slot.number == 0) continue;
      size_t place = slot.hash & (slots.size() - 1);
      while (slots[place].number != 0) place = (place + 1) & (slots.size() - 1);
      slots[place] = slot;
    }
    slots_ = std::move(slots);
  }

  /// A power of two of them, and no more than half in use.
  std::vector<Slot> slots_;
  std::vector<Entry> entries_;
  std::string names_;
};

}  // namespace burnish
