#include <algorithm>
#include <atomic>

#include "graph/host_call.h"
#include "lower/ml/scores.h"
#include "lower/ml/tree_attributes.h"

namespace burnish::lower {
namespace {

using kernels::Trees;

/// In the order of TreeEnsemble's `aggregate_function`.
enum class Aggregate { Average, Sum, Min, Max };

/// Float32 only where that loses nothing of the input or the thresholds.
DType tree_precision(const NodeInfo& node) {
  const auto is_double = [&](std::string_view name) {
    return node.has(name) && node.tensor(name).type == ElementType::Float64;
  };
  const bool may_be_double = node.input_type(0) == ElementType::Float64 || node.input_type(0) == ElementType::Undefined;
  const bool has_doubles =
      is_double("nodes_values_as_tensor") || is_double("nodes_splits") || is_double("membership_values");
  return may_be_double || has_doubles ? DType::Float64 : DType::Float32;
}

class Ensemble {
 public:
  Ensemble() = default;
  Ensemble(const NodeInfo& node, Trees trees, Aggregate aggregate, std::vector<double> base_values)
      : dtype_(tree_precision(node)),
        targets_(trees.targets),
        divisor_(aggregate == Aggregate::Average ? std::max<size_t>(trees.roots.size(), 1) : 1),
        base_values_(std::move(base_values)) {
    static std::atomic<int64_t> ensembles = 0;
    name_ = std::make_shared<const std::string>(fmt::format("trees {}", ++ensembles));
    trees.combine = aggregate == Aggregate::Min   ? Combine::Min
                    : aggregate == Aggregate::Max ? Combine::Max
                                                  : Combine::Sum;
    forest_ = kernels::Forest::build(trees, dtype_);
  }

  /// [samples, targets], before the post transform.
  Value scores(Value input) const {
    const Value x = cast(as_rows(input), dtype_);
    const int64_t features = std::max<int64_t>(forest_->features(), 1);
    require(x.dim(1) >= features, "it takes at least {} features", features);
    Graph& graph = x.graph();
    const auto score = [forest = forest_, name = name_](std::span<const Tensor> operands, std::span<Tensor> results) {
      forest->score(operands[0], results[0], *host_call_pool);
    };
    const Value totals =
        graph.add(Op::HostCall, HostCallAttrs{name_->c_str(), score, {{dtype_, {x.dim(0), targets_}}}}, {x})[0];
    const Value scores = divisor_ > 1 ? totals / static_cast<double>(divisor_) : totals;
    return base_values_.empty() ? scores : scores + table(graph, dtype_, {targets_}, base_values_);
  }

 private:
  DType dtype_ = DType::Float32;
  int64_t targets_ = 0;
  size_t divisor_ = 1;
  /// One for each target, or none.
  std::vector<double> base_values_;
  /// Programs tell HostCalls apart by their names, so each ensemble has its own.
  std::shared_ptr<const std::string> name_;
  std::shared_ptr<const kernels::Forest> forest_;
};

struct TreeRegressor {
  explicit TreeRegressor(const NodeInfo& node) {
    if (node.call().node->op_type == "TreeEnsemble") {
      const int64_t aggregate = node.integer("aggregate_function", 1), post = node.integer("post_transform", 0);
      require(aggregate >= 0 && aggregate <= 3, "attribute aggregate_function cannot be {}", aggregate);
      require(post >= 0 && post <= 4, "attribute post_transform cannot be {}", post);
      ensemble = {node, read_linked_trees(node), static_cast<Aggregate>(aggregate), {}};
      transform = static_cast<PostTransform>(post);
      return;
    }
    constexpr Aggregate kAggregates[] = {Aggregate::Sum, Aggregate::Average, Aggregate::Min, Aggregate::Max};
    const int64_t targets = node.count("n_targets");
    std::vector<double> base_values = reals_or_tensor(node, "base_values");
    require(base_values.empty() || std::ssize(base_values) == targets, "it needs a base value for each target");
    ensemble = {node, read_numbered_trees(node, "target", targets),
                kAggregates[node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})],
                std::move(base_values)};
    transform = post_transform_of(node);
  }

  Ensemble ensemble;
  PostTransform transform = PostTransform::None;
};

