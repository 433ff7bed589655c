#include <algorithm>
#include <utility>

#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/scope.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

using Names = std::unordered_set<std::string>;
using Renaming = std::unordered_map<std::string, std::string>;

bool is_copy(const onnx::Node& node, const Scope& scope) {
  if (input_of(node, 0).empty()) return false;
  if (!is(node, "Dropout")) return is(node, "Identity");
  if (node.outputs.size() > 1 && scope.reads(node.outputs[1]) > 0) return false;
  const std::string& training_mode = input_of(node, 2);
  if (training_mode.empty()) return true;
  const onnx::StoredTensor* mode = scope.stored(training_mode);
  return mode != nullptr && mode->data.size() == 1 && !mode->data.as(DType::Bool).values<bool>()[0];
}

Names names_defined_in_subgraphs(const onnx::Graph& outer) {
  Names names;
  onnx::for_each_graph(outer, [&](const onnx::Graph& graph) {
    if (&graph != &outer) for_each_definition(graph, [&](const std::string& name) { names.insert(name); });
  });
  return names;
}

const std::string& renamed(const Renaming& renaming, const std::string& name) {
  const std::string* last = &name;
  for (auto next = renaming.find(name); next != renaming.end(); next = renaming.find(*last)) last = &next->second;
  return *last;
}

// Turns copies into Identity nodes, empties those that can go, and returns the names that must follow.
Renaming merge_copies(const Scope& scope) {
  onnx::Graph& graph = scope.graph();
  const Names inner_names = names_defined_in_subgraphs(graph);
  Names outputs;
  for (const onnx::ValueInfo& output : graph.outputs) outputs.insert(output.name);
  Renaming renaming;
  for (onnx::Node& node : graph.nodes) {
    if (!is_copy(node, scope)) continue;
    node = {.op_type = "Identity", .name = node.name, .inputs = {node.inputs[0]}, .outputs = {node.outputs[0]}};
    const std::string source = renamed(renaming, node.inputs[0]);
    const std::string copy = renamed(renaming, node.outputs[0]);
    if (source == copy || inner_names.contains(source) || inner_names.contains(copy)) continue;
    if (!outputs.contains(copy)) {
      renaming[copy] = source;
    } else if (scope.producer(source) != nullptr && !outputs.contains(source)) {
      renaming[source] = copy;
    } else {
      continue;
    }
    node = {};
  }
  return renaming;
}

void bypass_copies_in(const Scope& scope) {
  const Renaming renaming = merge_copies(scope);
  if (renaming.empty()) return;
  rename_values(scope.graph(), [&](const std::string& name) { return renamed(renaming, name); });
}

void remove_dead_code_in(onnx::Graph& graph, bool is_main) {
  struct Use {
    const onnx::Node* producer = nullptr;
    bool is_live = false;
  };
  NameMap<Use> uses(graph.nodes.size() + graph.initializers.size());
  for (onnx::Node& node : graph.nodes) {
    onnx::for_each_subgraph(node, [](onnx::Graph& inner) { remove_dead_code_in(inner, false); });
    for (const std::string& output : node.outputs) uses[output].producer = &node;
  }
  std::vector<const onnx::Node*> pending;
  const auto keep = [&](const std::string& name) {
    Use& use = uses[name];
    if (!std::exchange(use.is_live, true) && use.producer != nullptr) pending.push_back(use.producer);
  };
  for (const onnx::ValueInfo& output : graph.outputs) keep(output.name);
  // A subgraph's inputs are matched by position, so none can go.
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!is_main) keep(input.name);
  }
  while (!pending.empty()) {
    const onnx::Node* node = pending.back();
    pending.pop_back();
    for_each_read(*node, keep);
  }

  const auto is_live = [&](const std::string& name) { return uses[name].is_live; };
  std::erase_if(graph.nodes, [&](const onnx::Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(), is_live);
  });
  Names dropped;
  std::erase_if(graph.initializers, [&](const onnx::StoredTensor& tensor) {
    return !is_live(tensor.name) && (dropped.insert(tensor.name), true);
  });
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) { return dropped.contains(input.name); });
}

}  // namespace

void bypass_copies(onnx::Model& model) { for_each_scope(model, &bypass_copies_in); }

void remove_dead_code(onnx::Model& model) { remove_dead_code_in(model.graph, true); }

}  // namespace burnish::edit
