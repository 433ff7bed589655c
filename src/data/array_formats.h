// Readers of arrays from bytes. They throw Error with the cause alone; `read_array_file` adds the file's name.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "base/function_ref.h"
#include "burnish/tensor.h"

namespace burnish::data {

/// Deflate cannot pack tighter than this, so a header that claims more is lying.
constexpr std::uint64_t kMaxDeflateRatio = 1032;

/// Throws if arrays of so many bytes would take over half of the memory that this process may use.
void check_unpacked_size(std::uint64_t bytes);

/// Fills the target with the next bytes of a stream, or throws.
using ReadNext = FunctionRef<void(void* target, std::size_t bytes)>;

/// `length` is that of the whole stream.
Tensor parse_npy(ReadNext read, std::uint64_t length);
Tensor parse_npy(std::string_view bytes);
/// What comes before the elements in an .npy file.
std::string npy_header(const Tensor& array);

/// Unpacks only the arrays that are wanted.
TensorMap parse_npz(std::string_view bytes, FunctionRef<bool(const std::string& name)> wanted);

/// An IDX file of unsigned bytes, gzipped or not.
Tensor parse_idx(std::string_view bytes);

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
