#include "data/image/photo_cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"

namespace burnish::data {

CacheBudget::CacheBudget() : left_(std::min(size_t{1} << 30, memory_limit() / 4)) {}

bool CacheBudget::take(int64_t bytes) {
  if (left_.fetch_sub(bytes) >= bytes) return true;
  give_back(bytes);
  return false;
}

void CachedPhoto::keep(const Picture& picture, CacheBudget& budget) {
  budget.give_back(image_.bytes());
  image_ = budget.take(picture.image.bytes()) ? picture.image : Image();
  range_ = picture.range;
}

std::optional<std::string> unchanged_image_bytes(const FileTree& files, const std::string& path, uint64_t hash) {
  try {
    std::string bytes = files.read_image(path);
    return hash_text(bytes) == hash ? std::optional(std::move(bytes)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace burnish::data
