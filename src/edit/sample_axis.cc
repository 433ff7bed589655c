#include "edit/sample_axis.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/storage.h"

namespace burnish::edit {
namespace {

bool is_time_major_layer(const onnx::Node& node) {
  const bool is_recurrent = node.op_type == "RNN" || node.op_type == "GRU" || node.op_type == "LSTM";
  return is_recurrent && node.in_default_domain() && integer_attribute(node, "layout", 0) == 0;
}

bool keeps_axes_of_all_inputs(const onnx::Node& node) { return is_arithmetic(node) || is(node, {"Concat", "Sum"}); }

bool keeps_axes_of_first_input(const onnx::Node& node) {
  return is_elementwise(node) || is(node, {"MatMul", "LayerNormalization", "RMSNormalization", "Softmax", "LogSoftmax",
                                           "Slice", "Split", "PRelu"});
}

bool is_named_time_major(const onnx::ValueInfo& value) {
  const auto names_batch = [&](size_t axis) { return contains(lower_case((*value.shape)[axis].name), "batch"); };
  return value.shape && value.shape->size() > 1 && names_batch(1) && !names_batch(0);
}

/// The values that reach a recurrent layer with their first two axes in place, each with the rank that it must have.
std::unordered_map<std::string, size_t> layer_inputs(const Scope& scope) {
  std::vector<std::pair<std::string, size_t>> pending;
  for (const onnx::Node& node : scope.graph().nodes) {
    if (!is_time_major_layer(node)) continue;
    for (const size_t slot : {0, 5, 6}) pending.emplace_back(input_of(node, slot), 3);  // the sequence and the states
  }
  std::unordered_map<std::string, size_t> ranks;
  while (!pending.empty()) {
    const auto [name, rank] = std::move(pending.back());
    pending.pop_back();
    const onnx::Node* node = scope.producer(name);
    if (!ranks.emplace(name, rank).second || node == nullptr) continue;
    if (is(*node, "Gather") && scope.stored(input_of(*node, 0)) != nullptr) pending.emplace_back(input_of(*node, 1), 2);
    if (keeps_axes_of_first_input(*node)) pending.emplace_back(input_of(*node, 0), rank);
    if (!keeps_axes_of_all_inputs(*node)) continue;
    for (const std::string& input : node->inputs) pending.emplace_back(input, rank);
  }
  return ranks;
}

/// The integers of an attribute, or of the input that later opsets have in its place.
Shape listed_integers(const Scope& scope, const onnx::Node& node, std::string_view attribute) {
  if (const onnx::Attribute* given = node.find(attribute)) return given->ints;
  const onnx::StoredTensor* stored = scope.stored(input_of(node, 1));
  return stored != nullptr ? elements_of<int64_t>(stored->data) : Shape();
}

/// Where the node puts the samples, which lie along `axis` of its input; 0 if that is not known.
int64_t moved_sample_axis(const Scope& scope, const onnx::Node& node, int64_t axis) {
  if (keeps_axes_of_all_inputs(node) || keeps_axes_of_first_input(node)) return axis;
  if (is(node, "Transpose")) {
    const Shape order = listed_integers(scope, node, "perm");
    return std::ranges::find(order, axis) - order.begin();
  }
  if (is(node, "Squeeze")) {
    const Shape axes = listed_integers(scope, node, "axes");
    return axes.empty() ? 0
                        : axis - std::ranges::count_if(axes, [&](int64_t gone) { return gone >= 0 && gone <= axis; });
  }
  // Exporters join the two directions of a layer so.
  return is(node, "Reshape") && axis == 1 && listed_integers(scope, node, "shape").size() == 3 ? 1 : 0;
}

/// The axis of the samples in the results of recurrent layers, and in what is computed from them.
std::unordered_map<std::string, int64_t> layer_results(const Scope& scope) {
  std::unordered_map<std::string, int64_t> axes;
  for (const onnx::Node& node : scope.graph().nodes) {
    int64_t axis = 0;
    for (size_t slot = 0; slot < (keeps_axes_of_all_inputs(node) ? node.inputs.size() : 1); ++slot) {
      const auto known = axes.find(input_of(node, slot));
      if (known != axes.end()) axis = moved_sample_axis(scope, node, known->second);
    }
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      // A layer gives [time, direction, batch, size], and then its states as [direction, batch, size].
      if (is_time_major_layer(node)) axis = slot == 0 ? 2 : 1;
      if (axis > 0 && !node.outputs[slot].empty()) axes[node.outputs[slot]] = axis;
    }
  }
  return axes;
}

}  // namespace

std::set<std::string> time_major_values(const onnx::Model& model) {
  std::set<std::string> names;
  for (const auto* values : {&model.graph.inputs, &model.graph.outputs}) {
    for (const onnx::ValueInfo& value : *values) {
      if (is_named_time_major(value)) names.insert(value.name);
    }
  }
  if (std::ranges::none_of(model.graph.nodes, is_time_major_layer)) return names;
  onnx::Model lifted = model;
  lift_constants(lifted);
  const Scope scope(lifted);
  const auto ranks = layer_inputs(scope);
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    const auto rank = ranks.find(input.name);
    if (rank != ranks.end() && input.shape && input.shape->size() == rank->second) names.insert(input.name);
  }
  auto axes = layer_results(scope);
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    if (axes[output.name] == 1) names.insert(output.name);
  }
  return names;
}

}  // namespace burnish::edit
