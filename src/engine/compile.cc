#include "engine/compile.h"

#include "cpu/cpu_device.h"
#include "passes/passes.h"

namespace burnish::engine {

GraphPtr new_graph() { return std::make_shared<Graph>(cpu::fold); }

GraphPtr fuse_for(const Graph& graph, const Device& device) {
  const auto [floats, threads] = device.caches();
  return passes::fuse(graph, device.has_integer_kernels(), floats, threads);
}

std::shared_ptr<const Program> compile(const Graph& graph, Runtime& runtime, std::span<const InPlace> in_place) {
  return std::make_shared<const Program>(*fuse_for(graph, runtime.device()), runtime, in_place);
}

}  // namespace burnish::engine
