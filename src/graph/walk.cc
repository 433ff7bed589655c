#include "graph/walk.h"

#include <algorithm>

#include "base/error.h"

namespace burnish {

std::vector<const Node*> nodes_behind(const Values& roots, FunctionRef<bool(Value)> is_known) {
  std::vector<const Node*> found;
  KeyMap<bool> seen;
  const auto visit = [&](const Values& values) {
    for (const Value value : values) {
      if (value && !is_known(value) && seen.insert(value.node().id, true)) found.push_back(&value.node());
    }
  };
  visit(roots);
  for (size_t next = 0; next < found.size(); ++next) visit(found[next]->inputs);
  // Sorting the nodes themselves would fetch each from memory many times.
  std::vector<std::pair<int, const Node*>> by_id;
  by_id.reserve(found.size());
  for (const Node* node : found) by_id.emplace_back(node->id, node);
  std::ranges::sort(by_id);
  std::ranges::transform(by_id, found.begin(), &std::pair<int, const Node*>::second);
  return found;
}

Tensor evaluate_constant(Value constant) {
  if (constant.tensor() != nullptr) return *constant.tensor();
  const ConstantFolder folder = constant.graph().folder();
  require(folder != nullptr && constant.is_constant(), "a value cannot be computed before the model runs");

  const std::vector<const Node*> nodes = nodes_behind({constant}, [](Value v) { return v.tensor() != nullptr; });
  // These may be as large as the weights, so each is dropped after its last reader.
  std::unordered_map<int, Tensor> computed;
  std::unordered_map<int, int> unread;
  for (const Node* node : nodes) {
    for (const Value input : node->inputs) unread[input ? input.id() : -1]++;
  }
  for (const Node* node : nodes) {
    std::vector<Tensor> operands;
    for (const Value input : node->inputs) {
      operands.push_back(!input ? Tensor() : input.tensor() != nullptr ? *input.tensor() : computed.at(input.id()));
      if (input && --unread[input.id()] == 0) computed.erase(input.id());
    }
    std::vector<Tensor> results = folder(*node, operands);
    for (const Value output : node->outputs) computed[output.id()] = std::move(results[output.index()]);
  }
  return computed.at(constant.id());
}

bool only_moves_unit_axes(const Node& transpose) {
  Axes order = transpose.attrs<AxesAttrs>().axes;
  std::erase_if(order, [&](int64_t axis) { return transpose.inputs[0].shape()[axis] == 1; });
  return std::ranges::is_sorted(order);
}

Readers::Readers(const Graph& graph)
    : needed_(needed_nodes(graph, graph.outputs())), is_output_(graph.value_count()), readers_(graph.value_count()) {
  for (const Value output : graph.outputs()) is_output_[output.id()] = true;
  for (const Node& node : graph.nodes()) {
    if (!needed_[node.id]) continue;
    for (const Value input : node.inputs) {
      if (input) readers_[input.id()].push_back(&node);
    }
  }
}

}  // namespace burnish
