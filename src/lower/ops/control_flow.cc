// If, Loop and Scan. A loop becomes a scan where its body allows that, and is unrolled where it does not.
#include "graph/rewriter.h"
#include "lower/arrays.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

/// Loops of up to this many iterations are always unrolled.
constexpr int64_t kShortLoop = 4;
/// Each iteration of a while-loop has to run the graph so far, to learn its condition. After this many, the remaining
/// iterations are counted in one go.
constexpr int64_t kLongLoop = 64;

Value tensor_of(const Item& item) {
  require(static_cast<bool>(item.tensor), "its body must give a tensor as a condition or as a result to stack");
  return item.tensor;
}

bool is_true(const Context& node, Value condition) {
  require(condition.size() == 1, "a condition must be a single value");
  return node.host(condition).as(DType::Bool).values<bool>()[0];
}

/// A scan carries tensors only.
Values tensors_or_unroll(const Items& items) {
  Values tensors;
  for (const Item& item : items) {
    if (!item.tensor) throw NeedsUnrolling();
    tensors.push_back(item.tensor);
  }
  return tensors;
}

Items lower_if(const Context& node) {
  return node.walker().call(subgraph(node, is_true(node, node.input(0)) ? "then_branch" : "else_branch"), {});
}

/// The stack of no results, shaped as far as the body declares them.
Value empty_stack(const Context& node, const onnx::ValueInfo& declared) {
  Shape shape{0};
  for (size_t axis = 0; declared.shape && axis < declared.shape->size(); ++axis) {
    shape.push_back(std::max<int64_t>((*declared.shape)[axis].size, 0));
  }
  const DType dtype = declared.type == ElementType::Undefined ? DType::Float32 : working_type(declared.type);
  return full(node.graph(), dtype, shape, 0);
}

/// The results of a body, gathered along a new first axis.
class Stacks {
 public:
  Stacks(const Block& body, size_t first_output) : body_(body), first_(first_output) {
    require(first_ <= body.outputs.size(), "its body has too few outputs");
    parts_.resize(body.outputs.size() - first_);
  }

  /// Takes them from all of the body's outputs, for one iteration or already stacked for many.
  void add(const Items& outputs, bool are_stacked) {
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Value result = tensor_of(outputs[first_ + i]);
      parts_[i].push_back(are_stacked ? result : unsqueeze(result, 0));
    }
  }

  void append_to(Items& outputs, const Context& node) const {
    for (size_t i = 0; i < parts_.size(); ++i) {
      outputs.push_back(parts_[i].empty() ? empty_stack(node, body_.graph->outputs[first_ + i]) : concat(parts_[i], 0));
    }
  }

 private:
  const Block& body_;
  size_t first_;
  std::vector<Values> parts_;
};

/// The part of a scan's body that its first carry depends on. Most loops end by a counter, for which that part is
/// constant. Finding their length then neither repeats their work nor ties the graph to one input.
class ScanSlice {
 public:
  explicit ScanSlice(const Node& whole) : graph_(whole.outputs[0].graph()), body_(whole.attrs<ScanAttrs>().body) {
    const Values& inputs = body_->inputs();
    const auto carry_count = static_cast<size_t>(whole.attrs<ScanAttrs>().carries);
    std::vector<bool> taken(inputs.size());
    for (std::vector<size_t> found{0}; !found.empty();) {
      for (const size_t i : found) {
        taken[i] = true;
        (i < carry_count ? carries_ : invariants_).push_back(whole.inputs[i]);
        (i < carry_count ? carry_inputs_ : invariant_inputs_).push_back(inputs[i]);
        if (i < carry_count) outputs_.push_back(body_->outputs()[i]);
      }
      found.clear();
      const std::vector<bool> needed = needed_nodes(*body_, outputs_);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!taken[i] && needed[inputs[i].node().id]) found.push_back(i);
      }
    }
  }

  /// Adds `length` more iterations, and returns the carries after them.
  const Values& advance(int64_t length) {
    const auto copy = [this](Graph& body, const Values& carries, const Values& /*entries*/, const Values& invariants) {
      Rewriter rewriter(*body_, body);
      for (size_t i = 0; i < carries.size(); ++i) rewriter.bind(carry_inputs_[i], carries[i]);
      for (size_t i = 0; i < invariants.size(); ++i) rewriter.bind(invariant_inputs_[i], invariants[i]);
      return rewriter.copy(outputs_);
    };
    return carries_ = scan(graph_, length, carries_, {}, invariants_, false, copy);
  }

 private:
  Graph& graph_;
  std::shared_ptr<const Graph> body_;
  Values carries_;
  Values invariants_;
  Values carry_inputs_;
  Values invariant_inputs_;
  Values outputs_;
};

