#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace burnish::data {

/// With slashes for the backslashes of Windows.
std::string with_slashes(std::string path);

/// Finds photos by the names that lists and annotations give them: without an ending, or with a stranger's path.
class PhotoFinder {
 public:
  /// It keeps a reference.
  explicit PhotoFinder(const std::vector<std::string>& photos);

  /// Of those with the name, the one whose path ends most like it. Throws Error if several do.
  std::optional<size_t> find(const std::string& name) const;

 private:
  /// A key, and the photo's index.
  using Entry = std::pair<std::string, size_t>;

  const std::vector<std::string>& photos_;
  /// Sorted by the stem or the name, and then by the folders: the frames of a thousand videos may all be called 0001.
  std::vector<Entry> by_stem_, by_name_;
};

}  // namespace burnish::data
