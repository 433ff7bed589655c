#include "edit/weights/designed_layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "edit/nodes.h"
#include "edit/weights/value_patterns.h"

namespace burnish::edit {
namespace {

/// Leaves room for rounding to float16.
constexpr double kSumTolerance = 2e-3;

/// A tensor as a matrix whose rows lie along its last axis longer than 1.
struct MatrixSummary {
  explicit MatrixSummary(const Tensor& tensor) {
    int64_t width = 1;
    for (const int64_t size : tensor.shape()) width = size > 1 ? size : width;
    row_sums.resize(tensor.size() / width);
    column_sums.resize(width);
    const std::vector<double> values = elements_of<double>(tensor);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      row_sums[i / width] += values[i];
      column_sums[i % width] += values[i];
      if (i / width != i % width) off_diagonal = std::max(off_diagonal, std::abs(values[i]));
      low = std::min(low, values[i]);
      high = std::max(high, values[i]);
    }
  }

  bool is_diagonal() const { return off_diagonal == 0; }

  static bool are_ones(const std::vector<double>& sums) {
    return std::ranges::all_of(sums, [](double sum) { return std::abs(sum - 1) <= kSumTolerance; });
  }

  std::vector<double> row_sums;
  std::vector<double> column_sums;
  /// The largest magnitude there.
  double off_diagonal = 0;
  double low = INFINITY;
  double high = -INFINITY;
};

/// A grid of coordinates, or a map from classes to classes, for a Softmax's result to weigh.
bool is_grid_or_class_map(const Tensor& tensor) {
  const MatrixSummary matrix(tensor);
  if (matrix.is_diagonal()) return false;
  const bool keeps_total = MatrixSummary::are_ones(matrix.row_sums) || MatrixSummary::are_ones(matrix.column_sums);
  // A weight in 16 bits that has barely moved from an identity or from one value has few values too.
  constexpr double kLeastExtent = 0.25;
  if (matrix.high - matrix.low < kLeastExtent) return false;
  if (matrix.low >= 0 && keeps_total) return true;
  return matrix.off_diagonal >= kLeastExtent &&
         (holds_zeros_and_ones(tensor) || has_few_values(tensor) || is_regular(tensor));
}

/// A permutation, or a matrix of running sums or of neighbours. Copies of an identity have a single 1 in every row or
/// in every column.
bool is_incidence_matrix(const Tensor& tensor) {
  const auto is_long = [](int64_t size) { return size > 1; };
  if (std::ranges::count_if(tensor.shape(), is_long) != 2 || !holds_zeros_and_ones(tensor)) return false;
  const MatrixSummary matrix(tensor);
  if (MatrixSummary::are_ones(matrix.row_sums) && MatrixSummary::are_ones(matrix.column_sums))
    return !matrix.is_diagonal();
  return std::ranges::max(matrix.row_sums) > 1 && std::ranges::max(matrix.column_sums) > 1;
}

/// Whether each filter reads one channel, and is a symmetric blur or a difference in whole numbers, as Sobel's is.
bool are_designed_filters(const Tensor& filters) {
  if (filters.shape()[1] != 1) return false;
  const std::vector<double> values = elements_of<double>(filters);
  const auto taps = static_cast<size_t>(filters.size() / filters.shape()[0]);
  const bool is_whole = counts_in_halves(filters);
  for (size_t start = 0; start < values.size(); start += taps) {
    const auto filter = std::span(values).subspan(start, taps);
    const auto [low, high] = std::ranges::minmax(filter);
    const double sum = std::accumulate(filter.begin(), filter.end(), 0.0);
    const bool blurs = low >= 0 && high < 1 && std::abs(sum - 1) <= kSumTolerance &&
                       std::equal(filter.begin(), filter.end(), filter.rbegin());
    if (low == high || (!blurs && (!is_whole || sum != 0))) return false;
  }
  return true;
}

/// The factors of a product or a convolution that scales each channel by itself. Empty for any other.
std::vector<double> channel_factors(const onnx::Node& layer, const Tensor& weights) {
  const Shape& shape = weights.shape();
  if (shape.size() < 2 || shape[0] < 2) return {};
  if (weights.size() == shape[0] && integer_attribute(layer, "group", 1) == shape[0])
    return elements_of<double>(weights);
  if (shape[0] != shape[1] || weights.size() != shape[0] * shape[1] || element_at(weights, 1) != 0) return {};
  MatrixSummary matrix(weights);
  return matrix.is_diagonal() ? std::move(matrix.row_sums) : std::vector<double>();
}

bool divides_by_deviations(const onnx::Node& layer, const Tensor& weights) {
  if (element_at(weights, 0) <= 0) return false;
  const std::vector<double> factors = channel_factors(layer, weights);
  if (factors.empty()) return false;
  const auto [low, high] = std::ranges::minmax(factors);
  return low > 0 && (low < high || low > 1);
}

/// An identity with a bias that no layer starts with, as super-resolution models have at both ends.
bool shifts_by_means(const onnx::Node& layer, const Tensor& weights, const Tensor& bias) {
  if (!is(layer, "Conv") || !holds_zeros_and_ones(weights) || channel_factors(layer, weights).empty()) return false;
  return std::ranges::all_of(elements_of<double>(bias), [](double mean) { return std::abs(mean) > 1; });
}

class DesignFinder {
 public:
  DesignFinder(const lower::ResolvedModel& resolved, const Uses& uses)
      : resolved_(resolved), uses_(uses), kinds_(resolved.slots.size()), origins_(resolved.slots.size()) {
    std::iota(origins_.begin(), origins_.end(), 0);
    for (const int input : resolved.main.inputs) kinds_[input] = Kind::Input;
  }

