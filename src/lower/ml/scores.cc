#include "lower/ml/scores.h"

#include <numbers>

#include "base/deferred.h"
#include "lower/stored.h"
#include "onnx/strings.h"

namespace burnish::lower {
namespace {

/// Scores of 0 stay 0.
Value softmax_of_nonzero(Value scores) {
  const Value shifted = exp(scores - reduce(scores, Combine::Max, {1}));
  const Value kept = select(greater(abs(scores), 1e-7), shifted, 0.0);
  return kept / sum(kept, {1});
}

/// By Winitzki's approximation of the inverse error function, as in ONNX's reference and in ONNX Runtime.
Value probit(Value p) {
  constexpr double kA = 0.147;
  const Value x = 2 * p - 1;
  const Value logarithm = log((1 - x) * (1 + x));
  const Value middle = 0.5 * logarithm + 2 / (std::numbers::pi * kA);
  const Value magnitude = sqrt(sqrt(middle * middle - logarithm / kA) - middle) * std::numbers::sqrt2;
  return select(less(x, 0.0), -magnitude, magnitude);
}

}  // namespace

Tensor tensor_attribute(const NodeInfo& node, std::string_view name) {
  const Tensor tensor = decode(node.tensor(name));
  require(static_cast<bool>(tensor), "attribute {} has the wrong type", name);
  return read_whole(tensor).reshaped({tensor.size()});
}

Value as_rows(Value x) {
  require(x.rank() == 1 || x.rank() == 2, "its input must be one sample, or a row for each");
  return x.rank() == 1 ? unsqueeze(x, 0) : x;
}

Value weighted_sums(Value rows, const Tensor& weights) {
  require(rows.dim(1) == weights.shape()[1], "it takes {} features", weights.shape()[1]);
  return matmul(rows, transposed(rows.graph().constant(weights)));
}

PostTransform post_transform_of(const NodeInfo& node) {
  return static_cast<PostTransform>(
      node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Value transformed(Value scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::Softmax: return softmax(scores, 1);
    case PostTransform::Logistic: return sigmoid(scores);
    case PostTransform::SoftmaxZero: return softmax_of_nonzero(scores);
    case PostTransform::Probit: return probit(scores);
    case PostTransform::None: break;
  }
  return scores;
}

Value transformed_targets(Value scores, PostTransform transform) {
  return scores.dim(1) > 1 || transform == PostTransform::Probit ? transformed(scores, transform) : scores;
}

Value both_classes(Value second, bool is_probability, PostTransform transform) {
  const Value margins = second * table(second.graph(), second.dtype(), {2}, {-1, 1});
  if (transform == PostTransform::Logistic) return sigmoid(margins);
  if (!is_probability && transform != PostTransform::Probit) return margins;
  const Value probabilities = margins + table(second.graph(), second.dtype(), {2}, {1, 0});
  return transform == PostTransform::Probit ? probit(probabilities) : probabilities;
}

Tensor class_labels(const NodeInfo& node) {
  const std::vector<std::string>& strings = node.texts("classlabels_strings");
  const std::vector<int64_t>& numbers =
      node.integers(node.has("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s");
  require(strings.empty() != numbers.empty(), "it needs class labels, either strings or integers");
  return strings.empty() ? vector_of(numbers) : onnx::string_codes(strings);
}

Value chosen_labels(const Tensor& labels, Value choices) {
  return gather(choices.graph().constant(labels), cast(squeeze(choices, 1), DType::Int64), 0);
}

ElementType label_then_scores(const NodeInfo& node, size_t output) {
  if (output > 0) return ElementType::Float32;
  return node.texts("classlabels_strings").empty() ? ElementType::Int64 : ElementType::String;
}

}  // namespace burnish::lower
