// The memory that the programs of one Runtime share.
#pragma once

#include <atomic>
#include <deque>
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

/// Lends arenas to runs. It keeps as many as have been in use at once, each a little larger than its largest run.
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

/// Takes back the memory of results that their caller has dropped. Fresh memory costs a page fault for each 4 KB, which
/// is more than the copy that fills a decoder's growing cache. It keeps at most twice the results of its largest run.
class ResultPool : public std::enable_shared_from_this<ResultPool> {
 public:
  std::vector<Tensor> take(const std::vector<Type>& types);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  std::shared_ptr<void> lend(size_t bytes);
  void give_back(Block block);

  ForkSafeMutex mutex_;
  /// The oldest first.
  std::deque<Block> idle_;
  size_t idle_bytes_ = 0;
  std::atomic<size_t> capacity_ = 0;
};

}  // namespace burnish
