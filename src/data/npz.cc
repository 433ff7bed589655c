#include <zip.h>

#include <deque>
#include <memory>
#include <vector>

#include "data/array_formats.h"
#include "private_api/files.h"

namespace burnish::data {
namespace {

constexpr std::string_view kEnding = ".npy";

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source memory_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (source == nullptr) throw std::bad_alloc();
  return source;
}

/// Null if the source holds no archive.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive != nullptr) zip_source_keep(source.get());  // both will free it
  return archive;
}

[[noreturn]] void fail_as_damaged(const char* cause) { fail("{}; copy or save the file again", cause); }

Tensor read_entry(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (file == nullptr) fail_as_damaged(zip_strerror(archive));
  const auto read_some = [&](void* target, size_t bytes) -> size_t {
    const zip_int64_t count = zip_fread(file.get(), target, bytes);
    if (count < 0) fail_as_damaged(zip_file_strerror(file.get()));
    return count;
  };
  const auto read = [&](void* target, size_t bytes) {
    constexpr size_t kPiece = 16 << 20;
    for (size_t done = 0; done < bytes; poll_interrupt()) {
      const size_t count = read_some(static_cast<char*>(target) + done, std::min(kPiece, bytes - done));
      if (count == 0) fail_as_damaged("it is cut off");
      done += count;
    }
  };
  Tensor array = parse_npy(read, entry.size);
  char past_end = 0;  // asking for it makes libzip compare the checksum
  if (read_some(&past_end, 1) != 0) fail_as_damaged("it is longer than the archive says");
  return array;
}

/// The archive reads `header` and `array` only when it is closed.
bool add_entry(zip_t* archive, const std::string& name, std::string& header, const Tensor& array) {
  const zip_buffer_fragment_t pieces[] = {
      {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
      {static_cast<zip_uint8_t*>(const_cast<void*>(array.data())), array.bytes()},
  };
  zip_source_t* content = zip_source_buffer_fragment(archive, pieces, 2, 0);
  const zip_int64_t index = zip_file_add(archive, (name + std::string(kEnding)).c_str(), content, 0);
  if (index < 0) zip_source_free(content);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

TensorMap parse_npz(std::string_view bytes, FunctionRef<bool(const std::string& name)> wanted) {
  const Source source = memory_source(bytes);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  require(archive != nullptr && !bytes.empty(), "it is cut off or no .npz archive; write it with numpy.savez");
  std::map<std::string, zip_stat_t> entries;
  std::uint64_t total = 0;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) fail_as_damaged(zip_strerror(archive.get()));
    std::string name = entry.name;
    if (!name.ends_with(kEnding) || name.starts_with("__MACOSX/")) continue;
    name.resize(name.size() - kEnding.size());
    if (!wanted(name)) continue;
    if (entry.size / kMaxDeflateRatio > bytes.size()) fail_as_damaged("it claims more than it can hold");
    check_unpacked_size(total += entry.size);
    entries[name] = entry;
  }
  TensorMap arrays;
  for (const auto& [name, entry] : entries) {
    try {
      arrays[name] = read_entry(archive.get(), entry);
    } catch (const Error& error) {
      fail("\"{}\": {}", name, error.what());
    }
  }
  return arrays;
}

}  // namespace burnish::data

namespace burnish {

TensorMap read_npz(const std::filesystem::path& path) {
  return data::read_array_file(path, [](std::string_view bytes) {
    return data::parse_npz(bytes, [](const std::string& /*name*/) { return true; });
  });
}

void write_npz(const std::filesystem::path& path, const TensorMap& arrays) {
  require(!arrays.empty(), "cannot write {}: there are no arrays; pass at least one", path.string());
  FileReplacement file(path);
  const data::Source packed = data::memory_source({});
  data::Archive archive = data::open_archive(packed, ZIP_TRUNCATE);
  if (archive == nullptr) throw std::bad_alloc();
  std::deque<std::string> headers;
  bool added = true;
  for (const auto& [name, array] : arrays) {
    added = added && data::add_entry(archive.get(), name, headers.emplace_back(data::npy_header(array)), array);
  }
  if (!added || zip_close(archive.get()) != 0) fail("cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  (void)archive.release();  // closing has freed it
  std::vector<char> piece(1 << 20);
  zip_int64_t count = zip_source_open(packed.get());
  while (count >= 0 && (count = zip_source_read(packed.get(), piece.data(), piece.size())) > 0) {
    file.write(piece.data(), count);
  }
  if (count < 0) throw std::bad_alloc();
  file.commit();
}

}  // namespace burnish
