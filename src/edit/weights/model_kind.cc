#include "edit/weights/model_kind.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "edit/nodes.h"
#include "edit/weights/roles.h"
#include "edit/weights/weights.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

bool holds_only(const Tensor& tensor, float value) {
  const Tensor floats = tensor.as(DType::Float32);
  return std::ranges::all_of(floats.values<float>(), [&](float one) { return std::abs(one - value) < 1e-4F; });
}

/// Training soon gives weights long tails. Uniform ones reach 1.73 times their root mean square.
bool looks_uniform(const Tensor& tensor) {
  const Tensor floats = tensor.as(DType::Float32);
  double squares = 0, largest = 0;
  for (const double value : floats.values<float>()) {
    squares += value * value;
    largest = std::max(largest, value * value);
  }
  return largest * static_cast<double>(tensor.size()) <= 4 * squares;
}

/// Frameworks start biases at 0 and scales at 1, or else draw all weights uniformly.
bool has_initial_weights(const onnx::Model& model) {
  constexpr int64_t kLeastElements = 32;
  int vectors = 0, constant = 0, matrices = 0, uniform = 0;
  for (const auto& [name, tensor, role] : find_roles(model)) {
    if (role != Role::Weight) continue;
    if (tensor.shape().size() == 1) {
      ++vectors;
      constant += holds_only(tensor, 0) || holds_only(tensor, 1) ? 1 : 0;
    } else if (tensor.size() >= kLeastElements) {
      ++matrices;
      uniform += looks_uniform(tensor) ? 1 : 0;
    }
  }
  return 2 * constant > vectors || 2 * uniform > matrices;
}

Statistics batch_norm_statistics(const onnx::Model& model) {
  constexpr size_t kVariance = 4;
  const TensorMap stored = stored_tensors(model);
  Statistics found = Statistics::None;
  for (const onnx::Node& node : model.graph.nodes) {
    if (!is(node, "BatchNormalization")) continue;
    const auto variance = stored.find(input_of(node, kVariance));
    if (variance == stored.end() || !holds_only(variance->second, 1)) return Statistics::Trained;
    found = Statistics::Untrained;
  }
  return found;
}

}  // namespace

ModelKind find_model_kind(const onnx::Model& model) {
  ModelKind kind{.statistics = batch_norm_statistics(model)};
  kind.is_untrained =
      kind.statistics == Statistics::Untrained || (kind.statistics == Statistics::None && has_initial_weights(model));
  std::unordered_set<std::string> after_softmax;
  const auto look_at = [&](const onnx::Node& node) {
    const bool follows =
        std::ranges::any_of(node.inputs, [&](const std::string& name) { return after_softmax.contains(name); });
    if (follows || is(node, "Softmax")) after_softmax.insert(node.outputs.begin(), node.outputs.end());
    kind.is_transformer |= (follows && is(node, {"MatMul", "Einsum"})) || node.op_type.ends_with("Attention") ||
                           node.op_type.ends_with("LayerNormalization") || is(node, "RMSNormalization");
    // `is` would miss a layer that gives only its last state.
    kind.is_recurrent |= node.op_type.ends_with("LSTM") || node.op_type == "GRU" || node.op_type == "RNN";
  };
  onnx::for_each_node(model.graph, look_at);
  for (const onnx::Function& function : model.functions) std::ranges::for_each(function.nodes, look_at);
  return kind;
}

}  // namespace burnish::edit
