// Rewrites of whole graphs. Each returns a new graph with the same inputs and outputs, in the same order.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace burnish::passes {

/// Before differentiation: recognizes spelled-out activations, norms and attention, moves transposes until they cancel,
/// and folds constant scales into constant weights.
GraphPtr simplify(const Graph& graph);

/// Runs a graph on `count` samples at once. Each input i with batched[i] gets `count` times the size on axis 0 (a
/// scalar becomes a vector), and so does each output that depends on one. Samples never mix, except in BatchNorm's
/// statistics, which cover the whole batch and keep their shape. Takes a graph that is not fused yet.
GraphPtr vectorize(const Graph& graph, const std::vector<bool>& batched, int64_t count);

/// After differentiation: forms epilogues and pointwise chains, and computes cheap activations again instead of
/// keeping them for the backward pass. What is quantized becomes integer operations, or without `integer_kernels`
/// ordinary arithmetic. The last two are as in `Device::caches`.
GraphPtr fuse(const Graph& graph, bool integer_kernels = false, int64_t cached_floats = 0, int threads = 1);

/// Prints the text if BURNISH_DUMP_GRAPHS is set.
void dump(const std::string& title, FunctionRef<std::string()> text);

}  // namespace burnish::passes