  std::unordered_map<size_t, Role> find() && {
    for (const lower::OperatorCall& call : resolved_.main.calls) {
      const Kind kind = visit(call);
      for (const int output : call.outputs) {
        if (output != lower::kNoSlot) kinds_[output] = kind;
      }
    }
    // The only layer of a model is what the user means to train.
    if (layers_ < 2) found_.clear();
    found_.merge(bounds_);
    return std::move(found_);
  }

 private:
  /// A result is of the last kind among its operands. `Scaled` is an input that a layer has divided by its deviations.
  enum class Kind { Static, Input, Scaled, Hidden };

  Kind visit(const lower::OperatorCall& call) {
    const onnx::Node& node = *call.node;
    Kind kind = call.blocks.empty() ? Kind::Static : Kind::Hidden;
    for (const int input : call.inputs) {
      if (input != lower::kNoSlot) kind = std::max(kind, kinds_[input]);
    }
    if (kind == Kind::Static || is(node, {"Shape", "Size"})) {
      if (is(node, {"Identity", "Cast", "Transpose"}) && stored(call, 0) != nullptr) {
        origins_[call.outputs[0]] = origins_[call.inputs[0]];
      }
      return Kind::Static;
    }
    if (is(node, {"MatMul", "Gemm", "Einsum", "Conv"})) return visit_layer(call, kind != Kind::Hidden);
    if (is(node, {"ConvTranspose", "RNN", "GRU", "LSTM"})) ++layers_;
    if (kind == Kind::Hidden) return kind;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (kind == Kind::Scaled && is(node, {"Add", "Sub"})) note_shift(call, i);
      if (is(node, {"Min", "Max"}) && stored(call, i) != nullptr) bounds_[origins_[call.inputs[i]]] = Role::Statistic;
    }
    const bool prepares = is_reshaping(node) || is_arithmetic(node) ||
                          is(node, {"Identity", "Cast", "Transpose", "Slice", "Split", "Concat", "Pad", "Resize", "Min",
                                    "Max", "Clip", "IsNaN", "Where", "Log"});
    return prepares ? Kind::Input : Kind::Hidden;
  }

  Kind visit_layer(const lower::OperatorCall& call, bool reads_input) {
    const size_t place = stored(call, 1) != nullptr || is(*call.node, "Conv") ? 1 : 0;
    const Tensor* weights = stored(call, place);
    if (weights == nullptr) return Kind::Hidden;
    ++layers_;
    const size_t slot = origins_[call.inputs[place]];
    const Tensor* bias = stored(call, 2);
    if ((reads_input && divides_by_deviations(*call.node, *weights)) ||
        (bias != nullptr && shifts_by_means(*call.node, *weights, *bias))) {
      found_[slot] = Role::Statistic;
      note_shift(call, 2);
      if (reads_input) return bias == nullptr ? Kind::Scaled : Kind::Input;
    } else if (uses_.of_slot[slot].has(kAveraged) && is_grid_or_class_map(*weights)) {
      found_[slot] = Role::Pattern;
    } else if (is(*call.node, "Conv") ? weights->shape().size() > 2 && are_designed_filters(*weights)
                                      : is_incidence_matrix(*weights)) {
      found_[slot] = Role::Pattern;
    }
    return Kind::Hidden;
  }

  void note_shift(const lower::OperatorCall& call, size_t place) {
    const Tensor* shift = stored(call, place);
    // An exporter may have merged a bias of zeros with those of other layers.
    if (shift != nullptr && is_vector(shift->shape()) && uniform_value(*shift) != 0) {
      found_[origins_[call.inputs[place]]] = Role::Statistic;
    }
  }

  /// Null unless the operand is a tensor that could learn, or a copy of one.
  const Tensor* stored(const lower::OperatorCall& call, size_t place) const {
    if (place >= call.inputs.size() || call.inputs[place] == lower::kNoSlot) return nullptr;
    const lower::Slot& slot = resolved_.slots[origins_[call.inputs[place]]];
    return slot.trainable && slot.stored.size() > 0 ? &slot.stored : nullptr;
  }

  const lower::ResolvedModel& resolved_;
  const Uses& uses_;
  std::vector<Kind> kinds_;
  /// For each slot, the stored one that it is a copy, a Cast or a Transpose of, or its own.
  std::vector<size_t> origins_;
  int64_t layers_ = 0;
  std::unordered_map<size_t, Role> found_;
  std::unordered_map<size_t, Role> bounds_;
};

}  // namespace

std::unordered_map<size_t, Role> find_designed_operands(const lower::ResolvedModel& resolved, const Uses& uses) {
  return DesignFinder(resolved, uses).find();
}

}  // namespace burnish::edit
