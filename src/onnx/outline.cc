#include "onnx/outline.h"

#include "base/deferred.h"
#include "base/error.h"
#include "base/memory.h"
#include "onnx/walk.h"

namespace burnish::onnx {
namespace {

template <typename Nodes, typename Visit>
void for_each_tensor_in(Nodes& nodes, const Visit& visit) {
  for (auto& node : nodes) {
    for (auto& attribute : node.attributes) {
      for (auto& tensor : attribute.tensors) visit(tensor.data);
    }
    for_each_subgraph(node, [&](auto& graph) {
      for (auto& tensor : graph.initializers) visit(tensor.data);
      for_each_tensor_in(graph.nodes, visit);
    });
  }
}

template <typename ModelType, typename Visit>
void for_each_tensor(ModelType& model, const Visit& visit) {
  for (auto& tensor : model.graph.initializers) visit(tensor.data);
  for_each_tensor_in(model.graph.nodes, visit);
  for (auto& function : model.functions) for_each_tensor_in(function.nodes, visit);
}

}  // namespace

uint64_t deferred_bytes(const Model& outline) {
  uint64_t bytes = 0;
  for_each_tensor(outline, [&](const Tensor& tensor) { bytes += is_deferred(tensor) ? tensor.bytes() : 0; });
  return bytes;
}

Model with_elements(Model outline) {
  check_weights_fit(deferred_bytes(outline));
  for_each_tensor(outline, [](Tensor& tensor) {
    if (is_deferred(tensor)) tensor = read_whole(tensor);
  });
  return outline;
}

void check_weights_fit(uint64_t bytes) {
  if (bytes <= memory_limit()) return;
  fail("the weights need more than the {} MB that this process may use; use a larger machine", memory_limit() >> 20);
}

}  // namespace burnish::onnx
