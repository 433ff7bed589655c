// Arrays in NumPy's and in IDX files. The readers from bytes throw Error with the cause alone; `read_array_file` adds
// the file's name.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "base/function_ref.h"
#include "burnish/tensor.h"
#include "data/formats/spool.h"

namespace burnish::data {

/// Deflate cannot pack tighter than this, so a header that claims more is lying.
constexpr std::uint64_t kMaxDeflateRatio = 1032;

/// Throws if arrays of so many bytes would take over half of the memory that this process may use.
void check_unpacked_size(std::uint64_t bytes);

/// Fills the target with the next bytes of a stream, or throws.
using ReadNext = FunctionRef<void(void* target, std::size_t bytes)>;

/// What to make of an array of strings. Without `encode`, such an array is refused.
struct StringReader {
  /// Gets the elements as UTF-8, and returns a vector with a number for each.
  std::function<Tensor(const std::vector<std::string>& strings)> encode;
  /// Whether an array of numbers is refused.
  bool needs_strings = false;
};

/// By the name of an array.
using StringReaders = std::map<std::string, StringReader>;

/// `length` is that of the whole stream.
Tensor parse_npy(ReadNext read, std::uint64_t length, const StringReader& strings = {});
Tensor parse_npy(std::string_view bytes, const StringReader& strings = {});
/// The array in place, without a copy and at any alignment. Absent if its elements are not as a Tensor holds them.
Tensor view_npy(std::string_view bytes, const std::shared_ptr<void>& owner);
/// What comes before the elements in an .npy file. See SpooledArray::characters.
std::string npy_header(DType dtype, const Shape& shape, size_t characters = 0);

/// Unpacks only the arrays that are wanted. With an owner of the bytes, large ones that are not compressed stay in
/// place.
TensorMap parse_npz(std::string_view bytes, FunctionRef<bool(const std::string& name)> wanted,
                    const std::shared_ptr<void>& owner = nullptr, const StringReaders& strings = {});

struct MappedArrays {
  /// Large ones may lie in the mapped file, at any alignment.
  TensorMap arrays;
  /// Set if any does. Throws Error once the file has been written to, since reading it could then end the process.
  std::function<void()> check_unchanged;
};

MappedArrays map_npz(const std::filesystem::path& path, FunctionRef<bool(const std::string& name)> wanted,
                     const StringReaders& strings = {});

/// An IDX file of unsigned bytes, gzipped or not.
Tensor parse_idx(std::string_view bytes);

/// Reads NumPy's formats, compressed or not, in either byte order and either axis order. Pickled arrays are refused.
Tensor read_npy(const std::filesystem::path& path, const StringReader& strings = {});
TensorMap read_npz(const std::filesystem::path& path, const StringReaders& strings = {});

/// Replaces the file atomically.
void write_npz(const std::filesystem::path& path, const std::map<std::string, const SpooledArray*>& arrays);
/// Where to spool what will be written to `path`: on the disk that the user chose for it, if it is a file.
std::filesystem::path spool_folder_for(const std::filesystem::path& path);

template <typename Parse>
auto read_array_file(const std::filesystem::path& path, const Parse& parse) {
  const MappedFile file(path);
  try {
    return parse(file.bytes());
  } catch (const Error& error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
}

}  // namespace burnish::data
