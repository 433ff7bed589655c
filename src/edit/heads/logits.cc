#include "edit/heads/logits.h"

#include "edit/heads/probabilities.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/storage.h"
#include "onnx/ml.h"

namespace burnish::edit {
namespace {

using Activation = Logits::Activation;

bool keeps_order(const onnx::Node& node) {
  return is_reshaping(node) || is(node, {"Identity", "Cast"}) || onnx::is_ml(node, {"ZipMap"});
}

// The first node behind a value that `skips` does not accept, or null. The loop is bounded in case the graph has a
// cycle.
const onnx::Node* source_of(const Scope& scope, const std::string& value, bool (*skips)(const onnx::Node&)) {
  const onnx::Node* node = scope.producer(value);
  for (size_t steps = scope.graph().nodes.size(); node != nullptr && skips(*node) && steps > 0; --steps) {
    node = scope.producer(input_of(*node, 0));
  }
  return node;
}

// Exp(z) / ReduceSum(Exp(z)), as JAX's and some of TensorFlow's exports have it.
std::optional<Logits> spelled_out_softmax(const Scope& scope, const onnx::Node& division) {
  const onnx::Node* exponential = scope.producer(input_of(division, 0));
  const onnx::Node* sum = source_of(scope, input_of(division, 1),
                                    [](const onnx::Node& node) { return keeps_order(node) || is(node, "Expand"); });
  if (exponential == nullptr || !is(*exponential, "Exp") || sum == nullptr || !is(*sum, "ReduceSum") ||
      input_of(*sum, 0) != exponential->outputs[0]) {
    return std::nullopt;
  }
  int64_t axis = integer_attribute(*sum, "axes", INT64_MAX);
  if (const auto* axes = scope.stored(input_of(*sum, 1)); axes != nullptr && axes->data.size() == 1) {
    axis = axes->data.as(DType::Int64).values<int64_t>()[0];
  }
  if (axis == INT64_MAX) return std::nullopt;
  return Logits{Activation::Softmax, input_of(*exponential, 0), axis};
}

std::optional<Logits> before_activation(const Scope& scope, const onnx::Node* node) {
  if (node == nullptr) return std::nullopt;
  if (is(*node, "Sigmoid")) return Logits{Activation::Sigmoid, input_of(*node, 0)};
  if (is(*node, "Div")) return spelled_out_softmax(scope, *node);
  if (!is(*node, {"Softmax", "LogSoftmax"})) return std::nullopt;
  const bool is_old = opset_of(scope.model()) < 13;
  return Logits{is(*node, "Softmax") ? Activation::Softmax : Activation::LogSoftmax, input_of(*node, 0),
                integer_attribute(*node, "axis", is_old ? 1 : -1), is_old};
}

// Leaves `node` at the first one that does more than move elements.
std::vector<Logits::Transposition> skip_movement(const Scope& scope, const onnx::Node*& node) {
  constexpr size_t kMaxTranspositions = 8;
  std::vector<Logits::Transposition> moves;
  while (node != nullptr && is(*node, "Transpose") && moves.size() < kMaxTranspositions) {
    const onnx::Attribute* order = node->find("perm");
    moves.insert(moves.begin(), {input_of(*node, 0), order != nullptr ? order->ints : Axes()});
    node = source_of(scope, input_of(*node, 0), keeps_order);
  }
  return moves;
}

}  // namespace

Logits find_logits(const onnx::Model& model, const std::string& output) {
  const Logits plain{.value = find_output(model, output).name};
  onnx::Model lifted = model;
  lift_constants(lifted);
  const Scope scope(lifted);
  const onnx::Node* last = source_of(scope, plain.value, keeps_order);
  const bool is_logarithm = last != nullptr && is(*last, "Log");
  if (is_logarithm) last = source_of(scope, input_of(*last, 0), keeps_order);
  std::vector<Logits::Transposition> moves = skip_movement(scope, last);
  std::optional<Logits> logits = before_activation(scope, last);
  if (logits && (!is_logarithm || logits->activation == Activation::Softmax)) {
    if (is_logarithm) logits->activation = Activation::LogSoftmax;
    logits->transpositions = std::move(moves);
    return *logits;
  }
  const Probabilities found = find_probabilities(scope, plain.value);
  if (found == Probabilities::None) return plain;
  return {found == Probabilities::Exclusive ? Activation::Softmax : Activation::Sigmoid, ""};
}

}  // namespace burnish::edit
