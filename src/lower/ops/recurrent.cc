// RNN, GRU and LSTM. The inputs of all time steps are projected in one product; a scan does the rest.
#include <functional>

#include "base/text.h"
#include "graph/quantized.h"
#include "graph/sizes.h"
#include "lower/arrays.h"
#include "lower/ops/activations.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

using Function = std::function<Value(Value)>;

/// Hands out the entries of activation_alpha or activation_beta to the activations that take one.
class Parameters {
 public:
  explicit Parameters(const std::vector<float>& values) : values_(values) {}
  float next(float fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  const std::vector<float>& values_;
  size_t used_ = 0;
};

Function activation_named(std::string_view spelled, Parameters& alphas, Parameters& betas) {
  const std::string name = lower_case(spelled);
  if (name == "sigmoid") return sigmoid;
  if (name == "tanh") return [](Value x) { return tanh(x); };
  if (name == "relu") return relu;
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "leakyrelu") return [a = alphas.next(0.01F)](Value x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") return [a = alphas.next(1)](Value x) { return thresholded_relu(x, a); };
  if (name == "elu") return [a = alphas.next(1)](Value x) { return elu(x, a); };
  if (name == "affine") return [a = alphas.next(1), b = betas.next(0)](Value x) { return x * a + b; };
  if (name == "scaledtanh") return [a = alphas.next(1), b = betas.next(1)](Value x) { return tanh(x * b) * a; };
  require(name == "hardsigmoid", "it names the unknown activation \"{}\"", name);
  return [a = alphas.next(0.2F), b = betas.next(0.5F)](Value x) { return hard_sigmoid(x, a, b); };
}

/// One direction of a layer.
struct Direction {
  const Context& node;
  int64_t hidden;
  /// [gates·hidden, hidden], and the bias that belongs to it, zero if there is none.
  Value recurrence;
  Value recurrence_bias;
  Value peepholes;
  std::span<const Function> activations;
  /// The scale and the zero point of a quantized recurrence, else nothing.
  Values quantization{};

