#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;

std::string describe(int error) { return std::generic_category().message(error); }

[[noreturn]] void cannot_read(const fs::path& path, int error) {
  if (error == ENOENT) fail("cannot read {}: there is no such file; check the path", path.string());
  fail("cannot read {}: {}; check the path and its permissions", path.string(), describe(error));
}

[[noreturn]] void cannot_write(const fs::path& path, int error) {
  const auto explain = [&](std::string_view cause) { fail("cannot write {}: {}", path.string(), cause); };
  if (error == ENOENT) explain("its folder does not exist; create it, or choose another path");
  if (error == EISDIR) explain("it is a folder; give the name of a file");
  if (error == ENOSPC || error == EDQUOT) explain("the disk is full; free some space, or choose another disk");
  fail("cannot write {}: {}; choose another path", path.string(), describe(error));
}

// Unlike `canonical`, this also follows a link to a file that is not there yet.
fs::path follow_links(fs::path path) {
  for (int hop = 0; hop < kMaxLinks; ++hop) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  cannot_write(path, ELOOP);
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

fs::path temporary_name_beside(const fs::path& path) {
  static std::atomic<std::uint64_t> count = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return folder_of(path) / fmt::format(".burnish-{:016x}.tmp", hash_combine(hash_combine(now, getpid()), count++));
}

std::string path_of_descriptor(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// A file without a name leaves nothing behind when the process is killed. -1 where the system has no such files.
int open_nameless(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0 || access(path_of_descriptor(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
  return -1;
}

// Makes a rename in the folder survive a power cut. The file itself is whole by now, so a failure is not reported.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

// O_NONBLOCK, because opening a pipe would wait for its writer.
InputFile::InputFile(const fs::path& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) cannot_read(path, errno);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("cannot read {}: it is {}; give the path of a file", path.string(),
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(std::uint64_t offset, void* target, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(target) + done, bytes - done, offset + done);
    if (count == 0) fail("cannot read {}: it ends too early; copy or download it again", path_.string());
    if (count < 0 && errno != EINTR) cannot_read(path_, errno);
    done += std::max<ssize_t>(count, 0);
  }
}

std::string InputFile::start(std::size_t bytes) const {
  bytes = std::min<std::uint64_t>(bytes, size_);
  if (bytes > memory_limit()) fail("cannot read {}: it is larger than this process's memory", path_.string());
  std::string content(bytes, '\0');
  read(0, content.data(), bytes);
  return content;
}

std::string read_file(const fs::path& path) { return InputFile(path).start(SIZE_MAX); }

MappedFile::MappedFile(const fs::path& path) {
  const InputFile file(path);
  if (file.size() == 0) return;
  void* start = mmap(nullptr, file.size(), PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) cannot_read(path, errno);
  bytes_ = {static_cast<const char*>(start), file.size()};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

FileReplacement::FileReplacement(const fs::path& path) : path_(path), target_(follow_links(path)) {
  require(!path.empty(), "the path to write to is empty; give the name of a file");
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) fail_with_errno();
  // A rename would get past the protection of a read-only file.
  if (exists && access(path.c_str(), W_OK) != 0) fail_with_errno();
  replaces_ = !exists || S_ISREG(old.st_mode);
  if (!replaces_) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (descriptor_ = open_nameless(folder_of(target_)); descriptor_ < 0) {
    temporary_ = temporary_name_beside(target_);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail_with_errno();
  if (exists && replaces_) {
    // Only root may give a file away, and some file systems have no permissions.
    [[maybe_unused]] const int ignored = fchown(descriptor_, old.st_uid, old.st_gid);
    fchmod(descriptor_, old.st_mode & 0777);
  }
}

FileReplacement::~FileReplacement() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void FileReplacement::write(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno != EINTR) fail_with_errno();
    done += std::max<ssize_t>(count, 0);
  }
}

void FileReplacement::commit() {
  if (!replaces_) return;
  if (fsync(descriptor_) != 0) fail_with_errno();
  if (temporary_.empty()) {
    temporary_ = temporary_name_beside(target_);
    const std::string nameless = path_of_descriptor(descriptor_);
    if (linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_with_errno();
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno();
  temporary_.clear();
  sync_folder(folder_of(target_));
}

void FileReplacement::fail_with_errno() const { cannot_write(path_, errno); }

void replace_file(const fs::path& path, std::string_view bytes) {
  FileReplacement file(path);
  file.write(bytes);
  file.commit();
}

void check_writable(const fs::path& path) {
  // Opening and closing a pipe would tell its reader that all has been written.
  if (std::error_code error; fs::is_other(path, error)) return;
  FileReplacement(path).write("\n");
}

}  // namespace burnish
