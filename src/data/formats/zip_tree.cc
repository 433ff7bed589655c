#include "data/formats/zip_tree.h"

#include <zip.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/wording.h"
#include "data/formats/arrays.h"
#include "data/image/decode.h"

namespace burnish::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDeepestEntry = 32;
/// About what libzip, the tree and a data set keep for one.
constexpr size_t kBytesForEntry = 1024;

/// An entry's name, without what would lead out of the archive. Empty for a stray file.
std::vector<std::string> names_in_entry(std::string entry) {
  std::ranges::replace(entry, '\\', '/');
  std::vector<std::string> names;
  for (const fs::path& name : fs::path(entry).relative_path()) {
    if (name.empty() || name == "." || name == "..") continue;
    if (is_stray(name)) return {};
    names.push_back(name.string());
  }
  return names;
}

class ZipTree final : public FileTree {
 public:
  explicit ZipTree(const fs::path& path) : root_(ZipTree::canonical(path)) {
    const InputFile file(path);
    int error = ZIP_ER_OK;
    archive_.reset(zip_open(path.c_str(), ZIP_RDONLY, &error));
    const auto most_entries = static_cast<int64_t>(memory_limit() / kBytesForEntry);
    require(error != ZIP_ER_MEMORY && zip_get_num_entries(archive_.get(), 0) <= most_entries,
            "{} has over {} entries, one for each KB of the memory that this process may use; use fewer files",
            path.string(), counted(most_entries));
    require(archive_ != nullptr, "{} is cut off or no zip archive; download or copy it again", path.string());
    uint64_t room = file.size();
    for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
      poll_interrupt();
      zip_stat_t entry;
      // Entries that share their bytes could unpack to the square of the archive's size.
      const bool is_sound = zip_stat_index(archive_.get(), index, 0, &entry) == 0 && entry.comp_size <= room;
      require(is_sound, "{} claims more than it can hold; download or copy it again", path.string());
      room -= entry.comp_size;
      require(entry.encryption_method == ZIP_EM_NONE, "{} needs a password; unpack it, and pass the folder",
              path.string());
      require(zip_compression_method_supported(entry.comp_method, 0) != 0,
              "{} is packed by a method that cannot be read, such as Deflate64; unpack it, and pass the folder",
              path.string());
      if (!std::string_view(entry.name).ends_with('/') && !std::string_view(entry.name).ends_with('\\')) add(entry);
    }
  }

  Listing list(const fs::path& folder) const override {
    Listing listing;
    const auto found = folders_.find(canonical(folder).native());
    if (found == folders_.end()) return listing;
    for (const std::string& name : found->second.folders) listing.folders.push_back(folder / name);
    for (const std::string& name : found->second.files) listing.files.push_back(folder / name);
    return listing;
  }

  bool is_file(const fs::path& path) const override { return files_.contains(canonical(path).native()); }

  fs::path canonical(const fs::path& folder) const override {
    const fs::path normal = folder.lexically_normal();
    return normal.has_filename() ? normal : normal.parent_path();
  }

  std::string start(const fs::path& file, size_t bytes) const override { return unpack(file, bytes, largest_file_); }

  std::shared_ptr<const std::string_view> read(const fs::path& file) const override {
    const auto content = std::make_shared<std::pair<std::string, std::string_view>>(start(file, SIZE_MAX), "");
    content->second = content->first;
    return {content, &content->second};
  }

  std::string read_image(const fs::path& file) const override {
    const std::string first = start(file, kSignatureBytes);
    return looks_like_image(first) ? unpack(file, SIZE_MAX, largest_image_) : first;
  }

 private:
  struct Entry {
    uint64_t index, size, packed_size;
  };
  struct Folder {
    std::set<std::string> folders, files;
  };

  std::string unpack(const fs::path& file, size_t bytes, uint64_t most) const {
    const auto found = files_.find(canonical(file).native());
    require(found != files_.end(), "there is no {}; name a file that the archive holds", file.native());
    const Entry& entry = found->second;
    const uint64_t size = std::min<uint64_t>(bytes, entry.size);
    most = std::min(most, (entry.packed_size + 1024) * kMaxDeflateRatio);
    if (size > most) {
      fail("{} would unpack from {} to {}, which is past the limit of {}; unpack the archive, and pass the folder",
           file.string(), counted(entry.packed_size), counted(std::min<uint64_t>(entry.size, INT64_MAX), "byte"),
           counted(most));
    }
    std::string content(size, '\0');
    const std::lock_guard lock(mutex_);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(zip_fopen_index(archive_.get(), entry.index, 0),
                                                                    zip_fclose);
    char past_end = 0;  // asking for it makes libzip compare the checksum
    const bool is_sound = stream != nullptr && zip_fread(stream.get(), content.data(), size) == std::ssize(content) &&
                          (size < entry.size || zip_fread(stream.get(), &past_end, 1) == 0);
    require(is_sound, "{} is damaged; download or copy the archive again", file.native());
    return content;
  }

  void add(const zip_stat_t& entry) {
    const std::vector<std::string> names = names_in_entry(entry.name);
    require(names.size() <= kDeepestEntry, "{} has folders over {} deep; unpack it, and pass the folder",
            root_.string(), kDeepestEntry);
    std::string path = root_.native();
    for (size_t i = 0; i < names.size(); ++i) {
      Folder& folder = folders_[path];
      (i + 1 < names.size() ? folder.folders : folder.files).insert(names[i]);
      path += '/' + names[i];
    }
    // Unpacking too would leave the last of one name.
    if (!names.empty()) files_[path] = {entry.index, entry.size, entry.comp_size};
  }

  fs::path root_;
  const uint64_t largest_file_ = memory_limit() / 4;
  /// Several threads hold one at a time.
  const uint64_t largest_image_ = std::min<uint64_t>(memory_limit() / 8, uint64_t{2} << 30);
  /// libzip serves one thread at a time.
  mutable std::mutex mutex_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive_{nullptr, zip_discard};
  std::unordered_map<std::string, Entry> files_;
  std::unordered_map<std::string, Folder> folders_;
};

}  // namespace

std::shared_ptr<const FileTree> open_zip(const fs::path& archive) { return std::make_shared<ZipTree>(archive); }

fs::path enclosing_zip(fs::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    if (lower_name(path).ends_with(".zip") && FileTree().is_file(path)) return path;
  }
  return {};
}

}  // namespace burnish::data