  Value gate(size_t activation, Value x) const {
    return activations[activation](node.has("clip") ? clamp(x, -node.real("clip"), node.real("clip")) : x);
  }
};

/// What tells the three operators apart.
struct Cell {
  int64_t gates;
  size_t states;
  std::vector<std::string> default_activations;
  /// The part of the recurrence's bias that can join the input's, outside the scan.
  Value (*early_bias)(const Direction& direction);
  /// What each step reads of the weights: matrices, and vectors that are added to or multiplied with each sample.
  Values (*weights)(const Direction& direction);
  /// The next states, from the projected input [batch, gates·hidden]. All operands may have one more axis in front.
  Values (*step)(const Direction& direction, Value input, const Values& states, const Values& weights);
  /// Whether the matrices are bytes, as in DynamicQuantizeLSTM. They are then stored transposed.
  bool is_quantized = false;
};

/// x times a matrix. With its scale and zero point, that is of bytes, and x is quantized over its whole range first.
Value project(Value x, Value matrix, std::span<const Value> quantization) {
  if (quantization.empty()) return matmul(x, matrix);
  const Values a = dynamic_quantize(x);
  return cast(integer_matmul(a[0], a[2], matrix, quantization[1]), x.dtype()) * (a[1] * quantization[0]);
}

/// One direction's scale and zero point, from input `index` and the next.
Values quantization_of(const Context& node, size_t index, int64_t direction, Value matrix) {
  Values pair;
  for (const Value given : {node.input(index), node.input(index + 1)}) {
    pair.push_back(flatten(entry(given, 0, direction)));
    require(pair.back().size() == 1 || pair.back().size() == matrix.dim(0),
            "scales and zero points must be one for each direction, or for each of its {} columns", matrix.dim(0));
  }
  require(is_byte(matrix.dtype()) && pair[1].dtype() == matrix.dtype(), "its weights must be int8 or uint8");
  return pair;
}

Value whole_bias(const Direction& direction) { return direction.recurrence_bias; }

Values whole_recurrence(const Direction& direction) {
  Values weights = direction.peepholes ? split(direction.peepholes, 0, Dims(3, direction.hidden)) : Values();
  weights.insert(weights.begin(), transposed(direction.recurrence));
  weights.insert(weights.end(), direction.quantization.begin(), direction.quantization.end());
  return weights;
}

Values rnn_step(const Direction& direction, Value input, const Values& states, const Values& weights) {
  return {direction.gate(0, matmul(states[0], weights[0]) + input)};
}

Values lstm_step(const Direction& direction, Value input, const Values& states, const Values& weights) {
  enum { kInput, kOutput, kForget, kCandidate };
  const Value recurred = project(states[0], weights[0], std::span(weights).last(direction.quantization.size()));
  const Values sums = split(recurred + input, -1, Dims(4, direction.hidden));
  const auto gate = [&](int64_t index, Value cell) {
    return direction.gate(0, direction.peepholes ? sums[index] + weights[1 + index] * cell : sums[index]);
  };
  const Value admitted = gate(kInput, states[1]);
  const Value kept = direction.node.flag("input_forget") ? 1.0 - admitted : gate(kForget, states[1]);
  const Value cell = kept * states[1] + admitted * direction.gate(1, sums[kCandidate]);
  return {gate(kOutput, cell) * direction.activations[2](cell), cell};
}

bool resets_late(const Direction& direction) { return direction.node.flag("linear_before_reset"); }

Value gru_early_bias(const Direction& direction) {
  const int64_t late = resets_late(direction) ? direction.hidden : 0;
  return pad_axis(pad_axis(direction.recurrence_bias, 0, 0, -late, 0), 0, 0, late, 0);
}

Values gru_weights(const Direction& direction) {
  const Dims sizes{2 * direction.hidden, direction.hidden};
  if (resets_late(direction)) return {transposed(direction.recurrence), split(direction.recurrence_bias, 0, sizes)[1]};
  const Values parts = split(direction.recurrence, 0, sizes);
  return {transposed(parts[0]), transposed(parts[1])};
}

Values gru_step(const Direction& direction, Value input, const Values& states, const Values& weights) {
  const int64_t hidden = direction.hidden;
  const Values inputs = split(input, -1, Dims(3, hidden));
  const Value recurred = matmul(states[0], weights[0]);
  const Value update = direction.gate(0, inputs[0] + slice(recurred, -1, 0, hidden));
  const Value reset = direction.gate(0, inputs[1] + slice(recurred, -1, hidden, hidden));
  const Value memory = resets_late(direction) ? reset * (slice(recurred, -1, 2 * hidden, hidden) + weights[1])
                                              : matmul(reset * states[0], weights[1]);
  const Value candidate = direction.gate(1, inputs[2] + memory);
  return {candidate + update * (states[0] - candidate)};
}

std::vector<Function> read_activations(const Context& node, const Cell& cell, int64_t directions) {
  const std::vector<std::string>& given = node.texts("activations");
  const std::vector<std::string>& names = given.empty() ? cell.default_activations : given;
  const size_t each = cell.default_activations.size();
  require(names.size() == each || names.size() == 2 * each, "it needs {} activations for each direction", each);
  Parameters alphas(node.reals("activation_alpha"));
  Parameters betas(node.reals("activation_beta"));
  std::vector<Function> functions;
  for (size_t i = 0; i < each * directions; ++i) {
    functions.push_back(i < names.size() ? activation_named(names[i], alphas, betas) : functions[i - each]);
  }
  return functions;
}

/// [time, batch, 1]: whether a step lies inside its sample's sequence. Absent if all are known to.
Value step_mask(const Context& node, Dim time, Dim batch) {
  const Value lengths = node.optional_input(4);
  if (!lengths) return {};
  require(lengths.size() == batch, "it needs one length for each of {} samples", batch);
  if ((lengths.is_constant() || known_sizes(lengths)) && node.host_sizes(4) == Dims(batch, time)) return {};
  return less(along_axis(iota(node.graph(), time), 0, 3), along_axis(cast(lengths, DType::Int64), 1, 3));
}

/// What one direction's scan takes. A second sequence is the mask.
struct Recurrence {
  Direction direction;
  Values initial;
  Values sequences;
  Values weights;
};

/// The last states, then the outputs of all steps.
Values run_direction(const Cell& cell, const Recurrence& recurrence, bool reverse) {
  const Direction& direction = recurrence.direction;
  const Values& sequences = recurrence.sequences;
  const auto step = [&](Graph& /*body*/, const Values& states, const Values& entries, const Values& weights) {
    Values next = cell.step(direction, entries[0], states, weights);
    next.push_back(next[0]);
    for (size_t i = 0; entries.size() > 1 && i < next.size(); ++i) {
      next[i] = select(entries[1], next[i], i < states.size() ? Operand(states[i]) : Operand(0.0));
    }
    return next;
  };
  Graph& graph = direction.node.graph();
  const Dim time = sequences[0].dim(0);
  if (time != 1) return scan(graph, time, recurrence.initial, sequences, recurrence.weights, reverse, step);
  // Streaming models take one step a call.
  Values entries;
  for (const Value sequence : sequences) entries.push_back(squeeze(sequence, 0));
  Values results = step(graph, recurrence.initial, entries, recurrence.weights);
  results.back() = unsqueeze(results.back(), 0);
  return results;
}

bool has_same_activations_both_ways(const Context& node, const Cell& cell) {
  const std::vector<std::string>& names = node.texts("activations");
  const auto each = std::ssize(cell.default_activations);
  return std::ssize(names) <= each || (std::equal(names.begin() + each, names.end(), names.begin()) &&
                                       !node.has("activation_alpha") && !node.has("activation_beta"));
}

/// Runs both directions as one scan. That halves the number of kernel calls and doubles their size, which suits threads
/// better.
std::vector<Values> run_both_ways(const Cell& cell, const Recurrence& forth, const Recurrence& back) {
  Recurrence both{forth.direction};
  for (size_t i = 0; i < forth.initial.size(); ++i)
    both.initial.push_back(stack({forth.initial[i], back.initial[i]}, 0));
  for (size_t i = 0; i < forth.sequences.size(); ++i) {
    both.sequences.push_back(stack({forth.sequences[i], flip(back.sequences[i], 0)}, 1));
  }
  for (size_t i = 0; i < forth.weights.size(); ++i) {
    const Value pair = stack({forth.weights[i], back.weights[i]}, 0);
    both.weights.push_back(pair.rank() == 2 ? unsqueeze(pair, 1) : pair);
  }
  std::vector<Values> results(2);
  for (const Value pair : run_direction(cell, both, false)) {
    for (const int64_t d : {0, 1}) results[d].push_back(entry(pair, -3, d));
  }
  results[1].back() = flip(results[1].back(), 0);
  return results;
}

/// Zeros stand in for an optional input that is omitted.
Value input_of_shape(const Context& node, size_t index, const Dims& shape) {
  constexpr size_t kRequiredInputs = 3;
  if (index >= kRequiredInputs && !node.has_input(index)) return full(node.graph(), node.input(0).dtype(), shape, 0);
  if (node.input(index).shape() != shape) fail("input {} must have the shape {}", index, to_string(shape));
  return node.input(index);
}

Values lower_recurrent(const Context& node, const Cell& cell) {
  // The first version of GRU's definition misspells the default direction.
  enum { kForward, kReverse, kBidirectional };
  const size_t order = node.choice("direction", {"forward", "reverse", "bidirectional", "foward"});
  const int64_t directions = order == kBidirectional ? 2 : 1;
  const bool batch_first = node.flag("layout");
  const auto swap_if_batch_first = [&](Value x) { return batch_first ? move_axis(x, 0, 1) : x; };
  const Value x = swap_if_batch_first(node.input(0, 3));
  const Dim batch = x.dim(1);
  const int64_t hidden = node.count("hidden_size", node.input(2, 3).dim(cell.is_quantized ? 1 : 2));
  const int64_t width = cell.gates * hidden;

  const auto stored = [&](size_t index, Dim depth) {
    return cell.is_quantized ? transposed(input_of_shape(node, index, {directions, depth, width}))
                             : input_of_shape(node, index, {directions, width, depth});
  };
  const Value projections = stored(1, x.dim(2));
  const Value matrices = stored(2, hidden);
  const Value biases = split_axis(input_of_shape(node, 3, {directions, 2 * width}), 1, {2, width});
  const Dims state_shape = batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  const std::vector<Function> activations = read_activations(node, cell, directions);
  const size_t each = cell.default_activations.size();

  std::vector<Recurrence> recurrences;
  for (int64_t d = 0; d < directions; ++d) {
    Direction direction{node,
                        hidden,
                        entry(matrices, 0, d),
                        entry(entry(biases, 0, d), 0, 1),
                        Value(),
                        std::span(activations).subspan(d * each, each)};
    if (node.has_input(7)) direction.peepholes = entry(input_of_shape(node, 7, {directions, 3 * hidden}), 0, d);
    const Value bias = entry(entry(biases, 0, d), 0, 0) + cell.early_bias(direction);
    const Value projection = entry(projections, 0, d);
    if (cell.is_quantized) direction.quantization = quantization_of(node, 10, d, direction.recurrence);
    const Values quantization = cell.is_quantized ? quantization_of(node, 8, d, projection) : Values();
    const Value projected = project(merge_axes(x, 0, 2), transposed(projection), quantization) + bias;
    Values sequences{split_axis(projected, 0, {x.dim(0), batch})};
    if (const Value mask = step_mask(node, x.dim(0), batch)) sequences.push_back(mask);
    Values initial;
    for (size_t i = 0; i < cell.states; ++i) {
      initial.push_back(entry(swap_if_batch_first(input_of_shape(node, 5 + i, state_shape)), 0, d));
    }
    recurrences.push_back({direction, initial, sequences, cell.weights(direction)});
  }

  std::vector<Values> results;
  if (directions == 2 && !cell.is_quantized && has_same_activations_both_ways(node, cell)) {
    results = run_both_ways(cell, recurrences[0], recurrences[1]);
  } else {
    for (int64_t d = 0; d < directions; ++d)
      results.push_back(run_direction(cell, recurrences[d], order == kReverse || d == 1));
  }
  const auto of_all_directions = [&](size_t index, int64_t axis) {
    Values parts;
    for (const Values& own : results) parts.push_back(own[index]);
    return stack(parts, axis);
  };

  const Value all_steps = of_all_directions(cell.states, 1);
  Values outputs{batch_first ? move_axis(all_steps, 2, 0) : all_steps};
  for (size_t i = 0; i < cell.states; ++i) outputs.push_back(swap_if_batch_first(of_all_directions(i, 0)));
  return outputs;
}

Values lower_rnn(const Context& node) {
  return lower_recurrent(node, {1, 1, {"Tanh"}, whole_bias, whole_recurrence, rnn_step});
}

Values lower_gru(const Context& node) {
  return lower_recurrent(node, {3, 1, {"Sigmoid", "Tanh"}, gru_early_bias, gru_weights, gru_step});
}

template <bool kIsQuantized>
Values lower_lstm(const Context& node) {
  return lower_recurrent(node,
                         {4, 2, {"Sigmoid", "Tanh", "Tanh"}, whole_bias, whole_recurrence, lstm_step, kIsQuantized});
}

const Family kRecurrentFamily("Recurrent layers",
                              {{"RNN", lower_rnn}, {"GRU", lower_gru}, {"LSTM", lower_lstm<false>}});

const Family kQuantizedRecurrentFamily(
    "Quantization",
    {{"DynamicQuantizeLSTM",
      lower_lstm<true>,
      {.differentiable = false,
       .max_inputs = 12,
       .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget"}}},
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
