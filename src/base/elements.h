#pragma once

#include <vector>

#include "base/deferred.h"
#include "burnish/tensor.h"

namespace burnish {

/// A copy in row-major order, converted to T. Empty for an absent tensor.
template <typename T>
std::vector<T> elements_of(const Tensor& tensor) {
  if (!tensor) return {};
  const Tensor converted = read_whole(tensor).as(dtype_of<T>());
  const std::span<const T> values = converted.values<T>();
  return {values.begin(), values.end()};
}

}  // namespace burnish
