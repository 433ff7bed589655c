#include "edit/storage.h"

#include <map>

#include "base/numbers.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/weights/roles.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

// An Identity node takes about as much room as a smaller tensor.
constexpr size_t kSmallestSharedTensor = 64;

std::optional<onnx::StoredTensor> stored_by(const onnx::Node& node, const Scope& scope) {
  if (!is(node, "Identity")) return constant_of(node);
  const onnx::StoredTensor* source = scope.stored(input_of(node, 0));
  if (source == nullptr || !is_float(source->data.dtype())) return std::nullopt;
  onnx::StoredTensor copy = *source;
  copy.name = node.outputs[0];
  return copy;
}

std::unordered_set<std::string> names_of(const std::vector<onnx::ValueInfo>& values) {
  std::unordered_set<std::string> names;
  for (const onnx::ValueInfo& value : values) names.insert(value.name);
  return names;
}

void sweep_removed_nodes(onnx::Graph& graph) {
  std::erase_if(graph.nodes, [](const onnx::Node& node) { return node.op_type.empty() && node.outputs.empty(); });
}

void prepend(onnx::Graph& graph, const std::vector<onnx::Node>& nodes) {
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
}

void declare(const onnx::StoredTensor& tensor, onnx::ValueInfo& info) {
  info.kind = onnx::ValueInfo::Kind::Tensor;
  info.type = tensor.type;
  info.shape.emplace();
  for (const int64_t size : tensor.shape) info.shape->push_back({size});
}

// Engines differ on an initializer that is an output, and before IR version 4 a subgraph can have none of its own.
void restore_constant_nodes(onnx::Graph& graph, bool all) {
  const auto inputs = names_of(graph.inputs);
  const auto outputs = names_of(graph.outputs);
  std::vector<onnx::Node> constants;
  std::erase_if(graph.initializers, [&](const onnx::StoredTensor& tensor) {
    if (tensor.sparse || inputs.contains(tensor.name) || !(all || outputs.contains(tensor.name))) return false;
    constants.push_back(make_constant_node(tensor));
    return true;
  });
  prepend(graph, constants);
}

// Before IR version 4, every initializer is an input too.
void list_initializers(onnx::Graph& graph) {
  const auto inputs = names_of(graph.inputs);
  for (const onnx::StoredTensor& tensor : graph.initializers) {
    if (!inputs.contains(tensor.name)) declare(tensor, graph.inputs.emplace_back(onnx::ValueInfo{tensor.name}));
  }
}

void update_declarations(const Scope& scope) {
  onnx::Graph& graph = scope.graph();
  for (onnx::ValueInfo& input : graph.inputs) {
    if (const onnx::StoredTensor* tensor = scope.stored(input.name)) declare(*tensor, input);
  }
  // A stored tensor states its own type and shape.
  std::erase_if(graph.value_info, [&](const onnx::ValueInfo& info) { return scope.producer(info.name) == nullptr; });
}

}  // namespace

std::unordered_set<std::string> lift_constants(onnx::Model& model) {
  std::unordered_set<std::string> from_constants;
  for_each_scope(model, [&](Scope& scope) {
    for (onnx::Node& node : scope.graph().nodes) {
      std::optional<onnx::StoredTensor> tensor = stored_by(node, scope);
      if (!tensor || tensor->sparse) continue;
      if (is(node, "Constant") || from_constants.contains(input_of(node, 0))) from_constants.insert(tensor->name);
      scope.remove(node);
      scope.add_initializer(std::move(*tensor));
    }
  });
  onnx::for_each_graph(model.graph, &sweep_removed_nodes);
  return from_constants;
}

void finalize(onnx::Model& model) {
  const bool is_old = model.ir_version < 4;
  onnx::for_each_graph(model.graph, [&](onnx::Graph& graph) {
    sweep_removed_nodes(graph);
    restore_constant_nodes(graph, is_old && &graph != &model.graph);
  });
  if (is_old) list_initializers(model.graph);
  for_each_scope(model, &update_declarations);
}

void share_equal_initializers(onnx::Model& model) {
  onnx::for_each_graph(model.graph, [](onnx::Graph& graph) {
    const auto inputs = names_of(graph.inputs);
    std::map<std::tuple<const void*, onnx::ElementType, Shape, std::optional<Role>>, std::string> first_names;
    std::vector<onnx::Node> identities;
    std::erase_if(graph.initializers, [&](const onnx::StoredTensor& tensor) {
      if (!onnx::to_dtype(tensor.type) || tensor.data.bytes() < kSmallestSharedTensor) return false;
      const auto [first, is_first] =
          first_names.try_emplace({tensor.data.data(), tensor.type, tensor.shape, marked_role(tensor)}, tensor.name);
      if (is_first || inputs.contains(tensor.name)) return false;
      identities.push_back({.op_type = "Identity", .inputs = {first->second}, .outputs = {tensor.name}});
      return true;
    });
    prepend(graph, identities);
  });
}

}  // namespace burnish::edit
