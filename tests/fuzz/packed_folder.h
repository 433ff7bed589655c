// Several files as one input of a fuzzer. Each starts after a line "==> its/path", so that a mutation can change the
// names as well as the contents.
#pragma once

#include <map>

#include "data/formats/listing.h"

namespace burnish::fuzz {

/// It lies in memory, so no path in its files can lead to the disk.
class PackedFolder final : public data::FileTree {
 public:
  static constexpr const char* kRoot = "/data";

  /// The bytes must outlive it. An empty file with an image's ending stands for a small photo.
  explicit PackedFolder(std::string_view bytes);

  data::Listing list(const std::filesystem::path& folder) const override;
  bool is_file(const std::filesystem::path& path) const override { return files.contains(canonical(path)); }
  std::filesystem::path canonical(const std::filesystem::path& folder) const override;
  std::string start(const std::filesystem::path& file, size_t bytes) const override;
  std::shared_ptr<const std::string_view> read(const std::filesystem::path& file) const override;
  std::string read_image(const std::filesystem::path& file) const override { return std::string(*read(file)); }

  std::map<std::filesystem::path, std::string_view> files;

 private:
  std::map<std::filesystem::path, data::Listing> folders_;
};

}  // namespace burnish::fuzz
