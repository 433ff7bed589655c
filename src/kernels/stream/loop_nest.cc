#include "kernels/stream/loop_nest.h"

#include <algorithm>

namespace burnish::kernels {

LoopNest::LoopNest(const Shape& shape, std::span<const Shape* const> strides)
    : width_(static_cast<int>(strides.size()) + 1) {
  table_.reserve((shape.size() + 2) * width_);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = !table_.empty();
    for (int k = 0; merges && k + 1 < width_; ++k) merges = stride(rank() - 1, k) == (*strides[k])[axis] * shape[axis];
    if (!merges) table_.resize(table_.size() + width_, 1);
    int64_t* row = &table_[table_.size() - width_];
    row[0] *= shape[axis];
    for (int k = 0; k + 1 < width_; ++k) row[k + 1] = (*strides[k])[axis];
  }
  if (table_.empty()) table_.resize(width_, 1);
}

int64_t LoopNest::count(int first, int last) const {
  int64_t product = 1;
  for (int axis = first; axis < last; ++axis) product *= size(axis);
  return product;
}

void LoopNest::locate(int64_t index, int axes, int64_t* offsets) const {
  std::fill_n(offsets, width_ - 1, 0);
  for (int axis = axes - 1; index > 0; --axis) {
    const int64_t position = axis == 0 ? index : index % size(axis);
    index = axis == 0 ? 0 : index / size(axis);
    for (int k = 0; k + 1 < width_; ++k) offsets[k] += position * stride(axis, k);
  }
}

void LoopNest::move_beside_innermost(int axis) {
  if (axis < 0) {
    table_.insert(table_.end() - width_, width_, 1);
    return;
  }
  const auto first = table_.begin() + int64_t{axis} * width_;
  std::rotate(first, first + width_, table_.end() - width_);
}

}  // namespace burnish::kernels
