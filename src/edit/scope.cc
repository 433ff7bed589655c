#include "edit/scope.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "edit/nodes.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

size_t usual_name_count(const onnx::Graph& graph) {
  return graph.inputs.size() + graph.initializers.size() + graph.nodes.size();
}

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
    : model_(model),
      graph_(model.graph),
      used_names_(std::make_shared<NameMap<bool>>(usual_name_count(graph_))),
      entries_(usual_name_count(graph_)) {
  onnx::for_each_graph(model.graph, [&](const onnx::Graph& graph) {
    for_each_definition(graph, [&](const std::string& name) { (*used_names_)[name] = true; });
  });
  index();
}

Scope::Scope(onnx::Graph& graph, const Scope& outer)
    : model_(outer.model_),
      graph_(graph),
      outer_(&outer),
      used_names_(outer.used_names_),
      entries_(usual_name_count(graph)) {
  index();
}

void Scope::index() {
  const auto is_open = [](const onnx::Dimension& dimension) { return dimension.size < 0; };
  for (const onnx::ValueInfo& input : graph_.inputs) {
    entries_[input.name] = {.is_input = true,
                            .is_open_input = input.shape && std::ranges::any_of(*input.shape, is_open)};
  }
  for (int i = 0; i < std::ssize(graph_.initializers); ++i) entries_[graph_.initializers[i].name].initializer = i;
  for (onnx::Node& node : graph_.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) entries_[output].producer = &node;
    }
    for_each_read(node, [&](const std::string& name) { ++entries_[name].reads; });
  }
  for (const onnx::ValueInfo& output : graph_.outputs) ++entries_[output.name].reads;
}

const Scope::Entry& Scope::entry_of(const std::string& name) const {
  static const Entry unknown;
  const Entry* entry = entries_.find(name);
  return entry != nullptr ? *entry : unknown;
}

bool Scope::defines(const std::string& name) const { return entry_of(name).is_defined(); }

const onnx::StoredTensor* Scope::stored(const std::string& name) const {
  const Entry& entry = entry_of(name);
  if (!entry.is_defined()) return outer_ != nullptr ? outer_->stored(name) : nullptr;
  if (entry.initializer < 0) return nullptr;
  const onnx::StoredTensor& tensor = graph_.initializers[entry.initializer];
  if (tensor.sparse || !onnx::to_dtype(tensor.type)) return nullptr;
  if (!entry.is_input) return &tensor;
  // Old files must list every initializer as an input, and some newer exporters still list the weights.
  const bool is_weight = is_float(tensor.data.dtype()) && !tensor.shape.empty() && !entry.is_open_input;
  return outer_ == nullptr && (model_.ir_version < 4 || is_weight) ? &tensor : nullptr;
}

onnx::Node* Scope::producer(const std::string& name) const { return entry_of(name).producer; }

int Scope::reads(const std::string& name) const { return entry_of(name).reads; }

bool Scope::is_private(const std::string& name) const {
  const Entry& entry = entry_of(name);
  if (!entry.is_defined()) return outer_ != nullptr && outer_->is_private(name);
  return entry.initializer >= 0 && entry.reads == 1;
}

std::string Scope::fresh_name(const std::string& stem) const {
  std::string name = stem;
  // The count of names is a number that no earlier call has tried.
  for (size_t number = used_names_->size(); std::exchange((*used_names_)[name], true); ++number) {
    name = stem + "_" + std::to_string(number);
  }
  return name;
}

void Scope::add_initializer(onnx::StoredTensor tensor) {
  entries_[tensor.name].initializer = static_cast<int>(graph_.initializers.size());
  graph_.initializers.push_back(std::move(tensor));
}

void Scope::set_operand(onnx::Node& node, size_t slot, Tensor tensor, const std::string& stem) {
  if (node.inputs.size() <= slot) node.inputs.resize(slot + 1);
  std::string& name = node.inputs[slot];
  if (const Entry& own = entry_of(name); own.initializer >= 0 && own.reads == 1) {
    return set_elements(graph_.initializers[own.initializer], std::move(tensor));
  }
  --entries_[name].reads;
  name = fresh_name(stem);
  entries_[name].reads = 1;
  add_initializer(make_stored(name, std::move(tensor)));
}

void Scope::absorb(onnx::Node& node, onnx::Node& reader) {
  entries_[node.outputs[0]].producer = nullptr;
  node.outputs[0] = reader.outputs[0];
  remove(reader);
  entries_[node.outputs[0]].producer = &node;
}

void Scope::remove(onnx::Node& node) {
  for_each_read(node, [&](const std::string& name) { --entries_[name].reads; });
  for (const std::string& output : node.outputs) entries_[output].producer = nullptr;
  node = {};
}

void for_each_scope(onnx::Model& model, FunctionRef<void(Scope&)> visit) {
  Scope main(model);
  visit_scopes(main, visit);
}

}  // namespace burnish::edit
