#include "lower/ml/scores.h"

namespace burnish::lower {
namespace {

struct LinearModel {
  LinearModel(const NodeInfo& node, int64_t results) : transform(post_transform_of(node)) {
    const Tensor all = vector_of(node.reals("coefficients"));
    require(all.size() > 0 && all.size() % results == 0, "its coefficients do not make {} rows", results);
    coefficients = all.reshaped({results, all.size() / results});
    intercepts = vector_of(node.reals("intercepts"));
    require(intercepts.size() == 0 || intercepts.size() == results, "it needs {} intercepts, or none", results);
  }

  Value scores(Value x) const {
    const Value sums = weighted_sums(cast(as_rows(x), DType::Float32), coefficients);
    return intercepts.size() == 0 ? sums : sums + x.graph().constant(intercepts);
  }

  PostTransform transform;
  Tensor coefficients;
  Tensor intercepts;
};

struct LinearRegressor : LinearModel {
  explicit LinearRegressor(const NodeInfo& node) : LinearModel(node, node.count("targets", 1)) {}
};

Value lower_linear_regressor(const Context& node) {
  const auto& model = prepared<LinearRegressor>(node);
  return transformed_targets(model.scores(node.input(0)), model.transform);
}

/// Two classes may share one score, and then have one intercept.
struct LinearClassifier {
  explicit LinearClassifier(const NodeInfo& node)
      : labels(class_labels(node)),
        has_one_score(labels.size() == 2 && node.reals("intercepts").size() == 1),
        model(node, has_one_score ? 1 : labels.size()) {}

  Tensor labels;
  bool has_one_score;
  LinearModel model;
};

Values lower_linear_classifier(const Context& node) {
  const auto& [labels, has_one_score, model] = prepared<LinearClassifier>(node);
  const Value scores = model.scores(node.input(0));
  if (has_one_score) return {chosen_labels(labels, greater(scores, 0.0)), both_classes(scores, true, model.transform)};
  return {chosen_labels(labels, arg_extreme(scores, 1, true)), transformed_targets(scores, model.transform)};
}

const Family kLinearModelsFamily(
    "Linear models",
    {{"LinearClassifier",
      lower_linear_classifier,
      {.types = label_then_scores,
       .max_inputs = 1,
       .attributes = "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
       .prepare = prepare<LinearClassifier>}},
     {"LinearRegressor",
      lower_linear_regressor,
      {.types = always<ElementType::Float32>,
       .max_inputs = 1,
       .attributes = "coefficients intercepts post_transform targets",
       .prepare = prepare<LinearRegressor>}}},
    kMlDomain);

}  // namespace
}  // namespace burnish::lower
