#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace burnish {

/// A hash map from keys or ids, in one array. A std::unordered_map has a block on the heap for each entry, and once
/// those outgrow the cache, its time for each grows with the graph. A default T, which converts to false, means absent.
template <typename T>
class KeyMap {
 public:
  T find(std::uint64_t key) const { return slots_[place_of(key)].value; }

  /// Returns false, and changes nothing, if the key is there already.
  bool insert(std::uint64_t key, T value) {
    if (find(key)) return false;
    assign(key, std::move(value));
    return true;
  }

  void assign(std::uint64_t key, T value) {
    if (!value) return;
    if (2 * ++used_ > slots_.size()) grow();
    slots_[place_of(key)] = {key, std::move(value)};
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    T value{};
  };

  /// Keys are mixed already. Ids are nearly consecutive, and stay neighbours.
  std::size_t place_of(std::uint64_t key) const {
    std::size_t place = key & (slots_.size() - 1);
    for (std::size_t step = 1; slots_[place].value && slots_[place].key != key; ++step) {
      place = (place + step) & (slots_.size() - 1);
    }
    return place;
  }

  void grow() {
    for (Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.value) slots_[place_of(slot.key)] = std::move(slot);
    }
  }

  /// A power of two of them, and no more than half in use.
  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t used_ = 0;
};

}  // namespace burnish
