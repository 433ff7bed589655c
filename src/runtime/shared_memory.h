// The memory that the programs of one Runtime share.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "runtime/device.h"

namespace burnish {

/// Computed and packed constants by key, each for as long as some program holds it.
class ConstantStore {
 public:
  BufferPtr find_or_make(uint64_t key, FunctionRef<BufferPtr()> make);

 private:
  ForkSafeMutex mutex_;
  std::unordered_map<uint64_t, std::weak_ptr<Buffer>> buffers_;
  size_t sweep_at_ = 0;
};

/// Lends arenas to runs. It keeps as many as have been in use at once, each as large as its largest run.
class ArenaPool {
 public:
  struct Arena {
    /// All but the last are `arena_block_bytes` long.
    std::vector<BufferPtr> blocks;
    size_t bytes = 0;
  };

  Arena take(Device& device, size_t bytes);
  void give_back(Arena arena);

 private:
  ForkSafeMutex mutex_;
  std::vector<Arena> idle_;
};

}  // namespace burnish
