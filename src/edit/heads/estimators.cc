#include "edit/heads/estimators.h"

#include <algorithm>

#include "base/error.h"
#include "edit/nodes.h"
#include "onnx/ml.h"

namespace burnish::edit {
namespace {

bool holds_trees(const onnx::Node& node) {
  return onnx::is_ml(node, {"TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"});
}

bool is_estimator(const onnx::Node& node) {
  return holds_trees(node) ||
         onnx::is_ml(node, {"LinearClassifier", "LinearRegressor", "SVMClassifier", "SVMRegressor"});
}

bool has_reals(const onnx::Node& node, std::string_view name) {
  return node.find(name) != nullptr && !node.find(name)->floats.empty();
}

}  // namespace

std::string why_estimator_cannot_train(const onnx::Model& model) {
  const std::vector<onnx::Node>& nodes = model.graph.nodes;
  const auto estimator = std::ranges::find_if(nodes.rbegin(), nodes.rend(), is_estimator);
  const auto is_layer = [](const onnx::Node& node) { return is(node, {"MatMul", "Gemm", "Conv"}); };
  if (estimator == nodes.rend() || std::ranges::any_of(nodes, is_layer)) return "";
  return fmt::format("the model is {} ({}), and burnish trains only networks; fit it again in the library that made it",
                     holds_trees(*estimator)                 ? "made of decision trees"
                     : estimator->op_type.starts_with("SVM") ? "a support vector machine"
                                                             : "a linear one without stored weights",
                     estimator->op_type);
}

Probabilities probabilities_of_estimator(const onnx::Node& node) {
  if (!onnx::is_ml(node, {"LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"})) return Probabilities::None;
  const onnx::Attribute* attribute = node.find("post_transform");
  const std::string transform = attribute != nullptr && !attribute->strings.empty() ? attribute->strings[0] : "NONE";
  if (transform.starts_with("SOFTMAX")) return Probabilities::Exclusive;
  if (transform == "LOGISTIC")
    return onnx::keys_of(node).names.size() == 2 ? Probabilities::Exclusive : Probabilities::Independent;
  // The leaves of a random forest hold shares of votes.
  const bool holds_shares = has_reals(node, "class_weights") && !has_reals(node, "base_values") &&
                            std::ranges::min(node.find("class_weights")->floats) >= 0;
  return transform == "NONE" && (holds_shares || has_reals(node, "prob_a")) ? Probabilities::Exclusive
                                                                            : Probabilities::None;
}

bool has_scores_without_order(const onnx::Model& model) {
  if (!onnx::imports_ml(model) || model.graph.outputs.empty()) return false;
  const onnx::Node* node = onnx::producer_behind(model, model.graph.outputs[0].name, {"Identity", "Cast"});
  return node != nullptr && onnx::is_ml(*node, {"SVMClassifier"}) && !has_reals(*node, "prob_a");
}

bool takes_missing_values(const onnx::Model& model) {
  return std::ranges::any_of(
      model.graph.nodes, [](const onnx::Node& node) { return holds_trees(node) || onnx::is_ml(node, {"Imputer"}); });
}

}  // namespace burnish::edit
