#pragma once

#include "burnish/tensor.h"

namespace burnish::edit {

constexpr double kLargestFloat16 = 65504;
/// Below it, float16 has fewer than its eleven significant bits.
constexpr double kSmallestNormalFloat16 = 0x1p-14;

/// The largest absolute value of a float tensor. NaN counts as infinite.
double largest_magnitude(const Tensor& tensor);

}  // namespace burnish::edit
