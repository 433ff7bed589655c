#include <sys/stat.h>
#include <zip.h>
#include <zlib.h>

#include <cstring>
#include <memory>
#include <vector>

#include "data/formats/arrays.h"

namespace burnish::data {
namespace {

constexpr std::string_view kEnding = ".npy";
/// What is read between two looks for an interrupt. A smaller array is copied, which frees it of its file.
constexpr size_t kPiece = 16 << 20;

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

Tensor read_entry(zip_t* archive, const zip_stat_t& entry, const StringReader& strings) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (file == nullptr) fail_as_damaged(zip_strerror(archive));
  const auto read_some = [&](void* target, size_t bytes) -> size_t {
    const zip_int64_t count = zip_fread(file.get(), target, bytes);
    if (count < 0) fail_as_damaged(zip_file_strerror(file.get()));
    return count;
  };
  const auto read = [&](void* target, size_t bytes) {
    for (size_t done = 0; done < bytes; poll_interrupt()) {
      const size_t count = read_some(static_cast<char*>(target) + done, std::min(kPiece, bytes - done));
      if (count == 0) fail_as_damaged("it is cut off");
      done += count;
    }
  };
  Tensor array = parse_npy(read, entry.size, strings);
  char past_end = 0;  // asking for it makes libzip compare the checksum
  if (read_some(&past_end, 1) != 0) fail_as_damaged("it is longer than the archive says");
  return array;
}

/// libzip does not say where an entry's bytes lie. NumPy writes the entries one after another, each behind a local
/// header (section 4.3.7 of PKWARE's APPNOTE), so this takes the next one off `rest`. Empty for any other layout.
std::string_view take_stored_bytes(std::string_view& rest, const zip_stat_t& entry) {
  constexpr size_t kLengthsAt = 26, kHeaderBytes = 30;
  if (rest.size() < kHeaderBytes || !rest.starts_with("PK\3\4")) return rest = {};
  std::uint16_t name_and_extra[2];
  std::memcpy(name_and_extra, rest.data() + kLengthsAt, sizeof name_and_extra);
  const size_t start = kHeaderBytes + name_and_extra[0] + name_and_extra[1];
  if (start > rest.size() || entry.comp_size > rest.size() - start) return rest = {};
  if (rest.substr(kHeaderBytes, name_and_extra[0]) != entry.name) return rest = {};
  const std::string_view stored = rest.substr(start, entry.comp_size);
  rest.remove_prefix(start + entry.comp_size);
  return entry.comp_method == ZIP_CM_STORE && entry.encryption_method == ZIP_EM_NONE ? stored : "";
}

void check_sum(std::string_view bytes, const zip_stat_t& entry) {
  uLong sum = 0;
  for (size_t done = 0; done < bytes.size(); done += kPiece, poll_interrupt()) {
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data() + done), std::min(kPiece, bytes.size() - done));
  }
  if (sum != entry.crc) fail_as_damaged("its checksum is wrong");
}

/// Changes when the file is written to, but not when it is renamed, removed or replaced by another.
std::array<std::int64_t, 3> version_of(const InputFile& file) {
  struct stat status {};
  fstat(file.descriptor(), &status);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

TensorMap parse_npz(std::string_view bytes, FunctionRef<bool(const std::string& name)> wanted,
                    const std::shared_ptr<void>& owner, const StringReaders& strings) {
  const Source source = memory_source(bytes);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  require(archive != nullptr && !bytes.empty(), "it is cut off or no .npz archive; write it with numpy.savez");
  std::map<std::string, std::pair<zip_stat_t, std::string_view>> entries;
  std::string_view rest = owner != nullptr ? bytes : "";
  std::uint64_t unpacked = 0;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) fail_as_damaged(zip_strerror(archive.get()));
    std::string_view stored = take_stored_bytes(rest, entry);
    std::string name = entry.name;
    if (!name.ends_with(kEnding) || name.starts_with("__MACOSX/")) continue;
    name.resize(name.size() - kEnding.size());
    if (!wanted(name)) continue;
    if (entry.size / kMaxDeflateRatio > bytes.size()) fail_as_damaged("it claims more than it can hold");
    if (stored.size() < kPiece) stored = {};
    if (stored.empty()) check_unpacked_size(unpacked += entry.size);
    entries[name] = {entry, stored};
  }
  TensorMap arrays;
  for (const auto& [name, found] : entries) {
    const auto& [entry, stored] = found;
    try {
      const StringReader reader = strings.contains(name) ? strings.at(name) : StringReader();
      Tensor& array = arrays[name] = stored.empty() || reader.needs_strings ? Tensor() : view_npy(stored, owner);
      if (array) check_sum(stored, entry);
      if (!array && !stored.empty()) check_unpacked_size(unpacked += entry.size);
      if (!array) array = read_entry(archive.get(), entry, reader);
    } catch (const Error& error) {
      fail("\"{}\": {}", name, error.what());
    }
  }
  return arrays;
}

MappedArrays map_npz(const std::filesystem::path& path, FunctionRef<bool(const std::string& name)> wanted,
                     const StringReaders& strings) {
  const auto file = std::make_shared<InputFile>(path);
  const auto version = version_of(*file);
  const auto mapping = std::make_shared<MappedFile>(path);
  MappedArrays result;
  try {
    result.arrays = parse_npz(mapping->bytes(), wanted, mapping, strings);
  } catch (const Error& error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
  if (mapping.use_count() == 1) return result;
  result.check_unchanged = [=] {
    require(version_of(*file) == version,
            "{} was written to while it was in use; leave it alone until the run has ended", path.native());
  };
  return result;
}

TensorMap read_npz(const std::filesystem::path& path, const StringReaders& strings) {
  return read_array_file(path, [&](std::string_view bytes) {
    return parse_npz(
        bytes, [](const std::string& /*name*/) { return true; }, nullptr, strings);
  });
}

}  // namespace burnish::data
