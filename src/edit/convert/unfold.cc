#include "edit/convert/unfold.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "edit/evaluate.h"
#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/order.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

constexpr float kUnfoldedEpsilon = 1e-3F;
/// Far below the root of float16's largest number.
constexpr double kLargestDeviation = 16;

/// Hidden convolutions with a bias. A last layer has had no batch norm, nor has one that reads pooled features.
std::vector<onnx::Node*> unfoldable(const Scope& scope, Evaluator& evaluator) {
  std::unordered_set<std::string> pooled, normalized, feeds_layer;
  std::vector<onnx::Node>& nodes = scope.graph().nodes;
  for (const onnx::Node& node : nodes) {
    const bool reads_pooled = std::ranges::all_of(
        node.inputs, [&](const std::string& name) { return pooled.contains(name) || scope.producer(name) == nullptr; });
    if (is(node, {"GlobalAveragePool", "GlobalMaxPool", "ReduceMean"}) ||
        (reads_pooled && pooled.contains(input_of(node, 0))))
      pooled.insert(node.outputs.begin(), node.outputs.end());
    if (is(node, {"BatchNormalization", "InstanceNormalization", "GroupNormalization"}))
      normalized.insert(input_of(node, 0));
  }
  std::vector<onnx::Node*> found;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool is_hidden =
        std::ranges::any_of(node->outputs, [&](const std::string& name) { return feeds_layer.contains(name); });
    const onnx::StoredTensor* weights = scope.stored(input_of(*node, 1));
    const bool is_fixed = weights != nullptr && marked_role(*weights).value_or(Role::Weight) != Role::Weight;
    const bool learns = is(*node, {"Conv", "ConvTranspose", "MatMul", "Gemm"}) && !is_fixed;
    if ((is_hidden && !is(*node, "Shape")) || learns) feeds_layer.insert(node->inputs.begin(), node->inputs.end());
    if (!is_hidden || !learns || !is(*node, "Conv") || input_of(*node, 2).empty() ||
        pooled.contains(node->outputs[0]) || normalized.contains(node->outputs[0])) {
      continue;
    }
    if (evaluator.value_of(node->inputs[1]).shape().size() == 4 && evaluator.value_of(node->inputs[2]))
      found.push_back(&*node);
  }
  return found;
}

onnx::Model with_marked_roles(onnx::Model model) {
  mark_roles(model, lift_constants(model));
  return model;
}

/// The norm makes a filter's scale meaningless but for one thing: it sets how far a step of AdamW turns the filter.
double filter_factor(std::span<const double> filter, double variance) {
  double squares = 0;
  for (const double weight : filter) squares += weight * weight;
  const auto size = static_cast<double>(filter.size());
  const double factor = std::clamp(1 / std::sqrt(size), 0.03, 0.15) / std::sqrt(squares / size);
  return squares > 0 ? std::min(factor, kLargestDeviation / std::sqrt(variance)) : 1;
}

void unfold(onnx::Node& conv, std::span<const double> moments, Scope& scope, Evaluator& evaluator, NewNodes& added) {
  const Tensor stored = evaluator.value_of(conv.inputs[1]),
               old_bias = evaluator.value_of(conv.inputs[2]).as(DType::Float64);
  Tensor filters = stored.as(DType::Float64).clone();
  const int64_t channels = filters.shape()[0], size = filters.size() / channels;
  std::vector<double> scale, bias, mean, variance;
  for (int64_t c = 0; c < channels; ++c) {
    const std::span<double> filter = filters.values<double>().subspan(c * size, size);
    const double spread = std::max(0.0, moments[channels + c] - moments[c] * moments[c]),
                 factor = filter_factor(filter, spread);
    for (double& weight : filter) weight *= factor;
    mean.push_back((moments[c] - old_bias.values<double>()[c]) * factor);
    variance.push_back(spread * factor * factor);
    scale.push_back(std::sqrt(variance.back() + kUnfoldedEpsilon) / factor);
    bias.push_back(moments[c]);
  }
  const std::string stem = conv.inputs[1], bias_name = conv.inputs[2];
  scope.set_operand(conv, 1, filters.as(stored.dtype()), stem);
  onnx::Node& norm = added.add_after(conv, "BatchNormalization");
  norm.attributes = {real_valued("epsilon", kUnfoldedEpsilon)};
  for (const auto& [suffix, values] :
       {std::pair(".scale", &scale), {".shift", &bias}, {".mean", &mean}, {".variance", &variance}}) {
    const std::optional<Role> role = values == &scale || values == &bias ? std::optional(Role::Weight) : std::nullopt;
    norm.inputs.push_back(added.store(bias_name + suffix, Tensor({channels}, *values).as(stored.dtype()), role));
  }
  conv.inputs.pop_back();
}

}  // namespace

std::optional<onnx::Model> model_of_moments(const onnx::Model& model) {
  onnx::Model probe = with_marked_roles(model);
  Scope scope(probe);
  Evaluator evaluator(scope);
  NewNodes added(scope);
  std::vector<std::string> moments;
  for (const onnx::Node* conv : unfoldable(scope, evaluator)) {
    const std::string floats = added.cast("floats", conv->outputs[0], DType::Float32);
    for (const std::string& power : {floats, added.add("squares", "Mul", {floats, floats})})
      moments.push_back(added.add("moment", "GlobalAveragePool", {power}));
  }
  if (moments.empty()) return std::nullopt;
  probe.graph.outputs = {{.name = added.add("moments", "Concat", moments, {integer_valued("axis", 1)})}};
  added.finish();
  remove_dead_code(probe);
  finalize(probe);
  return probe;
}

void unfold_batch_norms(onnx::Model& model, std::span<const double> moments) {
  model = with_marked_roles(model);
  Scope scope(model);
  NewNodes added(scope);
  Evaluator evaluator(scope);
  for (onnx::Node* conv : unfoldable(scope, evaluator)) {
    const size_t count = 2 * evaluator.value_of(conv->inputs[1]).shape()[0];
    const std::span<const double> own = moments.first(count);
    moments = moments.subspan(count);
    if (std::ranges::all_of(own, [](double value) { return std::isfinite(value); }))
      unfold(*conv, own, scope, evaluator, added);
  }
  added.finish();
  sort_nodes(model);
  remove_dead_code(model);
  finalize(model);
}

}  // namespace burnish::edit