class Loop {
 public:
  explicit Loop(const Context& node)
      : node_(node),
        walker_(node.walker()),
        body_(subgraph(node, "body")),
        limit_(node.has_input(0) ? node.host_size(0) : Dim(std::numeric_limits<int64_t>::max())),
        stacks_(body_, std::max<size_t>(node.input_count(), 2) - 1) {
    for (size_t i = 2; i < node.input_count(); ++i) carries_.push_back(node.item(i));
  }

  Items run() {
    bool goes_on = limit_ > 0 && (!node_.has_input(1) || is_true(node_, node_.input(1)));
    if (!goes_on) find_shapes_of_empty_stacks();
    while (goes_on && !scan_the_rest()) goes_on = unroll_iteration();
    Items outputs = carries_;
    stacks_.append_to(outputs, node_);
    return outputs;
  }

 private:
  /// Returns the condition, the carries and the results to stack.
  Items call_body(Value index, const Items& carries) {
    Items arguments{index, scalar(index.graph(), DType::Bool, 1)};
    arguments.insert(arguments.end(), carries.begin(), carries.end());
    return walker_.call(body_, arguments);
  }

  Value next_index() const { return scalar(node_.graph(), DType::Int64, static_cast<double>(done_)); }

  bool unroll_iteration() {
    const Items results = call_body(next_index(), carries_);
    std::copy_n(results.begin() + 1, carries_.size(), carries_.begin());
    stacks_.add(results, false);
    walker_.hold(results);
    return ++done_ < limit_ && is_true(node_, tensor_of(results[0]));
  }

  /// Tried at the start, and once more when shapes that change at first have settled.
  bool scan_the_rest() {
    if ((done_ != 0 && done_ != kLongLoop) || limit_ - done_ <= kShortLoop) return false;
    if (scan_iterations(limit_ - done_, true)) return true;
    const std::optional<int64_t> rest = done_ == kLongLoop ? count_iterations() : std::nullopt;
    return rest && scan_iterations(*rest, false);
  }

  void find_shapes_of_empty_stacks() {
    try {
      scan_iterations(0, false);
    } catch (const Error&) {
      // A body that never runs need not fit its inputs. The declared shapes will do.
    }
  }

  /// The index and the carries, or nothing if a scan cannot carry them.
  std::optional<Values> scan_state() const {
    Values state{next_index()};
    for (const Item& carry : carries_) {
      if (!carry.tensor) return std::nullopt;
      state.push_back(carry.tensor);
    }
    return state;
  }

  Values call_in_scan(const Values& state) {
    return tensors_or_unroll(call_body(state[0], Items(state.begin() + 1, state.end())));
  }

  /// Adds `count` iterations as one scan, if that is possible. If `unless_it_may_stop`, the body must never say stop.
  bool scan_iterations(Dim count, bool unless_it_may_stop) {
    const std::optional<Values> state = scan_state();
    if (!state) return false;
    const std::optional<Values> results =
        walker_.try_scan(body_, count, *state, {}, [&](const Values& now, const Values& /*entries*/) {
          Values next = call_in_scan(now);
          if (unless_it_may_stop && !is_true(node_, next[0])) throw NeedsUnrolling();
          next[0] = now[0] + 1.0;
          return next;
        });
    if (!results) return false;
    std::copy_n(results->begin() + 1, carries_.size(), carries_.begin());
    stacks_.add({results->begin(), results->end()}, true);
    return true;
  }

  /// The next state if there is another iteration after this one, and else this state again.
  Values advance_or_stay(const Values& now) {
    Values next = call_in_scan(now);
    const Value advances = logical_and(as_scalar(next[0]), less(now[0], std::min<Dim>(limit_, kMaxElements) - 1));
    next[0] = now[0] + 1.0;
    next.resize(now.size());
    for (size_t i = 0; i < now.size(); ++i) {
      if (!(next[i].type() == now[i].type())) throw NeedsUnrolling();
      next[i] = select(advances, next[i], now[i]);
    }
    return next;
  }

  /// How many iterations are left, found by scans of doubling length. Once the loop has ended, such a scan repeats the
  /// last iteration, so the body never sees a state that the model would not reach.
  std::optional<int64_t> count_iterations() {
    const std::optional<Values> state = scan_state();
    const auto iteration = [&](const Values& now, const Values& /*entries*/) { return advance_or_stay(now); };
    const std::optional<Values> whole = state ? walker_.try_scan(body_, kLongLoop, *state, {}, iteration) : state;
    if (!whole || !(*whole)[0].is(Op::Scan)) return std::nullopt;
    ScanSlice counter((*whole)[0].node());
    int64_t reached = done_;
    for (int64_t length = kLongLoop;; length *= 2) {
      const Values& carries = counter.advance(length);
      walker_.hold({carries.begin(), carries.end()});
      const int64_t index = node_.host(carries[0]).values<int64_t>()[0];
      reached += length;
      if (index < reached) return index + 1 - done_;
    }
  }

