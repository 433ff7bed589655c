#include "engine/compile.h"

#include "cpu/cpu_device.h"
#include "passes/passes.h"

namespace burnish::engine {

GraphPtr new_graph() { return std::make_shared<Graph>(cpu::fold); }

std::shared_ptr<const Program> compile(const Graph& graph, Runtime& runtime, std::span<const InPlace> in_place) {
  const Device& device = runtime.device();
  const auto [floats, threads] = device.caches();
  return std::make_shared<const Program>(*passes::fuse(graph, device.has_integer_kernels(), floats, threads), runtime,
                                         in_place);
}

}  // namespace burnish::engine
