#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>

#include "base/files.h"
#include "burnish/tensor.h"

namespace burnish::onnx {

/// A model's file or data file, as it was when the model was loaded. It stays open, so renaming, replacing or removing
/// it changes nothing. It is read and not mapped: a mapping would crash the process if the file were cut short, and
/// would show new contents in silence.
class WeightsFile : public std::enable_shared_from_this<WeightsFile> {
 public:
  WeightsFile(const std::filesystem::path& path, std::shared_ptr<const InputFile> file);
  ~WeightsFile();
  WeightsFile(const WeightsFile&) = delete;
  WeightsFile& operator=(const WeightsFile&) = delete;

  uint64_t size() const { return status_.st_size; }
  /// Whether nobody has the permission to write to it.
  bool is_read_only() const { return (status_.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0; }
  /// Throws ModelError if the file has been written to.
  void read(uint64_t offset, void* target, size_t bytes) const;
  /// These bytes as a deferred vector of uint8. `copy` holds them too, if it is not null.
  Tensor defer(uint64_t offset, size_t bytes, std::shared_ptr<void> copy = nullptr) const;

 private:
  class Range;

  bool is_unchanged(const InputFile& file) const;
  [[noreturn]] void fail_as_changed() const;

  std::filesystem::path path_;
  /// Null if too many are open. Each read then opens the path, which must still lead to the same file.
  std::shared_ptr<const InputFile> file_;
  struct stat status_ {};
};

}  // namespace burnish::onnx
