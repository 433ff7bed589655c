#include "edit/heads/probabilities.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "edit/heads/estimators.h"
#include "edit/nodes.h"
#include "edit/storage.h"
#include "edit/weights/value_patterns.h"
#include "onnx/ml.h"

namespace burnish::edit {
namespace {

// What follows an activation is a few nodes long. The bound also ends a cycle.
constexpr int kMaxNodesAfterActivation = 24;
// Keras and others clip probabilities a little short of 0 and 1.
constexpr double kClippingMargin = 2e-3;

/// An interval that holds every element of a value, and the activation that the value goes back to.
struct Bounds {
  double low = -INFINITY;
  double high = INFINITY;
  Probabilities source = Probabilities::None;

  bool spans_zero_to_one() const { return std::abs(low) <= kClippingMargin && std::abs(high - 1) <= kClippingMargin; }
  bool is_number() const { return low == high; }

  /// Smoothing narrows the range, a sigmoid's by as much at both ends. Any other range of a sigmoid is a quantity's.
  bool holds_probabilities() const {
    if (source == Probabilities::None) return false;
    if (spans_zero_to_one()) return true;
    const bool is_narrowed = low >= 0 && high <= 1 + kClippingMargin && high - low > 0.5;
    return is_narrowed && (source == Probabilities::Exclusive || std::abs(low + high - 1) <= kClippingMargin);
  }
};

constexpr Bounds kSoftmaxBounds{0, 1, Probabilities::Exclusive};

Probabilities common_source(const Bounds& a, const Bounds& b) { return std::max(a.source, b.source); }

Bounds operator+(const Bounds& a, const Bounds& b) { return {a.low + b.low, a.high + b.high, common_source(a, b)}; }
Bounds operator-(const Bounds& a) { return {-a.high, -a.low, a.source}; }

Bounds operator*(const Bounds& a, const Bounds& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, common_source(a, b)};
}

Bounds reciprocal_of(const Bounds& a) {
  return a.low >= 0 ? Bounds{1 / a.high, 1 / std::abs(a.low), a.source} : Bounds();
}

Bounds either_of(const Bounds& a, const Bounds& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), common_source(a, b)};
}

/// An Einsum of one operand that sums over none of its axes.
bool only_transposes(const onnx::Node& node) {
  const onnx::Attribute* attribute = node.find("equation");
  if (!is(node, "Einsum") || node.inputs.size() != 1 || attribute == nullptr || attribute->strings.empty())
    return false;
  const std::string& equation = attribute->strings[0];
  const size_t arrow = equation.find("->");
  return std::ranges::all_of(equation.substr(0, arrow), [&](char axis) {
    if (axis == ' ') return true;
    if (arrow != std::string::npos) return equation.find(axis, arrow) != std::string::npos;
    return axis == '.' || std::ranges::count(equation, axis) == 1;
  });
}

/// The bounds of probabilities times a matrix, if that picks, merges or mixes their classes.
Bounds mapped_to_classes(const Bounds& probabilities, const Tensor& matrix, bool is_transposed) {
  const Tensor wide = matrix.as(DType::Float64);
  const auto values = wide.values<double>();
  const int64_t width = matrix.shape()[1];
  std::vector<double> given(matrix.shape()[0]);
  std::vector<double> taken(width);
  for (int64_t i = 0; i < matrix.size(); ++i) {
    if (values[i] < 0) return {};
    given[i / width] += values[i];
    taken[i % width] += values[i];
  }
  if (is_transposed) std::swap(given, taken);
  const auto is_one = [](double sum) { return std::abs(sum - 1) <= kClippingMargin; };
  if (probabilities.source == Probabilities::Independent) {
    return std::ranges::all_of(taken, is_one) ? probabilities : Bounds();
  }
  if (taken.size() > 1 && std::ranges::all_of(given, is_one)) return kSoftmaxBounds;
  // Other numbers are the values of bins, whose mean is a quantity.
  if (!holds_zeros_and_ones(wide)) return {};
  return taken.size() > 1 && std::ranges::max(given) == 1 ? kSoftmaxBounds : Bounds{0, 1, Probabilities::Independent};
}

/// Each element of the result is one of the first input's, or a mean of some.
bool picks_or_averages(const onnx::Node& node) {
  return is_reshaping(node) || only_transposes(node) || onnx::is_ml(node, {"ArrayFeatureExtractor"}) ||
         is(node,
            {"Identity",      "Cast",       "CastLike",     "Dropout",        "Transpose",       "Expand",
             "Tile",          "Slice",      "Split",        "Gather",         "GatherElements",  "GatherND",
             "Resize",        "Upsample",   "DepthToSpace", "AveragePool",    "MaxPool",         "GlobalAveragePool",
             "GlobalMaxPool", "ReduceMean", "ReduceMax",    "QuantizeLinear", "DequantizeLinear"});
}

class BoundsFinder {
 public:
  /// Gives the bounds of what a branch or a function reads and does not define.
  using Outside = std::function<Bounds(const std::string&)>;

  BoundsFinder(const Scope& scope, int depth, Outside outside = nullptr)
      : scope_(scope), depth_(depth), outside_(std::move(outside)) {}

