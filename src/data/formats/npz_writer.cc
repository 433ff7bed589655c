// libzip goes back to each entry's header once it has the checksum, and a pipe cannot. So the archive is made in a
// spool.
#include <zip.h>

#include <algorithm>
#include <deque>
#include <exception>

#include "data/formats/arrays.h"

namespace burnish::data {
namespace {

/// A libzip source (see zip_source_function(3)): an entry that it reads, or the archive that it writes.
struct ZipStream {
  zip_int64_t obey(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    zip_error_t ignored{};
    const zip_uint64_t size = header.size() + spool.size();
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return archive != nullptr ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = size;
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_OPEN: return position = 0;
      case ZIP_SOURCE_READ:
        poll_interrupt();
        length = position < header.size() ? header.copy(static_cast<char*>(data), length, position)
                                          : spool.read(position - header.size(), data, length);
        break;
      case ZIP_SOURCE_WRITE: archive->write(position, {static_cast<const char*>(data), length}); break;
      case ZIP_SOURCE_SEEK_WRITE:
        position = zip_source_seek_compute_offset(position, size, data, length, &ignored);
        return 0;
      case ZIP_SOURCE_TELL_WRITE: return position;
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&ignored, data, length);
      default: return 0;
    }
    position += length;
    return length;
  }

  /// No exception may pass through libzip.
  static zip_int64_t callback(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& stream = *static_cast<ZipStream*>(state);
    try {
      return stream.obey(data, length, command);
    } catch (...) {
      stream.failure = std::current_exception();
      return -1;
    }
  }

  std::exception_ptr& failure;
  const Spool& spool;
  /// What comes before the spool's bytes.
  std::string header;
  Spool* archive = nullptr;
  zip_uint64_t position = 0;
};

}  // namespace

std::filesystem::path spool_folder_for(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.empty() || std::filesystem::is_other(path, ignored) ? "" : link_chain(path).back().parent_path();
}

void write_npz(const std::filesystem::path& path, const std::map<std::string, const SpooledArray*>& arrays) {
  require(!arrays.empty(), "cannot write {}: there are no arrays; pass at least one", path.string());
  FileReplacement file(path);
  Spool packed(spool_folder_for(path));
  std::exception_ptr failure;
  std::deque<ZipStream> streams;
  const auto source_of = [&](ZipStream stream) {
    zip_source_t* source =
        zip_source_function_create(ZipStream::callback, &streams.emplace_back(std::move(stream)), nullptr);
    if (source == nullptr) throw std::bad_alloc();
    return source;
  };
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(source_of({failure, packed, "", &packed}), ZIP_TRUNCATE, nullptr), zip_discard);
  if (archive == nullptr) throw std::bad_alloc();
  const bool added = std::ranges::all_of(arrays, [&](const auto& entry) {
    const auto& [name, array] = entry;
    zip_source_t* content =
        source_of({failure, array->elements, npy_header(array->dtype, array->shape, array->characters)});
    const zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), content, 0);
    if (index < 0) zip_source_free(content);
    return index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0;
  });
  if (!added || zip_close(archive.get()) != 0) {
    if (failure) std::rethrow_exception(failure);
    fail("cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  }
  (void)archive.release();  // closing has freed it
  std::vector<char> piece(1 << 20);
  for (std::uint64_t done = 0; done < packed.size(); done += piece.size(), poll_interrupt()) {
    file.write(piece.data(), packed.read(done, piece.data(), piece.size()));
  }
  file.commit();
}

}  // namespace burnish::data