Value lower_tree_regressor(const Context& node) {
  const auto& [ensemble, transform] = prepared<TreeRegressor>(node);
  return cast(transformed_targets(ensemble.scores(node.input(0)), transform), DType::Float32);
}

Value lower_tree_ensemble(const Context& node) {
  const auto& [ensemble, transform] = prepared<TreeRegressor>(node);
  require(is_float(node.input(0).dtype()), "its input must be of a float type");
  return cast(transformed_targets(ensemble.scores(node.input(0)), transform), node.input(0).dtype());
}

/// With two classes, most exporters give weights for one alone, and mean them for the second whichever they name.
struct TreeClassifier {
  enum class Form {
    /// A score for each class, of which the greatest wins.
    EachClass,
    /// One score, from which those of both classes follow.
    OneScore,
    /// Two scores, of which `column` has all weights and decides.
    OneColumn,
  };

  explicit TreeClassifier(const NodeInfo& node) : labels(class_labels(node)), transform(post_transform_of(node)) {
    Trees trees = read_numbered_trees(node, "class", labels.size());
    std::vector<double> base_values = reals_or_tensor(node, "base_values");
    require(std::ssize(base_values) <= labels.size(), "it has more base values than classes");
    if (labels.size() == 2 && !trees.weights.empty()) choose_binary_form(trees, base_values);
    if (!base_values.empty()) base_values.resize(trees.targets);
    ensemble = {node, std::move(trees), Aggregate::Sum, std::move(base_values)};
  }

  void choose_binary_form(Trees& trees, std::vector<double>& base_values) {
    column = trees.weights[0].target;
    if (std::ranges::count(trees.weights, column, &Trees::Weight::target) < std::ssize(trees.weights)) return;
    is_probability = std::ranges::all_of(trees.weights, [](const Trees::Weight& one) { return one.value >= 0; });
    if (column == 0 && base_values.size() < 2) {
      form = Form::OneScore;
      trees.targets = 1;
    } else {
      form = Form::OneColumn;
      if (!base_values.empty()) base_values[1 - column] = 0;
    }
  }

  Tensor labels;
  PostTransform transform;
  Ensemble ensemble;
  Form form = Form::EachClass;
  int32_t column = 0;
  /// Whether no weight is negative. Then the second class needs a score above 0.5, and else above 0.
  bool is_probability = false;
};

Values lower_tree_classifier(const Context& node) {
  using enum TreeClassifier::Form;
  const auto& [labels, transform, ensemble, form, column, is_probability] = prepared<TreeClassifier>(node);
  Value scores = ensemble.scores(node.input(0));
  const Value choices = form == EachClass ? arg_extreme(scores, 1, true)
                                          : greater(slice(scores, 1, column, 1), is_probability ? 0.5 : 0.0);
  scores = form == OneScore ? both_classes(scores, is_probability, transform) : transformed_targets(scores, transform);
  return {chosen_labels(labels, choices), cast(scores, DType::Float32)};
}

#define BURNISH_NODE_ATTRIBUTES                                                                          \
  "base_values base_values_as_tensor>=3 nodes_falsenodeids nodes_featureids nodes_hitrates "             \
  "nodes_hitrates_as_tensor>=3 nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids " \
  "nodes_truenodeids nodes_values nodes_values_as_tensor>=3 post_transform "

const Family kTreesFamily(
    "Trees",
    {{"TreeEnsemble",
      lower_tree_ensemble,
      {.differentiable = false,
       .max_inputs = 1,
       .attributes = "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
                     "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
                     "nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
       .prepare = prepare<TreeRegressor>}},
     {"TreeEnsembleClassifier",
      lower_tree_classifier,
      {.types = label_then_scores,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = BURNISH_NODE_ATTRIBUTES "class_ids class_nodeids class_treeids class_weights "
                                             "class_weights_as_tensor>=3 classlabels_int64s classlabels_strings",
       .prepare = prepare<TreeClassifier>}},
     {"TreeEnsembleRegressor",
      lower_tree_regressor,
      {.types = always<ElementType::Float32>,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = BURNISH_NODE_ATTRIBUTES "aggregate_function n_targets target_ids target_nodeids target_treeids "
                                             "target_weights target_weights_as_tensor>=3",
       .prepare = prepare<TreeRegressor>}}},
    kMlDomain);

#undef BURNISH_NODE_ATTRIBUTES

}  // namespace
}  // namespace burnish::lower
