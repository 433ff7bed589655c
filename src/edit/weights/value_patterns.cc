#include "edit/weights/value_patterns.h"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <set>

#include "base/deferred.h"
#include "base/function_ref.h"
#include "base/numbers.h"
#include "base/shape.h"

namespace burnish::edit {
namespace {

/// The tests that cannot end early look at no more elements than this.
constexpr int64_t kSampledElements = 1 << 16;

/// Of a deferred tensor with more elements than this, only the first `kSampledElements` are read.
constexpr int64_t kLargestTensorRead = 1 << 20;

/// Whether `test` holds for each of the first `count` elements. It stops at the first for which it does not.
bool holds_throughout(const Tensor& tensor, FunctionRef<bool(double)> test, int64_t count = kMaxElements) {
  if (is_deferred(tensor) && tensor.size() > kLargestTensorRead) count = std::min(count, kSampledElements);
  count = std::min(count, tensor.size());
  // Most tests fail within a few elements.
  for (int64_t first = 0, step = 16; first < count; first += step, step = std::min(8 * step, kSampledElements)) {
    const Tensor part = read_part(tensor, first, std::min(step, count - first)).as(DType::Float64);
    if (!std::ranges::all_of(part.values<double>(), test)) return false;
  }
  return true;
}

/// The places to look at: all, or an even spread that favours no column.
std::vector<int64_t> sampled_places(int64_t size) {
  std::vector<int64_t> places(std::min(size, kSampledElements));
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const double share = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
    places[i] = size <= kSampledElements ? i : static_cast<int64_t>(share * static_cast<double>(size));
  }
  return places;
}

double mean_deviation(const Tensor& tensor, const std::vector<int64_t>& places) {
  const auto count = static_cast<double>(places.size());
  double mean = 0;
  for (const int64_t place : places) mean += element_at(tensor, place) / count;
  double deviation = 0;
  for (const int64_t place : places) deviation += std::abs(element_at(tensor, place) - mean) / count;
  return deviation;
}

bool is_short_decimal(double number) {
  const double digits = number * std::pow(10, 4 - std::floor(std::log10(number)));  // five before the point
  return std::abs(digits - std::round(digits)) <= 0x1p-23 * digits;
}

bool is_small_whole_number(double number) {
  return number >= 1 && number < 0x1p16 && std::abs(number - std::round(number)) <= 1e-6 * number;
}

}  // namespace

bool is_vector(const Shape& shape) {
  return std::ranges::count_if(shape, [](int64_t size) { return size > 1; }) <= 1;
}

double element_at(const Tensor& tensor, int64_t index) {
  if (is_deferred(tensor)) return element_at(read_part(tensor, index, 1), 0);
  if (tensor.dtype() == DType::Float16) return to_float(tensor.values<Float16>()[index]);
  return tensor.dtype() == DType::Float64 ? tensor.values<double>()[index] : tensor.values<float>()[index];
}

std::optional<double> uniform_value(const Tensor& tensor) {
  const double first = element_at(tensor, 0);
  return holds_throughout(tensor, [&](double value) { return value == first; }) ? std::optional(first) : std::nullopt;
}

bool has_equal_rows(const Tensor& tensor) {
  if (is_deferred(tensor)) return has_equal_rows(read_whole(tensor));
  const size_t row = tensor.bytes() / tensor.shape().at(0);
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  return std::memcmp(bytes, bytes + row, tensor.bytes() - row) == 0;
}

bool is_mask(const Tensor& tensor) {
  constexpr double kHighestMasked = -30;
  constexpr double kHighestAlone = -1e9;
  bool has_zero = false;
  double lowest = 0;
  const bool fits = holds_throughout(tensor, [&](double value) {
    has_zero |= value == 0;
    lowest = std::min(lowest, value);
    return value == 0 || value <= kHighestMasked;
  });
  return fits && lowest <= (has_zero ? kHighestMasked : kHighestAlone);
}

bool holds_zeros_and_ones(const Tensor& tensor) {
  return holds_throughout(tensor, [](double value) { return value == 0 || value == 1; }) && !uniform_value(tensor);
}

bool has_huge_value(const Tensor& tensor) {
  constexpr double kHuge = 1e4;
  return !holds_throughout(tensor, [](double value) { return std::abs(value) < kHuge; });
}

