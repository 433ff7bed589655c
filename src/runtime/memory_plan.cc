#include "runtime/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace burnish {
namespace {

/// Memory that is in use from one operation to another, both included.
struct Block {
  size_t bytes = 0;
  int first = -1;
  int last = -1;
  size_t offset = 0;
};

/// Lets a result take over the memory of an operand that dies with the operation, which is then still in the cache.
void reuse_in_place(const GraphSchedule& schedule, std::vector<Lifetime>& lifetimes) {
  for (int index = 0; index < schedule.operations.size(); ++index) {
    const ScheduledOperation& operation = schedule.operations[index];
    std::vector<bool> taken(operation.inputs.size());
    for (size_t output = 0; output < operation.outputs.size(); ++output) {
      const int written = operation.outputs[output].at.storage;
      Lifetime& fresh = lifetimes[written];
      for (size_t input = 0; fresh.first == index && input < operation.inputs.size(); ++input) {
        if (!operation.inputs[input].view || taken[input]) continue;
        const int owner = lifetimes[operation.inputs[input].at.storage].owner;
        Lifetime& old = lifetimes[owner];
        if (old.last != index || !may_overwrite(operation, input, output)) continue;
        if (!is_surely_equal(schedule.storages[owner].bytes, schedule.storages[written].bytes)) continue;
        old.last = fresh.last;
        fresh = {owner};
        taken[input] = true;
      }
    }
  }
}

/// The free stretches of an arena that grows as it must.
class Gaps {
 public:
  size_t end() const { return end_; }

  /// From the smallest gap that is large enough.
  size_t take(size_t bytes) {
    Gap* best = nullptr;
    for (Gap& gap : gaps_) {
      if (gap.bytes >= bytes && (best == nullptr || gap.bytes < best->bytes)) best = &gap;
    }
    if (best == nullptr) {
      if (gaps_.empty() || gaps_.back().offset + gaps_.back().bytes < end_) gaps_.push_back({end_, 0});
      best = &gaps_.back();
      best->bytes = bytes;
      end_ = best->offset + bytes;
    }
    const size_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) gaps_.erase(gaps_.begin() + (best - gaps_.data()));
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    const auto gap = gaps_.insert(std::ranges::upper_bound(gaps_, offset, {}, &Gap::offset), {offset, bytes});
    const size_t index = gap - gaps_.begin();
    join_with_next(index);
    if (index > 0) join_with_next(index - 1);
  }

 private:
  struct Gap {
    size_t offset;
    size_t bytes;
  };

  void join_with_next(size_t index) {
    if (index + 1 == gaps_.size() || gaps_[index].offset + gaps_[index].bytes != gaps_[index + 1].offset) return;
    gaps_[index].bytes += gaps_[index + 1].bytes;
    gaps_.erase(gaps_.begin() + static_cast<int64_t>(index) + 1);
  }

  /// By offset.
  std::vector<Gap> gaps_;
  size_t end_ = 0;
};

struct Layout {
  size_t bytes = 0;
  /// The most that is in use at once, which no layout can beat.
  size_t peak = 0;
};

/// As an allocator would place them while the program runs, which takes linear time.
Layout lay_out_by_time(std::vector<Block>& blocks, size_t operations, size_t alignment) {
  // For each operation, a chain of the blocks that begin there, and one of those that end.
  std::vector<int> head(2 * operations, -1);
  std::vector<int> next(2 * blocks.size());
  for (int i = 0; i < blocks.size(); ++i) {
    if (blocks[i].bytes == 0) continue;
    next[2 * i] = std::exchange(head[2 * blocks[i].first], 2 * i);
    next[2 * i + 1] = std::exchange(head[2 * blocks[i].last + 1], 2 * i + 1);
  }
  Gaps gaps;
  size_t used = 0;
  size_t peak = 0;
  for (const int first_event : head) {
    for (int event = first_event; event >= 0; event = next[event]) {
      Block& block = blocks[event / 2];
      const size_t bytes = (block.bytes + alignment - 1) / alignment * alignment;
      if (event % 2 == 0) {
        block.offset = gaps.take(bytes);
        peak = std::max(peak, used += bytes);
      } else {
        gaps.give_back(block.offset, bytes);
        used -= bytes;
      }
    }
  }
  return {gaps.end(), peak};
}

