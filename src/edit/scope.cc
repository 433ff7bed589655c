#include "edit/scope.h"

#include <algorithm>

#include "base/numbers.h"
#include "edit/nodes.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

void visit_scopes(Scope& scope, FunctionRef<void(Scope&)> visit) {
  visit(scope);
  for (onnx::Node& node : scope.graph().nodes) {
    onnx::for_each_subgraph(node, [&](onnx::Graph& graph) {
      Scope inner(graph, scope);
      visit_scopes(inner, visit);
    });
  }
}

}  // namespace

// A subgraph's own names are reported too. That can only keep an edit from happening.
void for_each_read(const onnx::Node& node, FunctionRef<void(const std::string&)> visit) {
  for (const std::string& name : node.inputs) {
    if (!name.empty()) visit(name);
  }
  onnx::for_each_subgraph(node, [&](const onnx::Graph& graph) {
    for (const onnx::Node& inner : graph.nodes) for_each_read(inner, visit);
    for (const onnx::ValueInfo& output : graph.outputs) visit(output.name);
  });
}

void for_each_definition(const onnx::Graph& graph, FunctionRef<void(const std::string&)> visit) {
  for (const onnx::ValueInfo& input : graph.inputs) visit(input.name);
  for (const onnx::StoredTensor& tensor : graph.initializers) visit(tensor.name);
  for (const onnx::Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) visit(output);
    }
  }
}

void rename_values(onnx::Graph& outer, FunctionRef<std::string(const std::string&)> new_name) {
  onnx::for_each_graph(outer, [&](onnx::Graph& graph) {
    for (onnx::ValueInfo& input : graph.inputs) input.name = new_name(input.name);
    for (onnx::StoredTensor& tensor : graph.initializers) tensor.name = new_name(tensor.name);
    for (onnx::Node& node : graph.nodes) {
      for (std::string& name : node.inputs) name = new_name(name);
      for (std::string& name : node.outputs) name = new_name(name);
    }
    for (onnx::ValueInfo& output : graph.outputs) output.name = new_name(output.name);
  });
}

Scope::Scope(onnx::Model& model)
    : model_(model), graph_(model.graph), used_names_(std::make_shared<std::unordered_set<std::string>>()) {
  onnx::for_each_graph(model.graph, [&](const onnx::Graph& graph) {
    for_each_definition(graph, [&](const std::string& name) { used_names_->insert(name); });
  });
  index();
}

Scope::Scope(onnx::Graph& graph, const Scope& outer)
    : model_(outer.model_), graph_(graph), outer_(&outer), used_names_(outer.used_names_) {
  index();
}

void Scope::index() {
  const auto is_open = [](const onnx::Dimension& dimension) { return dimension.size < 0; };
  for (const onnx::ValueInfo& input : graph_.inputs) {
    inputs_[input.name] = input.shape && std::any_of(input.shape->begin(), input.shape->end(), is_open);
  }
  for (size_t i = 0; i < graph_.initializers.size(); ++i) initializers_[graph_.initializers[i].name] = i;
  for (onnx::Node& node : graph_.nodes) {
    for (const std::string& output : node.outputs) producers_[output] = &node;
    for_each_read(node, [&](const std::string& name) { ++reads_[name]; });
  }
  producers_.erase("");
  for (const onnx::ValueInfo& output : graph_.outputs) ++reads_[output.name];
}

bool Scope::defines(const std::string& name) const {
  return inputs_.contains(name) || initializers_.contains(name) || producers_.contains(name);
}

const onnx::StoredTensor* Scope::stored(const std::string& name) const {
  if (!defines(name)) return outer_ != nullptr ? outer_->stored(name) : nullptr;
  const auto found = initializers_.find(name);
  if (found == initializers_.end()) return nullptr;
  const onnx::StoredTensor& tensor = graph_.initializers[found->second];
  if (tensor.sparse || !onnx::to_dtype(tensor.type)) return nullptr;
  if (!inputs_.contains(name)) return &tensor;
  // Old files must list every initializer as an input, and some newer exporters still list the weights.
  const bool is_weight = is_float(tensor.data.dtype()) && !tensor.shape.empty() && !inputs_.at(name);
  return outer_ == nullptr && (model_.ir_version < 4 || is_weight) ? &tensor : nullptr;
}

onnx::Node* Scope::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found != producers_.end() ? found->second : nullptr;
}

int Scope::reads(const std::string& name) const {
  const auto found = reads_.find(name);
  return found != reads_.end() ? found->second : 0;
}

bool Scope::is_private(const std::string& name) const {
  if (!defines(name)) return outer_ != nullptr && outer_->is_private(name);
  return initializers_.contains(name) && reads(name) == 1;
}

std::string Scope::fresh_name(const std::string& stem) const {
  std::string name = stem;
  // The count of names is a number that no earlier call has tried.
  for (size_t number = used_names_->size(); !used_names_->insert(name).second; ++number) {
    name = stem + "_" + std::to_string(number);
  }
  return name;
}

void Scope::add_initializer(onnx::StoredTensor tensor) {
  initializers_[tensor.name] = graph_.initializers.size();
  graph_.initializers.push_back(std::move(tensor));
}

void Scope::set_operand(onnx::Node& node, size_t slot, Tensor tensor, const std::string& stem) {
  if (node.inputs.size() <= slot) node.inputs.resize(slot + 1);
  std::string& name = node.inputs[slot];
  if (const auto own = initializers_.find(name); own != initializers_.end() && reads(name) == 1) {
    return set_elements(graph_.initializers[own->second], std::move(tensor));
  }
  --reads_[name];
  name = fresh_name(stem);
  reads_[name] = 1;
  add_initializer(make_stored(name, std::move(tensor)));
}

void Scope::absorb(onnx::Node& node, onnx::Node& reader) {
  producers_.erase(node.outputs[0]);
  node.outputs[0] = reader.outputs[0];
  remove(reader);
  producers_[node.outputs[0]] = &node;
}

void Scope::remove(onnx::Node& node) {
  for_each_read(node, [&](const std::string& name) { --reads_[name]; });
  for (const std::string& output : node.outputs) producers_.erase(output);
  node = {};
}

void for_each_scope(onnx::Model& model, FunctionRef<void(Scope&)> visit) {
  Scope main(model);
  visit_scopes(main, visit);
}

}  // namespace burnish::edit
