#include "edit/weights/exported_weights.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/deferred.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/weights/exporters.h"
#include "edit/weights/roles.h"
#include "edit/weights/value_patterns.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

/// The operands that read a tensor.
using Readers = std::vector<std::pair<onnx::Node*, size_t>>;

void separate_readers(const onnx::StoredTensor& merged, const Readers& readers, const ExportRecord& record,
                      Scope& scope) {
  const auto add_copy = [&](const std::string& stem, Role role) {
    onnx::StoredTensor copy = merged;
    copy.name = scope.fresh_name(stem);
    mark_role(copy, role);
    scope.add_initializer(copy);
    return copy.name;
  };
  std::vector<std::string> parameters;
  for (const auto& [node, slot] : readers) parameters.push_back(record.parameter_of(*node, slot));
  // The notes of a node that reads what the exporter has folded name no parameter, or another of the same layer.
  if (std::ranges::count(parameters, merged.name) == 0) {
    for (const auto& [node, slot] : std::span(readers).subspan(1)) {
      node->inputs[slot] = add_copy(merged.name, Role::Weight);
    }
    return;
  }
  std::unordered_map<std::string, std::string> copies = {{merged.name, merged.name}};
  for (size_t i = 0; const auto& [node, slot] : readers) {
    const std::string& parameter = parameters[i++];
    // A number that was passed as no parameter is a literal that happened to be equal.
    if (parameter.empty() && merged.data.size() > 1) continue;
    if (!copies.contains(parameter)) {
      copies[parameter] = parameter.empty() ? add_copy(merged.name, Role::Number) : add_copy(parameter, Role::Weight);
    }
    node->inputs[slot] = copies[parameter];
  }
}

/// The weight matrix that a node of this operator reads at `slot`, if its values tell it from all others.
const onnx::StoredTensor* matrix_of(const onnx::Node& node, std::string_view op_type, size_t slot, const Scope& scope) {
  const onnx::StoredTensor* tensor = is(node, op_type) ? scope.stored(input_of(node, slot)) : nullptr;
  const bool is_matrix = tensor != nullptr && tensor->shape.size() == 2 && marked_role(*tensor) == Role::Weight;
  return is_matrix && !counts_in_halves(tensor->data) && !uniform_value(tensor->data) ? tensor : nullptr;
}

std::string bytes_at(const Tensor& tensor, int64_t index) {
  if (is_deferred(tensor)) return bytes_at(read_part(tensor, index, 1), 0);
  const size_t width = size_of(tensor.dtype());
  return {static_cast<const char*>(tensor.data()) + index * width, width};
}

/// Deferred tensors are only inspected, and a sample tells enough for that.
bool is_transpose_of(const Tensor& copy, const Tensor& table) {
  constexpr int64_t kSamples = 256;
  const int64_t rows = table.shape()[0];
  const int64_t columns = table.shape()[1];
  const int64_t step = is_deferred(copy) || is_deferred(table) ? table.size() / kSamples | 1 : 1;
  for (int64_t i = 0; i < table.size(); i += step) {
    if (bytes_at(table, i) != bytes_at(copy, i % columns * rows + i / columns)) return false;
  }
  return true;
}

}  // namespace

void separate_merged_parameters(onnx::Model& model) {
  const ExportRecord record(model);
  if (!record.is_present()) return;
  Scope scope(model);
  std::unordered_map<std::string, Readers> readers;
  for (onnx::Node& node : model.graph.nodes) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) readers[node.inputs[slot]].emplace_back(&node, slot);
  }
  // Trained weights are equal only where they are tied.
  std::vector<onnx::StoredTensor> merged;
  for (const onnx::StoredTensor& tensor : model.graph.initializers) {
    if (readers[tensor.name].size() > 1 && marked_role(tensor) == Role::Weight &&
        scope.stored(tensor.name) != nullptr && uniform_value(tensor.data)) {
      merged.push_back(tensor);
    }
  }
  for (const onnx::StoredTensor& tensor : merged) separate_readers(tensor, readers[tensor.name], record, scope);
}

