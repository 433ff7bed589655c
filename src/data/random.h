#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/hash.h"

namespace burnish::data {

/// Unlike <random>'s distributions, it draws the same numbers with every standard library: checkpoints rely on that.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits() { return hash_combine(seed_, draws_++); }
  /// In [low, high).
  double uniform(double low, double high) { return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53; }
  bool coin() { return bits() % 2 == 1; }

  void shuffle(std::vector<std::int64_t>& values) {
    for (std::size_t left = values.size(); left > 1; --left) std::swap(values[left - 1], values[bits() % left]);
  }

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace burnish::data
