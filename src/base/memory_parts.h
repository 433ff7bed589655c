#pragma once

#include <cstddef>
#include <memory>

namespace burnish {

/// One block of memory that is handed out in parts, so that parts of any size are on huge pages. A part's pages go back
/// to the system when that part is freed.
class MemoryParts {
 public:
  /// What a part takes of the block.
  static std::size_t room_for(std::size_t bytes);

  explicit MemoryParts(std::size_t room);
  /// Uninitialized and aligned. The block must have the room.
  std::shared_ptr<void> take(std::size_t bytes);

 private:
  std::shared_ptr<void> block_;
  std::size_t used_ = 0;
};

}  // namespace burnish