bool counts_in_halves(const Tensor& tensor) {
  return holds_throughout(tensor, [](double value) { return 2 * value == std::round(2 * value); });
}

bool has_few_values(const Tensor& tensor) {
  // Weights that were once rounded to 8 or 16 bits have more distinct values than this.
  constexpr int64_t kMaxValues = 200;
  const int64_t most = std::min({kMaxValues, tensor.size() / 2, static_cast<int64_t>(2 * std::sqrt(tensor.size()))});
  std::set<double> seen;
  return holds_throughout(tensor, [&](double value) {
    return !std::isnan(value) && (!seen.insert(value).second || std::ssize(seen) <= most);
  });
}

bool is_monotonic(const Tensor& tensor) {
  const auto moves_towards = [&](double sign) {
    double last = -INFINITY;
    return holds_throughout(tensor, [&](double value) { return std::exchange(last, sign * value) < sign * value; });
  };
  return moves_towards(1) || moves_towards(-1);
}

// In all three kinds of sequence, x[i]² − x[i − 1]·x[i + 1] is the same for every i.
bool is_regular(const Tensor& tensor) {
  if (is_deferred(tensor)) return is_regular(read_whole(tensor));
  constexpr int64_t kMinForLooseFit = 16;
  constexpr double kFittingShare = 0.6;
  const std::vector<int64_t> places = sampled_places(tensor.size());
  const double deviation = mean_deviation(tensor, places);
  const Shape strides = dense_strides(tensor.shape());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t length = tensor.shape()[axis];
    if (length < 4) continue;
    // Far angles and float16 need room for rounding, in which a few random numbers could fall too.
    const double tolerance = deviation * (tensor.size() / length * (length - 3) >= kMinForLooseFit ? 4e-3 : 1e-5);
    double windows = 0;
    double fitting = 0;
    for (const int64_t place : places) {
      if (place / strides[axis] % length >= length - 3) continue;
      const auto at = [&](int64_t i) { return element_at(tensor, place + i * strides[axis]); };
      const double a = at(0);
      const double b = at(1);
      const double c = at(2);
      const double d = at(3);
      if (b == c && (a == b || c == d)) continue;  // weights that have barely moved have such runs too
      const double largest = std::max({std::abs(a), std::abs(b), std::abs(c), std::abs(d)});
      ++windows;
      // The second bound keeps a few large weights from making all the small ones look smooth.
      if (std::abs((b * b - a * c) - (c * c - b * d)) <= std::min(tolerance, 4e-3 * largest) * largest) ++fitting;
    }
    if (windows > 0 && fitting >= kFittingShare * windows) return true;
  }
  return false;
}

bool is_sinusoid_table(const Tensor& tensor) {
  constexpr double kRounding = 1e-3;
  double largest = 0;
  const auto is_in_range = [&](double value) { return (largest = std::max(largest, std::abs(value))) <= 1; };
  if (!holds_throughout(tensor, is_in_range, kSampledElements) || largest < 1 - kRounding) return false;
  if (is_vector(tensor.shape()) || is_monotonic(tensor) || uniform_value(tensor)) return false;
  // The squares of a sine and its cosine add up to 1. Rows for padding or for a class token are left at zero.
  const int64_t width = tensor.shape().back();
  double squares = 0;
  int64_t seen = 0;
  const auto has_pairs = [&](double value) {
    squares += value * value;
    if (++seen % width != 0) return true;
    const double mean = std::exchange(squares, 0) / static_cast<double>(width);
    return mean == 0 || std::abs(mean - 0.5) <= kRounding;
  };
  return (!counts_in_halves(tensor) && holds_throughout(tensor, has_pairs)) || is_regular(tensor);
}

bool is_literal(double number) {
  const double size = std::abs(number);
  if (size == 0 || !std::isfinite(size) || is_short_decimal(size)) return true;
  const double square = size * size;
  // Such as 1/6, attention's scale and its root, and Gelu's root of 2/π.
  return std::ranges::any_of(std::array{1 / size, square, 1 / square, 1 / (square * square), square * std::numbers::pi},
                             is_small_whole_number);
}

bool holds_literals(const Tensor& tensor) {
  return holds_throughout(tensor, [](double value) { return is_literal(value); });
}

}  // namespace burnish::edit
