// Tensors whose elements stay in a file until they are needed, so that a weight and its packed form need not both be in
// memory. Such a tensor has its type and shape, and a `data()` that tells it from all others but must not be read. Only
// a model's outline holds any (onnx/outline.h).
#pragma once

#include <cstdint>
#include <memory>

#include "burnish/tensor.h"

namespace burnish {

/// Smaller tensors are always in memory, so whatever reads shapes, scalars and the like need not know of this.
constexpr std::size_t kSmallestDeferredBytes = std::size_t{64} << 10;

/// Where the bytes of a deferred tensor are. Several threads may read at once.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  /// Gives the bytes that the tensor has always had, or throws.
  virtual void read(std::uint64_t offset, void* target, std::size_t bytes) const = 0;
  /// Whether `read` would succeed now.
  virtual bool is_intact() const { return true; }
};

/// `copy`, if there is one, holds the elements until `let_go`.
Tensor deferred_tensor(DType dtype, Shape shape, std::unique_ptr<const ByteSource> source,
                       std::shared_ptr<void> copy = nullptr);
bool is_deferred(const Tensor& tensor);
/// Whether it is deferred, and was made without a copy.
bool starts_unread(const Tensor& tensor);

/// These take any tensor. All who hold the whole of one at the same time share its memory.
Tensor read_whole(const Tensor& tensor);
/// `count` elements in row-major order, as a vector.
Tensor read_part(const Tensor& tensor, std::int64_t first, std::int64_t count);

/// Drops a deferred tensor's copy, unless its source could no longer replace that.
void let_go(const Tensor& tensor);

/// For a thread that reads many tensors and is done with each before the next. While this lives, the last one stays in
/// memory, and the next one of the same size takes its place, which spares the kernel clearing new pages.
class ReadingInTurn {
 public:
  ReadingInTurn();
  ~ReadingInTurn();
  ReadingInTurn(const ReadingInTurn&) = delete;
  ReadingInTurn& operator=(const ReadingInTurn&) = delete;

 private:
  friend Tensor read_whole(const Tensor& tensor);
  std::shared_ptr<void> take_memory(std::size_t bytes);

  ReadingInTurn* outer_;
  std::shared_ptr<void> last_;
  std::shared_ptr<void> spare_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace burnish
