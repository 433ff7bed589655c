// Photos are decoded when they are needed, and kept while a budget lasts.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "data/formats/listing.h"
#include "data/image/depth.h"

namespace burnish::data {

/// The bytes that decoded photos may still take. Nothing is evicted: every epoch visits all photos in a new order, so
/// no other choice of them would be hit more often.
class CacheBudget {
 public:
  /// 1 GB, or a quarter of what this process may use.
  CacheBudget();
  explicit CacheBudget(int64_t bytes) : left_(bytes) {}

  bool take(int64_t bytes);
  void give_back(int64_t bytes) { left_ += bytes; }

 private:
  std::atomic<int64_t> left_;
};

class CachedPhoto {
 public:
  /// Empty unless one is kept, and was made with this range if it is deep.
  Image in_range(const std::optional<Range>& range) const { return !range_ || range_ == range ? image_ : Image(); }
  /// In place of the one before, if the budget has room.
  void keep(const Picture& picture, CacheBudget& budget);

 private:
  Image image_;
  std::optional<Range> range_;
};

/// An image file that has been read before. Nothing if it has gone, or its bytes no longer have that hash.
std::optional<std::string> unchanged_image_bytes(const FileTree& files, const std::string& path, uint64_t hash);

}  // namespace burnish::data
