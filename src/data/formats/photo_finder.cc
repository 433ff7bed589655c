#include "data/formats/photo_finder.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/listing.h"

namespace burnish::data {
namespace {

/// A path, as the starts and the end of its keys. Each has a slash after it.
struct PhotoKey {
  explicit PhotoKey(std::string_view path) : name(path.substr(path.rfind('/') + 1)) {
    const std::filesystem::path file = name;
    stem = lower_case(has_image_ending(file) ? file.stem().native() : name) + '/';
    path.remove_suffix(name.size());
    if (!path.empty()) folders = std::string(path.rbegin() + 1, path.rend()) + '/';
    name += '/';
  }

  std::string name, stem;
  /// Spelled backwards, so that paths which end alike sort together.
  std::string folders;
};

}  // namespace

std::string with_slashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

PhotoFinder::PhotoFinder(const std::vector<std::string>& photos) : photos_(photos) {
  for (size_t i = 0; i < photos.size(); ++i) {
    const PhotoKey key(photos[i]);
    by_stem_.emplace_back(key.stem + key.folders, i);
    by_name_.emplace_back(key.name + key.folders, i);
  }
  std::ranges::sort(by_stem_);
  std::ranges::sort(by_name_);
}

std::optional<size_t> PhotoFinder::find(const std::string& name) const {
  const auto starting_with = [](std::span<const Entry> entries, std::string_view start) -> std::span<const Entry> {
    const auto start_of = [&](const Entry& entry) { return std::string_view(entry.first).substr(0, start.size()); };
    return std::ranges::equal_range(entries, start, {}, start_of);
  };
  const PhotoKey key(with_slashes(name));
  std::span<const Entry> best = starting_with(by_stem_, key.stem);
  if (best.empty()) return std::nullopt;
  // The most folders in common win, and then a name that is spelled alike.
  std::string shared;
  while (best.size() > 1 && shared.size() < key.folders.size()) {
    const std::string more = key.folders.substr(0, key.folders.find('/', shared.size()) + 1);
    const std::span<const Entry> nearer = starting_with(best, key.stem + more);
    if (nearer.empty()) break;
    best = nearer;
    shared = more;
  }
  if (best.size() > 1) {
    if (const std::span<const Entry> alike = starting_with(by_name_, key.name + shared); !alike.empty()) best = alike;
  }
  if (best.size() > 1) {
    fail("\"{}\" could be {} or {}; name it with its folder, or move one of them away", name, photos_[best[0].second],
         photos_[best[1].second]);
  }
  return best[0].second;
}

}  // namespace burnish::data
