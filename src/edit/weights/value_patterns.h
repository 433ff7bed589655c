// What the values of a float tensor say about it. Training and random initialization give none of these patterns, but
// for one value throughout. The tensor may be deferred, and is then read only as far as the answer needs.
#pragma once

#include <optional>

#include "burnish/tensor.h"

namespace burnish::edit {

/// Whether at most one axis is longer than 1.
bool is_vector(const Shape& shape);

/// In row-major order.
double element_at(const Tensor& tensor, int64_t index);

/// The one value that all elements have, if they do.
std::optional<double> uniform_value(const Tensor& tensor);

/// Whether all entries of the first axis are the same.
bool has_equal_rows(const Tensor& tensor);

/// Whether it holds only zeros and numbers so low that a softmax makes nothing of them.
bool is_mask(const Tensor& tensor);

/// Whether it holds both, and nothing else.
bool holds_zeros_and_ones(const Tensor& tensor);

/// Whether an element is not finite, or far larger than weights get.
bool has_huge_value(const Tensor& tensor);

/// Whether all are multiples of a half, as cells, their centres, strides and anchors are.
bool counts_in_halves(const Tensor& tensor);

/// Whether it has no more distinct values than a square grid of its size has coordinates.
bool has_few_values(const Tensor& tensor);

/// Whether it rises or falls throughout.
bool is_monotonic(const Tensor& tensor);

/// Whether along some axis it is mostly an arithmetic or geometric progression, or a sinusoid.
bool is_regular(const Tensor& tensor);

/// Whether it holds sines and cosines of positions.
bool is_sinusoid_table(const Tensor& tensor);

/// Whether a person could have written the number in a formula: a short decimal, its reciprocal or a root of those.
bool is_literal(double number);
bool holds_literals(const Tensor& tensor);

}  // namespace burnish::edit
