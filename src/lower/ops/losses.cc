#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

/// `log_probabilities` are [N, C, ...]; inputs 1 and 2 are the targets and the classes' weights.
Value negative_log_likelihood(const Context& node, Value log_probabilities) {
  const Value target = cast(node.input(1), DType::Int64);
  Dims samples = log_probabilities.shape();
  require(samples.size() >= 2, "it needs a batch axis and a class axis");
  samples.erase(samples.begin() + 1);
  require(target.shape() == samples, "it needs one target for each sample");

  const Value is_ignored = node.has("ignore_index")
                               ? equal(target, as_scalar(integers(node.graph(), {node.integer("ignore_index")})))
                               : full(node.graph(), DType::Bool, target.shape(), 0);
  const Value index = select(is_ignored, 0.0, target);
  const Value weight = node.has_input(2) ? gather(node.input(2, 1), index, 0) : scalar_like(log_probabilities, 1);
  const Value picked = squeeze(gather_elements(log_probabilities, unsqueeze(index, 1), 1), 1);
  const Value losses = select(is_ignored, 0.0, -picked * weight);
  const auto total = [](Value x) { return as_scalar(sum(flatten(x), {0})); };
  switch (node.choice("reduction", {"mean", "sum", "none"})) {
    case 0: return total(losses) / total(select(is_ignored, 0.0, weight));
    case 1: return total(losses);
    default: return losses;
  }
}

Value lower_negative_log_likelihood_loss(const Context& node) { return negative_log_likelihood(node, node.input(0)); }

Values lower_softmax_cross_entropy_loss(const Context& node) {
  const Value log_probabilities = log_softmax(node.input(0), 1);
  return {negative_log_likelihood(node, log_probabilities), log_probabilities};
}

constexpr Traits kLoss{.settings = inputs_at(2)};

const Family kLossesFamily("Losses", {
                                         {"NegativeLogLikelihoodLoss", lower_negative_log_likelihood_loss, kLoss},
                                         {"SoftmaxCrossEntropyLoss", lower_softmax_cross_entropy_loss, kLoss},
                                     });

}  // namespace
}  // namespace burnish::lower