  Bounds of(const std::string& value) {
    if (const onnx::StoredTensor* stored = scope_.stored(value)) return of_elements(stored->data);
    if (outside_ && !scope_.defines(value)) return outside_(value);
    const onnx::Node* node = scope_.producer(value);
    if (node == nullptr || depth_ >= kMaxNodesAfterActivation) return {};
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    ++depth_;
    const Bounds bounds = of_result(*node, std::ranges::find(node->outputs, value) - node->outputs.begin());
    --depth_;
    return known_[value] = bounds;
  }

 private:
  static Bounds of_elements(const Tensor& tensor) {
    if (tensor.size() == 0) return {};
    const Tensor wide = tensor.as(DType::Float64);
    const auto [low, high] = std::ranges::minmax(wide.values<double>());
    return {low, high};
  }

  Bounds of_result(const onnx::Node& node, size_t result) {
    const auto input = [&](size_t slot) { return of(input_of(node, slot)); };
    if (is(node, "Softmax") || is_normalized_by_its_sum(node) || is_pair_of_complements(node)) return kSoftmaxBounds;
    if (onnx::is_ml(node, {"ZipMap"})) {
      // scikit-learn's ensembles divide their votes by the total in more ways than can be followed.
      const onnx::Node* last = scope_.producer(input_of(node, 0));
      return last != nullptr && is(*last, "Div") ? kSoftmaxBounds : input(0);
    }
    if (const Probabilities kind = probabilities_of_estimator(node); kind != Probabilities::None && result == 1)
      return {0, 1, kind};
    if (is(node, {"Sigmoid", "HardSigmoid"})) return {0, 1, Probabilities::Independent};
    if (is(node, {"Relu", "Softplus", "Abs"})) {
      return !is(node, "Softplus") && input(0).holds_probabilities() ? input(0) : Bounds{0, INFINITY};
    }
    // The second case is the start of 1 / (1 + exp(-z)).
    if (is(node, "Exp")) {
      return is_log_softmax(input_of(node, 0)) ? kSoftmaxBounds : Bounds{0, INFINITY, Probabilities::Independent};
    }
    if (picks_or_averages(node)) return input(0);
    if (is(node, "Clip")) return clipped(node);
    if (is(node, "Where")) return never_holds(input_of(node, 0)) ? input(2) : either_of(input(1), input(2));
    if (is(node, {"MatMul", "Gemm"})) return of_product(node);
    if (is(node, "Reciprocal")) return reciprocal_of(input(0));
    if (is(node, "Sub")) return input(0) + -input(1);
    if (is(node, "Mul")) return input(0) * input(1);
    if (is(node, "Div")) return input(0) * reciprocal_of(input(1));
    if (is(node, {"Add", "Sum", "Concat", "Mean", "Max", "Min"})) {
      Bounds all = input(0);
      for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
        all = is(node, {"Add", "Sum"}) ? all + input(slot) : either_of(all, input(slot));
      }
      return all;
    }
    if (is(node, "If"))
      return either_of(of_branch(node, "then_branch", result), of_branch(node, "else_branch", result));
    for (const onnx::Function& function : scope_.model().functions) {
      if (function.name == node.op_type && function.domain == node.domain && result < function.outputs.size()) {
        return of_body({.nodes = function.nodes}, function.outputs[result], [&](const std::string& name) {
          return input(std::ranges::find(function.inputs, name) - function.inputs.begin());
        });
      }
    }
    return {};
  }

  Bounds clipped(const onnx::Node& clip) {
    const Bounds inner = of(input_of(clip, 0));
    const double low = std::max<double>(real_attribute(clip, "min", -INFINITY), of(input_of(clip, 1)).low);
    const double high = std::min<double>(real_attribute(clip, "max", INFINITY), of(input_of(clip, 2)).high);
    // A quantity that is only cut to this range is no probability.
    const Probabilities source = inner.holds_probabilities() ? inner.source : Probabilities::None;
    return {std::max(inner.low, low), std::min(inner.high, high), source};
  }

  /// A test for infinities in a value that has none, as in nan_to_num.
  bool never_holds(const std::string& condition) {
    const auto finds_none = [&](const std::string& name) {
      const onnx::Node* test = behind_broadcasts(name);
      return test != nullptr && is(*test, "IsInf") && of(input_of(*test, 0)).holds_probabilities();
    };
    const onnx::Node* both = behind_broadcasts(condition);
    return both != nullptr && is(*both, "And") ? std::ranges::any_of(both->inputs, finds_none) : finds_none(condition);
  }

  Bounds of_product(const onnx::Node& product) {
    const onnx::StoredTensor* matrix = scope_.stored(input_of(product, 1));
    const bool is_plain = input_of(product, 2).empty() && real_attribute(product, "alpha", 1) == 1;
    if (!is_plain || matrix == nullptr || matrix->data.shape().size() != 2 || matrix->data.size() == 0) return {};
    const Bounds left = of(input_of(product, 0));
    if (!left.holds_probabilities()) return {};
    return mapped_to_classes(left, matrix->data, integer_attribute(product, "transB", 0) != 0);
  }

  Bounds of_branch(const onnx::Node& node, std::string_view name, size_t result) {
    const onnx::Attribute* branch = node.find(name);
    if (branch == nullptr || branch->graphs.empty() || result >= branch->graphs[0].outputs.size()) return {};
    return of_body(branch->graphs[0], branch->graphs[0].outputs[result].name,
                   [&](const std::string& value) { return of(value); });
  }

  Bounds of_body(onnx::Graph body, const std::string& output, Outside outside) const {
    // Without the model's functions, so that calls which branch at every level cannot take exponential time.
    onnx::Model inner{scope_.model().ir_version, scope_.model().opsets, std::move(body)};
    lift_constants(inner);
    const Scope scope(inner);
    return BoundsFinder(scope, depth_, std::move(outside)).of(output);
  }

  /// The node behind a value, past those that only give it another shape or add a tiny number.
  const onnx::Node* behind_broadcasts(const std::string& value) {
    const onnx::Node* node = scope_.producer(value);
    for (int step = 0; node != nullptr && step < kMaxNodesAfterActivation; ++step) {
      const bool guards_zero = is(*node, {"Add", "Max", "Clip"}) && of(input_of(*node, 1)).is_number() &&
                               std::abs(of(input_of(*node, 1)).low) < 1e-4;
      if (!guards_zero && !is_reshaping(*node) && !is(*node, "Expand") && !keeps_values(*node)) break;
      node = scope_.producer(input_of(*node, 0));
    }
    return node;
  }

  /// A p-norm is exported with its powers even where p is 1.
  bool keeps_values(const onnx::Node& node) {
    if (!is(node, "Pow")) return is(node, {"Identity", "Cast"});
    const Bounds exponent = of(input_of(node, 1));
    return exponent.is_number() && exponent.low == 1;
  }

  /// Whether the value is x or |x|.
  bool is_magnitude_of(std::string value, const std::string& x) {
    for (int step = 0; value != x && step < kMaxNodesAfterActivation; ++step) {
      const onnx::Node* node = scope_.producer(value);
      if (node == nullptr || (!is(*node, "Abs") && !keeps_values(*node))) break;
      value = input_of(*node, 0);
    }
    return value == x;
  }

  /// x / sum(x) for x >= 0.
  bool is_normalized_by_its_sum(const onnx::Node& node) {
    const auto divides = [&](const std::string& x, const std::string& divisor) {
      const onnx::Node* sum = behind_broadcasts(divisor);
      return sum != nullptr && is(*sum, {"ReduceSum", "ReduceL1"}) && is_magnitude_of(input_of(*sum, 0), x) &&
             of(x).low >= 0;
    };
    if (onnx::is_ml(node, {"Normalizer"})) {
      const onnx::Attribute* norm = node.find("norm");
      return norm != nullptr && norm->strings == std::vector<std::string>{"L1"} && of(input_of(node, 0)).low >= 0;
    }
    if (is(node, "LpNormalization")) return integer_attribute(node, "p", 2) == 1 && of(input_of(node, 0)).low >= 0;
    if (is(node, "Div")) return divides(input_of(node, 0), input_of(node, 1));
    for (size_t slot = 0; slot < 2 && is(node, "Mul"); ++slot) {
      const onnx::Node* factor = behind_broadcasts(input_of(node, 1 - slot));
      if (factor != nullptr && is(*factor, "Reciprocal") && divides(input_of(node, slot), input_of(*factor, 0))) {
        return true;
      }
    }
    return false;
  }

  /// [1 - p, p], as scikit-learn gives two classes.
  bool is_pair_of_complements(const onnx::Node& node) {
    for (size_t slot = 0; slot < 2 && is(node, "Concat") && node.inputs.size() == 2; ++slot) {
      const onnx::Node* difference = scope_.producer(node.inputs[slot]);
      if (difference == nullptr || !is(*difference, "Sub") || input_of(*difference, 1) != node.inputs[1 - slot])
        continue;
      const Bounds one = of(input_of(*difference, 0));
      if (one.is_number() && one.low == 1 && of(node.inputs[1 - slot]).spans_zero_to_one()) return true;
    }
    return false;
  }

  /// The operator, or z - logsumexp(z).
  bool is_log_softmax(const std::string& value) {
    const onnx::Node* node = behind_broadcasts(value);
    if (node == nullptr || !is(*node, "Sub")) return node != nullptr && is(*node, "LogSoftmax");
    const onnx::Node* sum = behind_broadcasts(input_of(*node, 1));
    return sum != nullptr && is(*sum, "ReduceLogSumExp") && input_of(*sum, 0) == input_of(*node, 0);
  }

  const Scope& scope_;
  int depth_;
  Outside outside_;
  std::unordered_map<std::string, Bounds> known_;
};

}  // namespace

Probabilities find_probabilities(const Scope& scope, const std::string& value) {
  const Bounds bounds = BoundsFinder(scope, 0).of(value);
  return bounds.holds_probabilities() ? bounds.source : Probabilities::None;
}

}  // namespace burnish::edit