void restore_dropped_biases(onnx::Model& model) {
  const ExportRecord record(model);
  if (!record.is_present()) return;
  Scope scope(model);
  std::map<std::pair<std::string, int64_t>, std::string> biases;
  for (onnx::Node& node : model.graph.nodes) {
    const onnx::StoredTensor* weights =
        is(node, {"Conv", "ConvTranspose", "Gemm"}) ? scope.stored(input_of(node, 1)) : nullptr;
    if (weights == nullptr || weights->shape.size() < 2 || !input_of(node, 2).empty()) continue;
    const std::string name = record.parameter_of(node, 2);
    const int64_t groups = integer_attribute(node, "group", 1);
    if (name == record.parameter_of(node, 1) || weights->data.size() == 0 || groups < 1 || groups > weights->shape[0])
      continue;
    const bool is_by_rows = is(node, "Conv") || integer_attribute(node, "transB", 0) != 0;
    const int64_t channels = is_by_rows ? weights->shape[0] : weights->shape[1] * groups;
    // A layer that is called twice has one bias.
    const auto [bias, is_new] = biases.try_emplace({name, channels});
    if (is_new) {
      onnx::StoredTensor zeros = make_stored(scope.fresh_name(name), Tensor(weights->data.dtype(), {channels}));
      mark_role(zeros, Role::Weight);
      bias->second = zeros.name;
      scope.add_initializer(std::move(zeros));
    }
    node.inputs.resize(2);
    node.inputs.push_back(bias->second);
  }
}

void tie_transposed_tables(onnx::Model& model) {
  const Scope scope(model);
  // By their rows, their columns and their last element, which a transposition leaves in its place.
  std::map<std::tuple<int64_t, int64_t, std::string>, const onnx::StoredTensor*> tables;
  const auto last_of = [](const onnx::StoredTensor& tensor) { return bytes_at(tensor.data, tensor.data.size() - 1); };
  for (const onnx::Node& node : model.graph.nodes) {
    if (const auto* table = matrix_of(node, "Gather", 0, scope)) {
      tables.emplace(std::tuple(table->shape[0], table->shape[1], last_of(*table)), table);
    }
  }
  std::unordered_set<std::string> copies;
  std::vector<onnx::Node> transposes;
  for (const onnx::Node& node : model.graph.nodes) {
    const onnx::StoredTensor* copy = tables.empty() ? nullptr : matrix_of(node, "MatMul", 1, scope);
    if (copy == nullptr || !scope.is_private(copy->name) || !is_named_for_node(copy->name)) continue;
    const auto table = tables.find({copy->shape[1], copy->shape[0], last_of(*copy)});
    if (table == tables.end() || !is_transpose_of(copy->data, table->second->data)) continue;
    copies.insert(copy->name);
    transposes.push_back({.op_type = "Transpose", .inputs = {table->second->name}, .outputs = {copy->name}});
  }
  const auto is_copy = [&](const auto& named) { return copies.contains(named.name); };
  std::erase_if(model.graph.initializers, is_copy);
  std::erase_if(model.graph.inputs, is_copy);
  model.graph.nodes.insert(model.graph.nodes.begin(), transposes.begin(), transposes.end());
}

void join_weight_copies(onnx::Model& model) {
  const Scope names(model);
  std::unordered_map<std::string, std::string> expanded;
  std::vector<onnx::Node> expansions;
  std::vector<onnx::StoredTensor> shapes;
  for (onnx::StoredTensor& tensor : model.graph.initializers) {
    if (marked_role(tensor) != Role::WeightCopies || tensor.shape.empty() || !onnx::to_dtype(tensor.type)) continue;
    Shape shape = tensor.shape;
    shapes.push_back(make_stored(names.fresh_name(tensor.name + "_shape"), Tensor({std::ssize(shape)}, shape)));
    expanded[tensor.name] = names.fresh_name(tensor.name + "_expanded");
    expansions.push_back(
        {.op_type = "Expand", .inputs = {tensor.name, shapes.back().name}, .outputs = {expanded[tensor.name]}});
    shape[0] = std::min<int64_t>(shape[0], 1);
    set_elements(tensor, read_part(tensor.data, 0, element_count(shape)).reshaped(shape));
    mark_role(tensor, Role::Weight);
  }
  onnx::for_each_node(model.graph, [&](onnx::Node& node) {
    for (std::string& input : node.inputs) {
      if (const auto found = expanded.find(input); found != expanded.end()) input = found->second;
    }
  });
  model.graph.nodes.insert(model.graph.nodes.begin(), expansions.begin(), expansions.end());
  model.graph.initializers.insert(model.graph.initializers.end(), shapes.begin(), shapes.end());
}

}  // namespace burnish::edit
