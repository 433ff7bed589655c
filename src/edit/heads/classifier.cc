#include "edit/heads/classifier.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "edit/nodes.h"
#include "onnx/ml.h"

namespace burnish::edit {
namespace {

[[noreturn]] void no_head(const std::string& obstacle) {
  fail(
      "the model has no classifier head that burnish can replace: {}. Export it as a float model with a last Gemm, "
      "MatMul or Conv for the classes, or choose another output (--loss-output)",
      obstacle);
}

bool is_layer(const onnx::Node& node) { return is(node, {"Gemm", "MatMul", "Conv", "ConvTranspose"}); }

bool has_filters(const onnx::Node& node) { return is(node, {"Conv", "ConvTranspose"}); }

bool combines_elements(const onnx::Node& node) {
  return is_arithmetic(node) || is(node, {"Max", "Min", "Sum", "Mean"});
}

bool keeps_classes_apart(const onnx::Node& node) {
  return is_elementwise(node) || is_reshaping(node) || combines_elements(node) || onnx::is_ml(node, {"ZipMap"}) ||
         is(node,
            {"Softmax", "LogSoftmax", "PRelu", "BatchNormalization", "Transpose", "Expand", "Resize", "Upsample",
             "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean", "ReduceMax", "ReduceSum"});
}

}  // namespace

Classifier::Classifier(const Scope& scope, Evaluator& evaluator, const std::string& output)
    : scope_(scope), evaluator_(evaluator) {
  find_layers(output);
  collect_dependents();
  for (onnx::Node* layer : layers_) add_layer_tables(*layer);
  for (onnx::Node* node : nodes_) {
    if (combines_elements(*node)) {
      for (size_t slot = 0; slot < node->inputs.size(); ++slot)
        add_table(*node, slot, is(*node, {"Mul", "Div"}) ? 1 : 0);
    } else if (is(*node, "PRelu")) {
      add_table(*node, 1, 1);
    } else if (is(*node, "BatchNormalization")) {
      for (const size_t slot : {1, 2, 3, 4}) add_table(*node, slot, slot == 1 || slot == 4 ? 1 : 0);
    }
  }
}

// Distilled models average the results of two layers.
void Classifier::find_layers(const std::string& output) {
  std::vector<std::string> pending = {output};
  std::unordered_set<const onnx::Node*> seen;
  bool is_transposed = false;
  for (size_t i = 0; i < pending.size(); ++i) {
    onnx::Node* node = scope_.producer(pending[i]);
    if (node == nullptr) no_head("\"" + pending[i] + "\" reaches the output without passing a layer");
    if (!seen.insert(node).second) continue;
    if (is_layer(*node)) {
      layers_.push_back(node);
      continue;
    }
    if (is(*node, "DequantizeLinear")) no_head("it is quantized");
    if (!keeps_classes_apart(*node)) no_head("the output comes from " + describe(*node));
    is_transposed |= is(*node, "Transpose");
    if (is(*node, "PRelu") ||
        (is_elementwise(*node) && !is(*node, {"Identity", "Cast", "Dropout", "Neg", "Exp", "Log"})))
      activation_ = std::max(activation_, is(*node, "Relu") ? Head::Activation::Relu : Head::Activation::Other);
    for (size_t slot = 0; slot < (combines_elements(*node) ? node->inputs.size() : 1); ++slot) {
      if (!evaluator_.value_of(input_of(*node, slot))) pending.push_back(input_of(*node, slot));
    }
  }
  if (layers_.empty()) no_head("no layer computes \"" + output + "\"");
  channels_first_ = has_filters(*layers_[0]) && !is_transposed;
}

void Classifier::collect_dependents() {
  const std::unordered_set<const onnx::Node*> layers(layers_.begin(), layers_.end());
  for (onnx::Node& node : scope_.graph().nodes) {
    bool depends = false;
    for_each_read(node, [&](const std::string& name) { depends |= depends_on_layer(name); });
    if (depends && is_layer(node)) no_head(describe(node) + " reads the last layer's result too");
    if (!depends && !layers.contains(&node)) continue;
    nodes_.push_back(&node);
    values_.insert(node.outputs.begin(), node.outputs.end());
  }
}

void Classifier::add_layer_tables(onnx::Node& layer) {
  const Tensor weights = evaluator_.value_of(input_of(layer, 1));
  const size_t rank = weights.shape().size();
  if (weights.size() == 0 || !is_float(weights.dtype()) || (has_filters(layer) ? rank < 3 : rank != 2)) {
    no_head(describe(layer) + " has no stored float matrix for its weights");
  }
  if (integer_attribute(layer, "group", 1) != 1) no_head(describe(layer) + " is a grouped convolution");
  const int64_t axis = is(layer, "Conv") || integer_attribute(layer, "transB", 0) != 0 ? 0 : 1;
  if (classes_ > 0 && classes_ != weights.shape()[axis]) no_head("its last layers differ in their classes");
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
  Head head{.features = input_of(*layers_[0], 0), .classes = classes_};
  head.activation = activation_;
  head.classes_first = tables_[0].class_axis == 0;
  const Shape& filters = tables_[0].entries.shape();
  head.is_pointwise = layers_.size() == 1 && element_count(filters, 2, filters.size()) == 1;
  head.has_bias = std::ranges::any_of(
      tables_, [](const ClassTable& table) { return table.initial == 0 && !is(*table.node, "BatchNormalization"); });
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
