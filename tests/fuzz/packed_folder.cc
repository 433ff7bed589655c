#include "packed_folder.h"

#include <algorithm>

#include "base/error.h"

namespace burnish::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileMark = "\n==> ";
constexpr size_t kLongestName = 255;
constexpr std::string_view kPhoto = "P5 6 4 255 abcdefghijklmnopqrstuvwx";

}  // namespace

PackedFolder::PackedFolder(std::string_view bytes) {
  folders_[kRoot];
  for (size_t mark = bytes.find(kFileMark); mark != bytes.npos;) {
    const size_t first = mark + kFileMark.size();
    mark = bytes.find(kFileMark, first);
    const std::string_view entry = bytes.substr(first, mark - first);
    const std::string_view name = entry.substr(0, entry.find('\n'));
    const std::string_view content = entry.substr(std::min(name.size() + 1, entry.size()));
    const fs::path path = canonical(fs::path(kRoot) / name.substr(0, std::min(name.find('\0'), kLongestName)));
    if (!path.string().starts_with(std::string(kRoot) + "/") || data::is_stray(path)) continue;
    files.emplace(path, content.empty() && data::has_image_ending(path) ? kPhoto : content);
  }
  for (const auto& [path, content] : files) {
    folders_[path.parent_path()].files.push_back(path);
    for (fs::path folder = path.parent_path(); folder != kRoot; folder = folder.parent_path()) {
      std::vector<fs::path>& siblings = folders_[folder.parent_path()].folders;
      if (siblings.empty() || siblings.back() != folder) siblings.push_back(folder);
    }
  }
}

data::Listing PackedFolder::list(const fs::path& folder) const {
  const auto found = folders_.find(canonical(folder));
  require(found != folders_.end(), "there is no such folder");
  return found->second;
}

fs::path PackedFolder::canonical(const fs::path& folder) const {
  const fs::path normal = folder.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::string PackedFolder::start(const fs::path& file, size_t bytes) const {
  return std::string(read(file)->substr(0, bytes));
}

std::shared_ptr<const std::string_view> PackedFolder::read(const fs::path& file) const {
  const auto found = files.find(canonical(file));
  require(found != files.end(), "there is no such file");
  // A copy of just this size lets AddressSanitizer see a read past the file's end.
  const auto copy = std::make_shared<std::pair<std::vector<char>, std::string_view>>();
  copy->first.assign(found->second.begin(), found->second.end());
  copy->second = {copy->first.data(), copy->first.size()};
  return {copy, &copy->second};
}

}  // namespace burnish::fuzz
