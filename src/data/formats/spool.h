// Results that grow with the number of inputs, kept out of memory until they can be written.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "burnish/tensor.h"

namespace burnish::data {

/// Bytes that move to a nameless file once they pass a megabyte.
class Spool {
 public:
  /// The file lies in `folder`, or with "" in the system's temporary one.
  explicit Spool(std::filesystem::path folder) : folder_(std::move(folder)) {}
  ~Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  std::uint64_t size() const { return size_; }
  /// `offset` may be the size, but no more.
  void write(std::uint64_t offset, std::string_view bytes);
  /// Returns how many bytes there were.
  size_t read(std::uint64_t offset, void* target, size_t bytes) const;

 private:
  void move_to_file();
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path folder_;
  std::string memory_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

/// Tensors joined along their first axis, as by `join_rows`.
struct SpooledArray {
  explicit SpooledArray(const std::filesystem::path& folder) : elements(folder) {}

  /// Calls `visit` with the elements in order, in pieces of one axis.
  void for_each_piece(FunctionRef<void(const Tensor&)> visit) const;

  DType dtype = DType::Float32;
  Shape shape;
  /// Unless it is 0, the elements are strings as NumPy stores them: this many of UTF-32 each, filled up with zeros.
  size_t characters = 0;
  Spool elements;
};

}  // namespace burnish::data
