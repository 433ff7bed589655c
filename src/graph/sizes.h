// Tensors that follow from sizes alone. Shape arithmetic on them folds as it does on constants, and leaves no nodes.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace burnish {

/// Shape arithmetic works on tensors of at most this many elements.
constexpr int64_t kMostSizes = 64;

/// A tensor with these elements: a Constant if they are all fixed.
Value sizes_tensor(Graph& graph, DType dtype, const Shape& shape, Dims elements);
/// What `make` gives for the numbers that the arguments come to, which must have this type: a Constant if they are all
/// fixed. `key` must tell `make` from any other function, and from itself with other captures.
Value size_table(Graph& graph, Type type, Dims arguments, uint64_t key, SizeTableAttrs::Function make);
/// The elements of a SizeTable whose Dims are all fixed.
Tensor contents_of(const SizeTableAttrs& table);

/// The elements of a small constant of integers, or of a tensor that `sizes_tensor` made.
std::optional<Dims> known_sizes(Value value);
/// Whether the node is shape arithmetic: it moves or combines a few integers.
bool is_shape_arithmetic(const Node& node);
/// The result of such a node, given the elements of its operands. Nothing in the rare cases that are left to a kernel.
std::optional<Dims> fold_sizes(const Node& node, const std::vector<Dims>& operands);

}  // namespace burnish
