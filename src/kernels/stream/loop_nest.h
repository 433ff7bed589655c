#pragma once

#include <span>
#include <vector>

#include "base/shape.h"

namespace burnish::kernels {

/// The fewest nested loops that visit every element of a shape, in order, in several strided operands at once: axes of
/// size 1 are dropped, and neighbours that are contiguous in every operand are merged. One axis always remains.
class LoopNest {
 public:
  LoopNest(const Shape& shape, std::span<const Shape* const> strides);

  int rank() const { return static_cast<int>(table_.size()) / width_; }
  int64_t size(int axis) const { return table_[static_cast<size_t>(axis) * width_]; }
  int64_t stride(int axis, int operand) const { return table_[static_cast<size_t>(axis) * width_ + 1 + operand]; }
  /// The product of the sizes of axes [first, last).
  int64_t count(int first, int last) const;

  /// Sets each operand's offset for the `index`-th combination of the first `axes` axes.
  void locate(int64_t index, int axes, int64_t* offsets) const;
  /// Makes `axis` the one just outside the innermost, adding an axis of size 1 if it is -1.
  void move_beside_innermost(int axis);

 private:
  int width_;
  /// For each axis, its size and then each operand's stride.
  std::vector<int64_t> table_;
};

}  // namespace burnish::kernels
