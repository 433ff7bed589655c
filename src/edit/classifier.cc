#include "edit/classifier.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "edit/nodes.h"

namespace burnish::edit {
namespace {

[[noreturn]] void no_head(const std::string& obstacle) {
  fail(
      "the model has no classifier head that burnish can replace: {}. Export it with a last Gemm, MatMul or Conv for "
      "the classes, or choose another output",
      obstacle);
}

bool is_layer(const onnx::Node& node) { return is(node, {"Gemm", "MatMul", "Conv"}); }

bool keeps_classes_apart(const onnx::Node& node) {
  return is_elementwise(node) || is_reshaping(node) || is_arithmetic(node) ||
         is(node, {"Softmax", "LogSoftmax", "BatchNormalization", "Transpose", "Resize", "Upsample", "MaxPool",
                   "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean", "ReduceMax", "ReduceSum"});
}

}  // namespace

Classifier::Classifier(const Scope& scope, Evaluator& evaluator, const std::string& output)
    : scope_(scope), evaluator_(evaluator) {
  const std::vector<onnx::Node*> path = path_to_layer(output);
  onnx::Node& layer = *path.back();
  collect_dependents(layer);
  channels_first_ = is(layer, "Conv");
  for (const onnx::Node* node : path) {
    if (is(*node, "Transpose")) channels_first_ = false;
    const auto is_foreign = [&](const std::string& name) {
      return !depends_on_layer(name) && !evaluator.value_of(name);
    };
    if (is_arithmetic(*node) && std::any_of(node->inputs.begin(), node->inputs.end(), is_foreign)) {
      no_head(describe(*node) + " joins two branches after the last layer");
    }
  }

  add_layer_tables(layer);
  for (onnx::Node* node : nodes_) {
    if (is_arithmetic(*node)) {
      for (const size_t slot : {0, 1}) add_table(*node, slot, is(*node, {"Mul", "Div"}) ? 1 : 0);
    } else if (is(*node, "BatchNormalization")) {
      for (const size_t slot : {1, 2, 3, 4}) add_table(*node, slot, slot == 1 || slot == 4 ? 1 : 0);
    }
  }
}

std::vector<onnx::Node*> Classifier::path_to_layer(const std::string& output) {
  std::vector<onnx::Node*> path;
  for (std::string value = output; path.empty() || !is_layer(*path.back());) {
    onnx::Node* node = scope_.producer(value);
    if (node == nullptr || path.size() > scope_.graph().nodes.size()) no_head("no layer computes \"" + output + "\"");
    if (is(*node, "DequantizeLinear")) no_head("it is quantized, so start from the float model instead");
    if (!is_layer(*node) && !keeps_classes_apart(*node)) no_head(describe(*node) + " comes after the last layer");
    path.push_back(node);
    value = input_of(*node, is_arithmetic(*node) && evaluator_.value_of(node->inputs[0]) ? 1 : 0);
  }
  return path;
}

void Classifier::collect_dependents(onnx::Node& layer) {
  for (onnx::Node& node : scope_.graph().nodes) {
    bool depends = &node == &layer;
    for_each_read(node, [&](const std::string& name) { depends |= depends_on_layer(name); });
    if (!depends) continue;
    nodes_.push_back(&node);
    values_.insert(node.outputs.begin(), node.outputs.end());
  }
}

void Classifier::add_layer_tables(onnx::Node& layer) {
  const Tensor weights = evaluator_.value_of(input_of(layer, 1));
  const size_t rank = weights.shape().size();
  if (weights.size() == 0 || !is_float(weights.dtype()) || (is(layer, "Conv") ? rank < 3 : rank != 2)) {
    no_head(describe(layer) + " has no stored float matrix for its weights");
  }
  if (integer_attribute(layer, "group", 1) != 1) no_head(describe(layer) + " is a grouped convolution");
  const int64_t axis = is(layer, "Conv") || integer_attribute(layer, "transB", 0) != 0 ? 0 : 1;
  classes_ = weights.shape()[axis];
  tables_.push_back({&layer, 1, weights, axis, std::nullopt});
  if (input_of(layer, 2).empty()) return;
  if (!evaluator_.value_of(layer.inputs[2])) no_head(describe(layer) + " has a bias that is not stored");
  add_table(layer, 2, 0);
}

void Classifier::add_table(onnx::Node& node, size_t slot, double initial) {
  const Tensor entries = evaluator_.value_of(input_of(node, slot));
  const Shape& shape = entries.shape();
  const auto axis = std::find(shape.rbegin(), shape.rend(), classes_);
  if (!entries || !is_float(entries.dtype()) || axis == shape.rend()) return;
  // With one class every size matches, and the classes are on the axis that a Conv gives them.
  const int64_t spatial_axes = channels_first_ && classes_ == 1 ? std::ssize(tables_[0].entries.shape()) - 2 : 0;
  const int64_t position = shape.rend() - axis - 1;
  tables_.push_back({&node, slot, entries, std::max<int64_t>(position - spatial_axes, 0), initial});
}

Head Classifier::head() const {
  Head head{.features = input_of(*nodes_[0], 0), .classes = classes_};
  std::vector<std::string> pending;
  for (const ClassTable& table : tables_) {
    const bool is_statistic = is(*table.node, "BatchNormalization") && table.slot >= 3;
    if (!is_statistic) pending.push_back(table.node->inputs[table.slot]);
  }
  std::unordered_set<std::string> seen;
  for (size_t i = 0; i < pending.size(); ++i) {
    const std::string name = pending[i];
    if (!seen.insert(name).second) continue;
    if (const onnx::StoredTensor* stored = scope_.stored(name)) {
      if (is_float(stored->data.dtype()) && !stored->shape.empty()) head.weights.push_back(name);
    } else if (const onnx::Node* producer = scope_.producer(name)) {
      pending.insert(pending.end(), producer->inputs.begin(), producer->inputs.end());
    }
  }
  return head;
}

// The first of several axes is the batch's, even where it is as long.
std::optional<size_t> Classifier::class_axis_in(const Shape& sizes) const {
  std::optional<size_t> found;
  for (size_t axis = sizes.size() > 1 ? 1 : 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == classes_ && !(found && channels_first_)) found = axis;
  }
  return found;
}

}  // namespace burnish::edit
