#include "onnx/weights_file.h"

#include <sys/resource.h>

#include <array>
#include <atomic>
#include <cstring>

#include "base/deferred.h"
#include "base/error.h"

namespace burnish::onnx {
namespace {

std::atomic<rlim_t> open_weights_files = 0;

// A model may have a file for each tensor, and the program needs descriptors too.
rlim_t most_open_weights_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 8;
}

}  // namespace

/// A tensor's bytes. Tools that copy a file can also copy its time, so a sample of them is compared too.
class WeightsFile::Range final : public ByteSource {
 public:
  Range(std::shared_ptr<const WeightsFile> file, uint64_t offset, size_t bytes)
      : file_(std::move(file)), offset_(offset), sample_offset_(offset + bytes / 2), sample_(read_sample()) {}

  void read(uint64_t offset, void* target, size_t bytes) const override {
    file_->read(offset_ + offset, target, bytes);
    if (read_sample() != sample_) file_->fail_as_changed();
  }

  bool is_intact() const override {
    try {
      return read_sample() == sample_;
    } catch (const Error&) {
      return false;
    }
  }

 private:
  using Sample = std::array<std::byte, 256>;
  static_assert(2 * sizeof(Sample) <= kSmallestDeferredBytes);

  Sample read_sample() const {
    Sample sample;
    file_->read(sample_offset_, sample.data(), sample.size());
    return sample;
  }

  std::shared_ptr<const WeightsFile> file_;
  uint64_t offset_;
  uint64_t sample_offset_;
  Sample sample_;
};

WeightsFile::WeightsFile(const std::filesystem::path& path, std::shared_ptr<const InputFile> file)
    : path_(std::filesystem::absolute(path)), file_(std::move(file)) {
  fstat(file_->descriptor(), &status_);
  if (open_weights_files++ < most_open_weights_files()) return;
  --open_weights_files;
  file_.reset();
}

WeightsFile::~WeightsFile() {
  if (file_ != nullptr) --open_weights_files;
}

// Not the time of the last change of status, which a rename, a new link or a `chmod` moves too.
bool WeightsFile::is_unchanged(const InputFile& file) const {
  struct stat now {};
  if (fstat(file.descriptor(), &now) != 0) return false;
  return (file_ != nullptr || (now.st_dev == status_.st_dev && now.st_ino == status_.st_ino)) &&
         now.st_size == status_.st_size && now.st_mtim.tv_sec == status_.st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == status_.st_mtim.tv_nsec;
}

void WeightsFile::fail_as_changed() const {
  fail<ModelError>(
      "{} has changed since the model was loaded, and holds weights that are needed now; load the model again, and "
      "give new files new names",
      path_.string());
}

// A write moves the file's time before it moves any byte, so the check comes last.
void WeightsFile::read(uint64_t offset, void* target, size_t bytes) const {
  std::shared_ptr<const InputFile> file = file_;
  try {
    if (file == nullptr) file = std::make_shared<const InputFile>(path_);
    file->read(offset, target, bytes);
  } catch (const Error&) {
    std::error_code ignored;
    if (file != nullptr ? is_unchanged(*file) : std::filesystem::exists(path_, ignored)) throw;
    fail_as_changed();
  }
  if (!is_unchanged(*file)) fail_as_changed();
}

Tensor WeightsFile::defer(uint64_t offset, size_t bytes, std::shared_ptr<void> copy) const {
  return deferred_tensor(DType::UInt8, {static_cast<int64_t>(bytes)},
                         std::make_unique<Range>(shared_from_this(), offset, bytes), std::move(copy));
}

}  // namespace burnish::onnx
