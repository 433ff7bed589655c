#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "burnish/error.h"
#include "burnish/tensor.h"

namespace burnish::testing {

/// Uniform in [low, high), and the same for the same seed.
Tensor random_tensor(const Shape& shape, unsigned seed, double low = -1, double high = 1, DType dtype = DType::Float32);

std::vector<double> to_doubles(const Tensor& tensor);

/// Equal shapes, and no difference above `tolerance` times the largest finite expected magnitude.
::testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance);

/// For EXPECT_THAT on a lambda.
template <typename Exception = Error>
auto FailsWith(const std::string& part_of_message) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(part_of_message));
}

}  // namespace burnish::testing