  const Context& node_;
  Walker& walker_;
  const Block& body_;
  Dim limit_;
  int64_t done_ = 0;
  Items carries_;
  Stacks stacks_;
};

Items lower_loop(const Context& node) { return Loop(node).run(); }

/// Scans along axis 0. Returns the last states, then the stacks.
Values scan_body(const Context& node, const Values& states, const Values& sequences) {
  const Block& body = subgraph(node, "body");
  Stacks stacks(body, states.size());
  const Dim length = sequences[0].dim(0);
  for (const Value sequence : sequences) require(sequence.dim(0) == length, "its sequences differ in length");
  const auto call_body = [&](Items arguments, const Values& entries) {
    arguments.insert(arguments.end(), entries.begin(), entries.end());
    return node.walker().call(body, arguments);
  };
  const auto iteration = [&](const Values& now, const Values& entries) {
    return tensors_or_unroll(call_body({now.begin(), now.end()}, entries));
  };
  if (length == 0 || length > kShortLoop) {
    if (const auto results = node.walker().try_scan(body, length, states, sequences, iteration)) return *results;
  }
  Items outputs(states.begin(), states.end());
  for (int64_t i = 0; i < length; ++i) {
    Values entries;
    for (const Value sequence : sequences) entries.push_back(entry(sequence, 0, i));
    const Items results = call_body(outputs, entries);
    std::copy_n(results.begin(), outputs.size(), outputs.begin());
    stacks.add(results, false);
    node.walker().hold(results);
  }
  stacks.append_to(outputs, node);
  Values tensors;
  for (const Item& output : outputs) tensors.push_back(tensor_of(output));
  return tensors;
}

/// Entry `index` of a list whose entries are all 0 by default.
int64_t listed(const Context& node, std::string_view attribute, size_t index) {
  const std::vector<int64_t>& list = node.integers(attribute);
  require(list.empty() || index < list.size(), "attribute {} is too short", attribute);
  return list.empty() ? 0 : list[index];
}

Value flip_if(bool reversed, Value x) { return reversed ? flip(x, 0) : x; }

/// At opset 8 everything has a batch axis, and each sample its own length.
Values lower_batched_scan(const Context& node, size_t first_sequence) {
  require(first_sequence > 0, "its first input must be the lengths, or empty");
  const int64_t batch = node.input(first_sequence).dim(0);
  const int64_t longest = node.input(first_sequence).dim(1);
  const Shape lengths = node.host_integers(0);
  require(batch > 0 && (lengths.empty() || std::ssize(lengths) == batch), "it needs samples, and a length for each");
  std::vector<Values> samples;
  for (int64_t sample = 0; sample < batch; ++sample) {
    const int64_t length = lengths.empty() ? longest : lengths[sample];
    Values states;
    Values sequences;
    for (size_t i = 1; i < node.input_count(); ++i) {
      const Value x = entry(node.input(i), 0, sample);
      if (i < first_sequence) {
        states.push_back(x);
      } else {
        sequences.push_back(flip_if(listed(node, "directions", sequences.size()) != 0, slice(x, 0, 0, length)));
      }
    }
    const Values results = scan_body(node, states, sequences);
    samples.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      samples[i].push_back(i < states.size() ? results[i] : pad_axis(results[i], 0, 0, longest - length, 0));
    }
  }
  Values outputs;
  for (const Values& parts : samples) outputs.push_back(stack(parts, 0));
  return outputs;
}

Values lower_scan(const Context& node) {
  const auto scanned = static_cast<size_t>(node.count("num_scan_inputs"));
  require(scanned <= node.input_count(), "it has fewer inputs than num_scan_inputs");
  const size_t first_sequence = node.input_count() - scanned;
  if (node.opset() < 9) return lower_batched_scan(node, first_sequence);
  Values states = node.inputs();
  Values sequences;
  for (size_t i = 0; i < scanned; ++i) {
    const Value sequence = move_axis(states[first_sequence + i], listed(node, "scan_input_axes", i), 0);
    sequences.push_back(flip_if(listed(node, "scan_input_directions", i) != 0, sequence));
  }
  states.resize(first_sequence);
  Values outputs = scan_body(node, states, sequences);
  for (size_t i = 0; first_sequence + i < outputs.size(); ++i) {
    Value& stacked = outputs[first_sequence + i];
    stacked = flip_if(listed(node, "scan_output_directions", i) != 0, stacked);
    stacked = move_axis(stacked, 0, listed(node, "scan_output_axes", i));
  }
  return outputs;
}

const Family kControlFlowFamily(
    "Control flow",
    {
        {"If", lower_if, {.note = "The branch that is taken is the one that trains."}},
        {"Loop", lower_loop, {.note = "Compiled once, unless its body changes shapes or branches on data."}},
        {"Scan", lower_scan},
    });

}  // namespace
}  // namespace burnish::lower
