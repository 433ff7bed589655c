#include "edit/magnitude.h"

#include <algorithm>

#include "base/numbers.h"

namespace burnish::edit {
namespace {

// Without their signs, floats are ordered as their bits are, and NaN comes last.
template <typename Float, typename Bits>
double largest_of(const Tensor& tensor) {
  Bits largest = 0;
  for (const Float value : tensor.values<Float>()) {
    largest = std::max<Bits>(largest, std::bit_cast<Bits>(value) & std::numeric_limits<Bits>::max() / 2);
  }
  const auto magnitude = convert<double>(std::bit_cast<Float>(largest));
  return std::isnan(magnitude) ? INFINITY : magnitude;
}

}  // namespace

double largest_magnitude(const Tensor& tensor) {
  if (tensor.dtype() == DType::Float16) return largest_of<Float16, uint16_t>(tensor);
  if (tensor.dtype() == DType::Float64) return largest_of<double, uint64_t>(tensor);
  return largest_of<float, uint32_t>(tensor);
}

}  // namespace burnish::edit
