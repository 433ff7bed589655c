// Support vector machines, in the layout of LIBSVM.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/host_call.h"
#include "kernels/distances.h"
#include "lower/ml/scores.h"

namespace burnish::lower {
namespace {

/// A list of floats as a matrix.
Tensor matrix_attribute(const NodeInfo& node, std::string_view name, int64_t rows) {
  const Tensor all = vector_of(node.reals(name));
  require(all.size() > 0 && all.size() % rows == 0, "attribute {} does not make {} rows", name, rows);
  return all.reshaped({rows, all.size() / rows});
}

class SupportVectors {
 public:
  SupportVectors(const NodeInfo& node, int64_t count)
      : kernel_(static_cast<Kernel>(node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))),
        vectors_(matrix_attribute(node, "support_vectors", count)) {
    const std::vector<float>& given = node.reals("kernel_params");
    require(given.empty() || given.size() == parameters_.size(), "attribute kernel_params needs 3 values");
    std::ranges::copy(given, parameters_.begin());
  }

  /// [samples, vectors]
  Value similarities(Value x) const {
    const auto [gamma, offset, degree] = parameters_;
    if (kernel_ == Kernel::Rbf) return exp(squared_distances(x) * -gamma);
    const Value products = weighted_sums(x, vectors_);
    if (kernel_ == Kernel::Linear) return products;
    const Value base = products * gamma + offset;
    if (kernel_ == Kernel::Sigmoid) return tanh(base);
    return degree == 2 ? base * base : degree == 3 ? base * base * base : power(base, degree);
  }

 private:
  enum class Kernel { Linear, Polynomial, Rbf, Sigmoid };

  Value squared_distances(Value x) const {
    require(x.dim(1) == vectors_.shape()[1], "it takes {} features", vectors_.shape()[1]);
    const auto measure = [](std::span<const Tensor> operands, std::span<Tensor> results) {
      kernels::squared_distances(operands[0], operands[1], results[0], *host_call_pool);
    };
    const Type type{DType::Float32, {x.dim(0), vectors_.shape()[0]}};
    return x.graph().add(Op::HostCall, HostCallAttrs{"distances", measure, {type}},
                         {x, transposed(x.graph().constant(vectors_))})[0];
  }

  Kernel kernel_;
  Tensor vectors_;
  std::array<float, 3> parameters_{};
};

struct SvmRegressor {
  explicit SvmRegressor(const NodeInfo& node) : coefficients(matrix_attribute(node, "coefficients", 1)) {
    post_transform_of(node);  // ONNX Runtime applies none
    require(!node.reals("rho").empty(), "it needs attribute rho");
    if (node.integer("n_supports", 0) == 0) return;
    require(node.integer("n_supports") == coefficients.size(), "it needs a coefficient for each support vector");
    vectors.emplace(node, coefficients.size());
  }

  Tensor coefficients;
  /// Without them the coefficients weigh the features.
  std::optional<SupportVectors> vectors;
};

Value lower_svm_regressor(const Context& node) {
  const auto& [coefficients, vectors] = prepared<SvmRegressor>(node);
  const Value x = cast(as_rows(node.input(0)), DType::Float32);
  const Value y = weighted_sums(vectors ? vectors->similarities(x) : x, coefficients) + node.reals("rho")[0];
  return node.flag("one_class") ? select(greater(y, 0.0), scalar_like(y, 1), -1.0) : y;
}

/// The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise coupling":
/// minimizes pᵀ·Q·p for a p that adds up to 1, one element at a time. It stops where LIBSVM does, whose results are
/// therefore not quite the minimum. `wins[i][j]` is the probability of class i against class j, and 0 where i is j.
void couple(const float* wins, std::span<float> probabilities) {
  constexpr int kMostSweeps = 100;
  const size_t classes = probabilities.size();
  const double tolerance = 0.005 / static_cast<double>(classes);
  std::vector<double> q(classes * classes), p(classes, 1 / static_cast<double>(classes)), qp(classes);
  for (size_t i = 0; i < classes; ++i) {
    for (size_t j = 0; j < classes; ++j) {
      const double loss = wins[j * classes + i];
      q[i * classes + j] -= loss * wins[i * classes + j];
      q[i * classes + i] += loss * loss;
    }
  }
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    for (size_t i = 0; i < classes; ++i) qp[i] = std::inner_product(p.begin(), p.end(), &q[i * classes], 0.0);
    double objective = std::inner_product(p.begin(), p.end(), qp.begin(), 0.0);
    if (std::ranges::all_of(qp, [&](double slope) { return std::abs(slope - objective) < tolerance; })) break;
    for (size_t i = 0; i < classes; ++i) {
      const double* row = &q[i * classes];
      const double step = (objective - qp[i]) / row[i], shrink = 1 / (1 + step);
      objective = (objective + step * (step * row[i] + 2 * qp[i])) * shrink * shrink;
      p[i] += step;
      for (size_t j = 0; j < classes; ++j) {
        qp[j] = (qp[j] + step * row[j]) * shrink;
        p[j] *= shrink;
      }
    }
  }
  std::ranges::copy(p, probabilities.begin());
}

void couple_rows(std::span<const Tensor> operands, std::span<Tensor> results) {
  const int64_t classes = results[0].shape()[1];
  host_call_pool->run_ranges(results[0].shape()[0], 64, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t row = begin; row < end; ++row) {
      couple(&operands[0].values<float>()[row * classes * classes],
             results[0].values<float>().subspan(row * classes, classes));
    }
  });
}

