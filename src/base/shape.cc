#include "base/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace burnish {

int64_t element_count(const Shape& shape) {
  require(shape.size() <= kMaxRank, "a tensor has {} axes; the limit is {}", shape.size(), kMaxRank);
  // Empty axes count as one here, so that the strides of an empty tensor cannot overflow either.
  int64_t extent = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (__builtin_mul_overflow(extent, std::max<int64_t>(size, 1), &extent) || extent > kMaxElements) {
      fail("the shape {} is past the limit of 2^40 elements", to_string(shape));
    }
  }
  return empty ? 0 : extent;
}

int64_t element_count(const Shape& shape, size_t first, size_t last) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
  return count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor with {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes axis_range(int64_t first, int64_t last) {
  Axes axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape permuted(const Shape& values, const Axes& order) {
  Shape result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[i] = values[order[i]];
  return result;
}

Axes inverse_permutation(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text += (i > 0 ? ", " : "") + std::to_string(shape[i]);
  return text + "]";
}

}  // namespace burnish
