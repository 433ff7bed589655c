#pragma once

#include <vector>

#include "runtime/schedule.h"

namespace burnish {

/// Where in the arena each temporary lives. Those whose lifetimes do not meet share memory.
struct MemoryPlan {
  /// By storage; only temporaries have one.
  std::vector<size_t> offsets;
  /// By operation.
  std::vector<size_t> scratch_offsets;
  size_t bytes = 0;
};

/// By storage. This half of the planning needs no fixed sizes.
std::vector<Lifetime> find_lifetimes(const GraphSchedule& schedule);

/// Nothing crosses a multiple of the device's largest buffer, so that the arena can be made of several.
MemoryPlan plan_memory(const GraphSchedule& schedule, const Sizes& sizes, const std::vector<size_t>& scratch_bytes,
                       const Device& device);

/// The size of each buffer of an arena but its last.
size_t arena_block_bytes(const Device& device);

}  // namespace burnish
