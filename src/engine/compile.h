#pragma once

#include <memory>
#include <span>

#include "burnish/compute.h"
#include "graph/graph.h"
#include "runtime/program.h"

namespace burnish::engine {

/// Throws Error if there is no such device.
std::shared_ptr<Runtime> open_runtime(const ComputeOptions& options);

/// An empty graph that folds its small constants on the CPU.
GraphPtr new_graph();

/// Fuses a simplified, and perhaps differentiated, graph.
GraphPtr fuse_for(const Graph& graph, const Device& device);

/// Fuses such a graph and makes it a Program.
std::shared_ptr<const Program> compile(const Graph& graph, Runtime& runtime, std::span<const InPlace> in_place = {});

}  // namespace burnish::engine
