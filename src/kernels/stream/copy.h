// Moves elements of any type between strided layouts.
#pragma once

#include "base/thread_pool.h"
#include "kernels/stream/loop_nest.h"

namespace burnish::kernels {

/// A copy over two axes. Strides count elements.
struct Plane {
  int64_t rows;
  int64_t columns;
  int64_t source_row;
  int64_t source_column;
  int64_t target_row;
  int64_t target_column;
};

/// On the calling thread, for a plane that fits the cache. Elements are of 1, 2, 4 or 8 bytes.
void copy_plane(size_t element_size, const void* source, void* target, const Plane& plane);

inline void fill_elements(size_t element_size, const void* value, void* target, int64_t count) {
  copy_plane(element_size, value, target, {1, count, 0, 0, 0, 1});
}

class StridedCopy {
 public:
  StridedCopy(size_t element_size, const Shape& shape, const Shape& source_strides, const Shape& target_strides);

  bool transposes() const { return transposes_; }
  void run(const void* source, void* target, ThreadPool& pool) const;

 private:
  size_t element_size_;
  LoopNest loops_;
  bool transposes_ = false;
  /// The last two axes are cut into tiles of this size.
  int64_t tile_rows_;
  int64_t tile_columns_;
};

}  // namespace burnish::kernels