/// Largest first, each at the lowest offset that is free for its whole life. Returns the end of the highest.
size_t lay_out_by_size(std::vector<Block>& blocks, size_t alignment, size_t boundary) {
  std::vector<Block*> order;
  for (Block& block : blocks) {
    block.offset = 0;
    if (block.bytes > 0) order.push_back(&block);
  }
  std::ranges::stable_sort(order, std::greater(), &Block::bytes);

  std::vector<Block> placed;  // by offset
  size_t total = 0;
  for (Block* block : order) {
    require(block->bytes <= boundary,
            "a tensor of {} MB is larger than the device's largest buffer, {} MB; use a "
            "smaller batch or input",
            block->bytes >> 20, boundary >> 20);
    for (const Block& other : placed) {
      if (other.last < block->first || other.first > block->last) continue;
      if (block->offset + block->bytes <= other.offset) break;
      block->offset = std::max<size_t>(block->offset, round_up(other.offset + other.bytes, alignment));
      if (block->offset % boundary + block->bytes > boundary) block->offset = (block->offset / boundary + 1) * boundary;
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), *block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

}  // namespace

size_t arena_block_bytes(const Device& device) {
  return device.largest_buffer() / device.alignment() * device.alignment();
}

std::vector<Lifetime> find_lifetimes(const GraphSchedule& schedule) {
  std::vector<Lifetime> lifetimes(schedule.storages.size());
  for (int storage = 0; storage < lifetimes.size(); ++storage) lifetimes[storage].owner = storage;
  for (int index = 0; index < schedule.operations.size(); ++index) {
    for (const auto* operands : {&schedule.operations[index].inputs, &schedule.operations[index].outputs}) {
      for (const auto& [at, view] : *operands) {
        if (!view || schedule.storages[at.storage].kind != Storage::Kind::Temporary) continue;
        Lifetime& lifetime = lifetimes[at.storage];
        lifetime = {at.storage, lifetime.first < 0 ? index : lifetime.first, index};
      }
    }
  }
  reuse_in_place(schedule, lifetimes);
  return lifetimes;
}

MemoryPlan plan_memory(const GraphSchedule& schedule, const Sizes& sizes, const std::vector<size_t>& scratch_bytes,
                       const Device& device) {
  std::vector<Block> blocks;
  blocks.reserve(schedule.storages.size() + scratch_bytes.size());
  for (size_t storage = 0; const Lifetime& lifetime : schedule.lifetimes) {
    const size_t bytes = lifetime.first < 0 ? 0 : sizes(schedule.storages[storage].bytes);
    blocks.push_back({bytes, lifetime.first, lifetime.last});
    ++storage;
  }
  for (int index = 0; index < scratch_bytes.size(); ++index) blocks.push_back({scratch_bytes[index], index, index});

  // Placing by size wastes less, but takes quadratic time. It pays where the waste is large, and so is the run's time.
  constexpr size_t kMostBlocksBySize = 4096;
  constexpr size_t kHarmlessWaste = 256 << 10;
  const size_t boundary = arena_block_bytes(device);
  const Layout quick = lay_out_by_time(blocks, schedule.operations.size(), device.alignment());
  const bool is_wasteful = quick.bytes - quick.peak > std::max(quick.peak / 32, kHarmlessWaste) &&
                           std::ranges::count_if(blocks, &Block::bytes) <= kMostBlocksBySize;
  MemoryPlan plan;
  plan.bytes =
      is_wasteful || quick.bytes > boundary ? lay_out_by_size(blocks, device.alignment(), boundary) : quick.bytes;
  for (const Lifetime& lifetime : schedule.lifetimes) plan.offsets.push_back(blocks[lifetime.owner].offset);
  for (size_t block = plan.offsets.size(); block < blocks.size(); ++block)
    plan.scratch_offsets.push_back(blocks[block].offset);
  return plan;
}

}  // namespace burnish
