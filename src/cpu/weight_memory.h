#pragma once

#include <optional>

#include "base/fork_safe_mutex.h"
#include "base/memory_parts.h"

namespace burnish::cpu {

/// Memory for packed weights. Most layers' are smaller than a huge page, yet each run streams through all of them, and
/// under a hypervisor that takes twice as long on small pages. So they are put side by side in large blocks.
class WeightMemory {
 public:
  /// Uninitialized and aligned. Any thread may call it.
  std::shared_ptr<void> take(std::size_t bytes);

 private:
  ForkSafeMutex mutex_;
  std::optional<MemoryParts> block_;
  std::size_t room_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace burnish::cpu
