#include "edit/convert/unfold.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "edit/evaluate.h"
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

onnx::Node unfold(onnx::Node& conv, std::span<const double> moments, Scope& scope, Evaluator& evaluator) {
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
  onnx::Node norm{
      .op_type = "BatchNormalization",
      .inputs = {scope.fresh_name(conv.outputs[0] + "_sums")},
      .outputs = conv.outputs,
      .attributes = {{.name = "epsilon", .kind = onnx::Attribute::Kind::Float, .floats = {kUnfoldedEpsilon}}}};
  for (const auto& [suffix, values] :
       {std::pair(".scale", &scale), {".shift", &bias}, {".mean", &mean}, {".variance", &variance}}) {
    onnx::StoredTensor tensor =
        make_stored(scope.fresh_name(bias_name + suffix), Tensor({channels}, *values).as(stored.dtype()));
    if (values == &scale || values == &bias) mark_role(tensor, Role::Weight);
    norm.inputs.push_back(tensor.name);
    scope.add_initializer(std::move(tensor));
  }
  conv.inputs.pop_back();
  conv.outputs = {norm.inputs[0]};
  return norm;
}

}  // namespace

std::optional<onnx::Model> model_of_moments(const onnx::Model& model) {
  onnx::Model probe = with_marked_roles(model);
  const Scope scope(probe);
  Evaluator evaluator(scope);
  std::vector<onnx::Node> added;
  const auto add = [&](const char* op, std::vector<std::string> inputs) {
    return added
        .emplace_back(onnx::Node{.op_type = op,
                                 .inputs = std::move(inputs),
                                 .outputs = {scope.fresh_name(fmt::format("moment {}", added.size()))}})
        .outputs[0];
  };
  std::vector<std::string> moments;
  for (const onnx::Node* conv : unfoldable(scope, evaluator)) {
    const std::string floats = add("Cast", {conv->outputs[0]});
    set_integer_attribute(added.back(), "to", static_cast<int>(DType::Float32));
    moments.push_back(add("GlobalAveragePool", {floats}));
    moments.push_back(add("GlobalAveragePool", {add("Mul", {floats, floats})}));
  }
  if (moments.empty()) return std::nullopt;
  probe.graph.outputs = {{.name = add("Concat", moments)}};
  set_integer_attribute(added.back(), "axis", 1);
  std::ranges::move(added, std::back_inserter(probe.graph.nodes));
  remove_dead_code(probe);
  finalize(probe);
  return probe;
}

void unfold_batch_norms(onnx::Model& model, std::span<const double> moments) {
  model = with_marked_roles(model);
  std::vector<onnx::Node> norms;
  Scope scope(model);
  Evaluator evaluator(scope);
  for (onnx::Node* conv : unfoldable(scope, evaluator)) {
    const size_t count = 2 * evaluator.value_of(conv->inputs[1]).shape()[0];
    const std::span<const double> own = moments.first(count);
    moments = moments.subspan(count);
    if (std::ranges::all_of(own, [](double value) { return std::isfinite(value); }))
      norms.push_back(unfold(*conv, own, scope, evaluator));
  }
  std::ranges::move(norms, std::back_inserter(model.graph.nodes));
  sort_nodes(model);
  remove_dead_code(model);
  finalize(model);
}

}  // namespace burnish::edit
