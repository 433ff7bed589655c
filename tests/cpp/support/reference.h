// The primitives' definitions as plain loops, which share no code with any kernel.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace burnish::testing {

/// Runs a graph, fused or not, with every float held as float64: float inputs may be of any float type, and float
/// outputs are float64. Only a Cast to float16 and a BitCast round.
std::vector<Tensor> reference_run(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace burnish::testing