/// With support vectors it has a machine for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
class SvmClassifier {
 public:
  explicit SvmClassifier(const NodeInfo& node)
      : labels_(class_labels(node)),
        classes_(labels_.size()),
        transform_(post_transform_of(node)),
        rho_(vector_of(node.reals("rho"))),
        counts_(node.integers("vectors_per_class")) {
    int64_t total = 0;
    for (const int64_t count : counts_) {
      require(count >= 0 && count <= std::ssize(node.reals("coefficients")), "a class cannot have {} vectors", count);
      total += count;
    }
    if (total == 0) {
      require(rho_.size() > 0, "it needs attribute rho");
      coefficients_ = matrix_attribute(node, "coefficients", classes_);
      return;
    }
    const int64_t pairs = classes_ * (classes_ - 1) / 2;
    require(classes_ > 1 && std::ssize(counts_) == classes_, "it needs two classes or more, and vectors for each");
    require(rho_.size() == pairs, "attribute rho needs a value for each pair of classes");
    vectors_.emplace(node, total);
    coefficients_ = matrix_attribute(node, "coefficients", classes_ - 1);
    require(coefficients_.shape()[1] == total, "it needs {} coefficients for each support vector", classes_ - 1);
    slopes_ = vector_of(node.reals("prob_a"));
    offsets_ = vector_of(node.reals("prob_b"));
    require(slopes_.size() == offsets_.size() && (slopes_.size() == 0 || slopes_.size() == pairs),
            "attributes prob_a and prob_b need a value for each pair of classes");
  }

  Values classify(Value x) const {
    if (!vectors_) return classify_linearly(x);
    const Value decisions = decide(vectors_->similarities(x));
    const Value votes = sum(against_each(cast(greater(decisions, 0.0), DType::Float32)), {2});
    const Value label = chosen_labels(labels_, arg_extreme(squeeze(votes, 2), 1, true));
    if (slopes_.size() > 0) return {label, transformed(probabilities(decisions), transform_)};
    return {label, classes_ == 2 ? both_classes(decisions, transform_ != PostTransform::None, transform_)
                                 : transformed(decisions, transform_)};
  }

 private:
  Values classify_linearly(Value x) const {
    const Value scores = weighted_sums(x, coefficients_) + rho_.values<float>()[0];
    Value choices = arg_extreme(scores, 1, true);
    if (classes_ == 2) {
      const Value best = reduce(scores, Combine::Max, {1});
      const bool are_positive = std::ranges::min(coefficients_.values<float>()) >= 0;
      choices = select(are_positive ? greater_equal(best, 0.5) : greater(best, 0.0), 1.0, choices);
    }
    return {chosen_labels(labels_, choices), transformed_targets(scores, transform_)};
  }

  /// [samples, pairs]. A vector has a coefficient against each class but its own.
  Value decide(Value similarities) const {
    Graph& graph = similarities.graph();
    const Value coefficients = transposed(graph.constant(coefficients_));
    if (classes_ == 2) return matmul(similarities, coefficients) + graph.constant(rho_);
    Values parts;
    for (int64_t first = 0; const int64_t count : counts_) {
      parts.push_back(count == 0 ? full(graph, DType::Float32, {similarities.dim(0), classes_ - 1}, 0)
                                 : matmul(slice(similarities, 1, first, count), slice(coefficients, 0, first, count)));
      first += count;
    }
    std::vector<int64_t> of_first, of_second;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        of_first.push_back(i * (classes_ - 1) + j - 1);
        of_second.push_back(j * (classes_ - 1) + i);
      }
    }
    const Value all = concat(parts, 1);
    return take(all, of_first, 1) + take(all, of_second, 1) + graph.constant(rho_);
  }

  /// [samples, classes, classes], from the share of the first class of each pair. The second gets the rest.
  Value against_each(Value shares) const {
    const int64_t pairs = rho_.size();
    std::vector<int64_t> places(classes_ * classes_, 2 * pairs);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        places[i * classes_ + j] = pair;
        places[j * classes_ + i] = pairs + pair;
      }
    }
    const Value all = pad_axis(concat({shares, 1 - shares}, 1), 1, 0, 1, 0);
    return gather(all, shares.graph().constant(Tensor({classes_, classes_}, places)), 1);
  }

  Value probabilities(Value decisions) const {
    constexpr float kLeast = 1e-7F;
    Graph& graph = decisions.graph();
    const Value wins = sigmoid(-(decisions * graph.constant(slopes_) + graph.constant(offsets_)));
    return graph.add(Op::HostCall, HostCallAttrs{"couple", couple_rows, {{DType::Float32, {wins.dim(0), classes_}}}},
                     {against_each(clamp(wins, kLeast, 1 - kLeast))})[0];
  }

  Tensor labels_;
  int64_t classes_;
  PostTransform transform_;
  Tensor rho_;
  std::vector<int64_t> counts_;
  std::optional<SupportVectors> vectors_;
  Tensor coefficients_;
  /// Of the sigmoid that makes a probability of each pair's decision.
  Tensor slopes_;
  Tensor offsets_;
};

Values lower_svm_classifier(const Context& node) {
  return prepared<SvmClassifier>(node).classify(cast(as_rows(node.input(0)), DType::Float32));
}

const Family kSupportVectorsFamily(
    "Support vector machines",
    {{"SVMClassifier",
      lower_svm_classifier,
      {.types = label_then_scores,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
                     "prob_a prob_b rho support_vectors vectors_per_class",
       .prepare = prepare<SvmClassifier>}},
     {"SVMRegressor",
      lower_svm_regressor,
      {.types = always<ElementType::Float32>,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
       .prepare = prepare<SvmRegressor>}}},
    kMlDomain);

}  // namespace
}  // namespace burnish::lower
