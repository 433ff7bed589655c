#include "support/tensors.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/shape.h"

namespace burnish::testing {

Tensor random_tensor(const Shape& shape, unsigned seed, double low, double high, DType dtype) {
  Tensor tensor(DType::Float64, shape);
  std::mt19937 random(seed);
  for (double& value : tensor.values<double>()) value = low + (high - low) * 0x1p-32 * static_cast<double>(random());
  return tensor.as(dtype);
}

std::vector<double> to_doubles(const Tensor& tensor) {
  const Tensor doubles = tensor.as(DType::Float64);
  return {doubles.values<double>().begin(), doubles.values<double>().end()};
}

::testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.shape() != want.shape()) {
    return ::testing::AssertionFailure() << "shape " << to_string(got.shape()) << ", not " << to_string(want.shape());
  }
  const std::vector<double> actual = to_doubles(got);
  const std::vector<double> expected = to_doubles(want);
  double scale = 1e-30;
  for (const double value : expected) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (std::abs(actual[i] - expected[i]) <= tolerance * scale) continue;
    return ::testing::AssertionFailure() << "element " << i << " of " << to_string(want.shape()) << " is " << actual[i]
                                         << ", not " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

}  // namespace burnish::testing
