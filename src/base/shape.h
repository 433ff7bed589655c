#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "burnish/tensor.h"

namespace burnish {

using std::int64_t;
using std::size_t;
using std::uint64_t;

using Axes = std::vector<int64_t>;

constexpr size_t kMaxRank = 32;
constexpr int64_t kMaxElements = int64_t{1} << 40;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// Throws on a negative size, and past kMaxRank or kMaxElements.
int64_t element_count(const Shape& shape);
/// The product of the sizes of axes [first, last).
int64_t element_count(const Shape& shape, size_t first, size_t last);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
/// Counts a negative axis from the end; throws if it is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);
/// first, first + 1, ..., last - 1.
Axes axis_range(int64_t first, int64_t last);
/// result[i] = values[order[i]].
Shape permuted(const Shape& values, const Axes& order);
Axes inverse_permutation(const Axes& order);
/// "[1, 3, 224, 224]"
std::string to_string(const Shape& shape);

}  // namespace burnish
