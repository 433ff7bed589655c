// Ranks on unlike processors round differently, so a choice that each has worked out by itself could part them.
#pragma once

#include <algorithm>
#include <span>

#include "train/distributed/replicas.h"

namespace burnish::tasks {

/// Collective: all ranks take the values of rank 0.
inline void follow_leader(std::span<double> values, const Replicas& replicas) {
  if (replicas.rank() != 0) std::ranges::fill(values, 0);
  replicas.sum(values);
}

inline double from_leader(double value, const Replicas& replicas) {
  follow_leader({&value, 1}, replicas);
  return value;
}

}  // namespace burnish::tasks
