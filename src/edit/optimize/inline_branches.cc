#include <algorithm>
#include <utility>

#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/scope.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

/// The branch that a stored condition picks, or null.
onnx::Graph* branch_taken(onnx::Node& node, const Scope& scope) {
  const onnx::StoredTensor* condition = is(node, "If") ? scope.stored(input_of(node, 0)) : nullptr;
  if (condition == nullptr || condition->data.size() != 1) return nullptr;
  const bool holds = condition->data.as(DType::Bool).values<bool>()[0];
  for (onnx::Attribute& attribute : node.attributes) {
    if (attribute.name != (holds ? "then_branch" : "else_branch") || attribute.graphs.size() != 1) continue;
    onnx::Graph& branch = attribute.graphs[0];
    if (branch.inputs.empty() && branch.outputs.size() == node.outputs.size()) return &branch;
  }
  return nullptr;
}

/// Moves a branch's contents out of its If, and adds its nodes to `nodes`.
void splice(onnx::Graph& branch, const onnx::Node& choice, onnx::Graph& outer, std::vector<onnx::Node>& nodes) {
  std::ranges::move(branch.initializers, std::back_inserter(outer.initializers));
  std::ranges::move(branch.nodes, std::back_inserter(nodes));
  for (size_t i = 0; i < choice.outputs.size(); ++i) {
    if (choice.outputs[i].empty()) continue;
    nodes.push_back({.op_type = "Identity", .inputs = {branch.outputs[i].name}, .outputs = {choice.outputs[i]}});
  }
}

class Inliner {
 public:
  explicit Inliner(onnx::Model& model) : names_(model) {
    for_each_scope(model, [&](Scope& scope) {
      for (onnx::Node& node : scope.graph().nodes) {
        if (onnx::Graph* branch = branch_taken(node, scope)) taken_[&node] = branch;
      }
    });
    count_definitions(model.graph);
  }

  bool has_work() const { return !taken_.empty(); }

  void inline_into(onnx::Graph& graph) {
    std::vector<onnx::Node> nodes;
    for (onnx::Node& node : graph.nodes) {
      const auto taken = taken_.extract(&node);
      for_each_remaining_subgraph(node, taken ? taken.mapped() : nullptr, [&](auto& inner) { inline_into(inner); });
      if (!taken) {
        nodes.push_back(std::move(node));
        continue;
      }
      make_names_unique(*taken.mapped());
      splice(*taken.mapped(), node, graph, nodes);
    }
    graph.nodes = std::move(nodes);
  }

 private:
  static void for_each_remaining_subgraph(onnx::Node& node, onnx::Graph* taken, FunctionRef<void(onnx::Graph&)> visit) {
    taken != nullptr ? visit(*taken) : onnx::for_each_subgraph(node, visit);
  }

  void count_definitions(onnx::Graph& graph) {
    for_each_definition(graph, [&](const std::string& name) { ++definitions_[name]; });
    for (onnx::Node& node : graph.nodes) {
      const auto taken = taken_.find(&node);
      for_each_remaining_subgraph(node, taken != taken_.end() ? taken->second : nullptr,
                                  [&](auto& inner) { count_definitions(inner); });
    }
  }

  /// Graphs side by side may use the same names. Once a branch has moved out, the others are inside it.
  void make_names_unique(onnx::Graph& branch) {
    std::unordered_map<std::string, std::string> fresh;
    for_each_definition(branch, [&](const std::string& name) {
      if (definitions_[name] < 2) return;
      --definitions_[name];
      fresh[name] = names_.fresh_name(name);
    });
    rename_values(branch, [&](const std::string& name) { return fresh.contains(name) ? fresh[name] : name; });
  }

  /// Only for fresh names: its nodes move.
  const Scope names_;
  std::unordered_map<const onnx::Node*, onnx::Graph*> taken_;
  std::unordered_map<std::string, int> definitions_;
};

}  // namespace

bool inline_branches(onnx::Model& model) {
  bool has_if = false;
  onnx::for_each_node(model.graph, [&](const onnx::Node& node) { has_if |= is(node, "If"); });
  if (!has_if) return false;
  Inliner inliner(model);
  if (!inliner.has_work()) return false;
  inliner.inline_into(model.graph);
  return true;
}

}  // namespace burnish::edit
