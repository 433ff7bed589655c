// A Scan's gradient is a Scan in the other direction. Each iteration computes the body again, from the carries that
// entered it and its small matrix products, and then the body's gradient.
#include <algorithm>
#include <map>

#include "autodiff/activity.h"
#include "autodiff/autodiff.h"
#include "autodiff/rules.h"
#include "graph/rewriter.h"
#include "graph/walk.h"

namespace burnish::autodiff {
namespace {

Values joined(std::initializer_list<Values> lists) {
  Values all;
  for (const Values& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Values part(const Values& values, size_t first, size_t last) { return {values.begin() + first, values.begin() + last}; }

/// The body and its gradient, as a graph of its own. Its inputs are the body's, and then the seeds.
struct BackwardBody {
  GraphPtr graph;
  /// By the body's output; absent where no gradient arrives.
  Values seeds;
  /// By the body's input; absent where none is made.
  Values gradients;
  /// The products that are cheaper to keep than to compute again: each in the body, and in this graph.
  std::vector<std::pair<Value, Value>> products;
};

/// A recurrent layer's gates, with what is added to them. They take no more memory than the Scan's operands do,
/// roughly.
Values products_to_keep(const ScanAttrs& attrs) {
  const Graph& body = *attrs.body;
  Dim room = 0;
  for (int slot = 0; slot < attrs.carries + attrs.sequences; ++slot) room += 2 * body.inputs()[slot].size();
  const Readers readers(body);
  Values products;
  for (const Node& node : body.nodes()) {
    Value sum = node.outputs[0];
    if (node.op != Op::MatMul || node.is_constant || !readers.is_needed(node) || sum.size() > room) continue;
    const Node* reader = readers.sole(sum);
    if (reader != nullptr && reader->outputs[0].is(Fn::Add) && reader->outputs[0].size() == sum.size())
      sum = reader->outputs[0];
    if (std::ranges::find(products, sum) != products.end()) continue;
    room -= sum.size();
    products.push_back(sum);
  }
  return products;
}

BackwardBody differentiate_body(const ScanAttrs& attrs, const std::vector<bool>& active,
                                const std::vector<bool>& seeded) {
  const Graph& body = *attrs.body;
  BackwardBody step{std::make_shared<Graph>(body.folder()), Values(seeded.size()), Values(body.inputs().size())};
  Values arguments;
  Values targets;
  Rewriter rewriter(body, *step.graph);
  for (const Value input : body.inputs()) {
    arguments.push_back(step.graph->input("", input.dtype(), input.shape()));
    rewriter.bind(input, arguments.back());
    if (active[input.id()]) targets.push_back(arguments.back());
  }
  const Values results = rewriter.copy(body.outputs());
  for (const Value product : products_to_keep(attrs)) step.products.emplace_back(product, rewriter[product]);
  for (size_t i = 0; i < results.size(); ++i) {
    if (seeded[i]) step.seeds[i] = step.graph->input("", gradient_dtype(results[i].dtype()), results[i].shape());
  }
  const Values found = gradients(results, step.seeds, targets);
  for (size_t slot = 0, next = 0; slot < arguments.size(); ++slot) {
    if (active[body.inputs()[slot].id()]) step.gradients[slot] = found[next++];
  }
  return step;
}

/// A carry that gets a gradient in one step passes it to the step before, so this repeats until no carry is added.
BackwardBody backward_body(const Backward& at) {
  const auto& attrs = at.attrs<ScanAttrs>();
  std::vector<bool> wanted;
  std::vector<bool> seeded;
  for (size_t slot = 0; slot < at.node().inputs.size(); ++slot) wanted.push_back(at.wants(slot));
  for (size_t index = 0; index < at.node().outputs.size(); ++index) seeded.push_back(static_cast<bool>(at.dy(index)));
  const std::vector<bool> active = active_body_values(attrs, wanted);
  while (true) {
    BackwardBody step = differentiate_body(attrs, active, seeded);
    const std::vector<bool> before = seeded;
    for (int carry = 0; carry < attrs.carries; ++carry) seeded[carry] = seeded[carry] || step.gradients[carry];
    if (seeded == before) return step;
  }
}

/// The stacked values with which `carry` enters each step, if the node already stacks them as they leave; else absent.
Value history_from_results(const Node& node, int carry) {
  const auto& attrs = node.attrs<ScanAttrs>();
  const Values& outputs = attrs.body->outputs();
  const auto result = std::find(outputs.begin() + attrs.carries, outputs.end(), outputs[carry]);
  if (result == outputs.end()) return {};
  const Value initial = unsqueeze(node.inputs[carry], 0);
  const Value rest = slice(node.outputs[result - outputs.begin()], 0, attrs.reverse ? 1 : 0, attrs.length - 1);
  return attrs.reverse ? concat({rest, initial}, 0) : concat({initial, rest}, 0);
}

/// Stacks these values of the body over all steps. `merge_scans` lets this Scan take the place of the first.
Values record(const Node& node, const Values& wanted) {
  if (wanted.empty()) return {};
  const auto& attrs = node.attrs<ScanAttrs>();
  const size_t first_invariant = attrs.carries + attrs.sequences;
  const Values results =
      scan(node.outputs[0].graph(), attrs.length, part(node.inputs, 0, attrs.carries),
           part(node.inputs, attrs.carries, first_invariant), part(node.inputs, first_invariant, node.inputs.size()),
           attrs.reverse, [&](Graph& body, const Values& carries, const Values& entries, const Values& invariants) {
             const Values arguments = joined({carries, entries, invariants});
             Rewriter rewriter(*attrs.body, body);
             for (size_t i = 0; i < arguments.size(); ++i) rewriter.bind(attrs.body->inputs()[i], arguments[i]);
             return rewriter.copy(joined({attrs.body->outputs(), wanted}));
           });
  return part(results, node.outputs.size(), results.size());
}

/// Builds the backward Scan. Each of its operands stands for an input of the step, and each result for a value in it.
class BackwardScan {
 public:
  BackwardScan(Graph& graph, int64_t length) : graph_(graph), length_(length) {}

  void add_carry(Value input, Value initial, Value next) {
    carries_.add(input, initial);
    next_.push_back(next);
  }
  void add_sequence(Value input, Value sequence) { sequences_.add(input, sequence); }
  void add_invariant(Value input, Value operand) { invariants_.add(input, operand); }
  /// Asks for the values of all steps.
  void want_stacked(Value value) {
    if (std::find(stacked_.begin(), stacked_.end(), value) == stacked_.end()) stacked_.push_back(value);
  }

  /// Asks for the sum over all steps. A weight's gradient is a small product in each; the sum of those is one large
  /// product of their stacked factors, which is several times faster.
  void want_total(Value value) {
    if (!totals_.emplace(value.id(), Value()).second || value.uniform() == 0.0) return;
    if (is_linear(value)) {
      for (const Value operand : value.node().inputs) want_total(operand);
    } else if (is_matrix_product(value)) {
      want_stacked(transposed(value.operand(0)));
      want_stacked(value.operand(1));
    } else {
      const Value before = value.graph().input("", value.dtype(), value.shape());
      sums_[value.id()] = next_.size();
      add_carry(before, zero_gradient(graph_, value.type()), before + value);
    }
  }

  /// Those of `given` that are read for what was asked for, if none of them needs computing.
  Values needed(const Values& given) const {
    std::map<int, bool> is_read;
    for (const Value value : given) is_read[value.id()] = false;
    nodes_behind(joined({next_, stacked_}),
                 [&](Value value) { return is_read.contains(value.id()) && (is_read[value.id()] = true); });
    Values found;
    std::ranges::copy_if(given, std::back_inserter(found), [&](Value value) { return is_read[value.id()]; });
    return found;
  }

  void build(const Graph& step, bool reverse) {
    results_ = scan(graph_, length_, carries_.operands, sequences_.operands, invariants_.operands, reverse,
                    [&](Graph& body, const Values& carries, const Values& entries, const Values& invariants) {
                      const Values inputs = joined({carries_.inputs, sequences_.inputs, invariants_.inputs});
                      const Values arguments = joined({carries, entries, invariants});
                      Rewriter rewriter(step, body);
                      for (size_t i = 0; i < inputs.size(); ++i) rewriter.bind(inputs[i], arguments[i]);
                      return rewriter.copy(joined({next_, stacked_}));
                    });
  }

  Value last_carry(Value input) const { return results_[position(carries_.inputs, input)]; }
  Value stacked(Value value) const { return results_[next_.size() + position(stacked_, value)]; }
  Value total(Value value) {
    Value& known = totals_.at(value.id());
    if (!known) known = make_total(value);
    return known;
  }

 private:
  struct Operands {
    void add(Value input, Value operand) {
      inputs.push_back(input);
      operands.push_back(operand);
    }
    Values inputs;
    Values operands;
  };

  static size_t position(const Values& values, Value value) {
    return std::find(values.begin(), values.end(), value) - values.begin();
  }
  static bool is_linear(Value value) {
    return value.is(Op::Reshape) || value.is(Op::Transpose) || value.is(Op::Slice) || value.is(Op::Pad) ||
           value.is(Op::Concat) || value.is(Fn::Add);
  }
  static bool is_matrix_product(Value value) {
    const auto is_whole = [&](Value operand) {
      return operand.rank() == value.rank() &&
             std::equal(value.shape().begin(), value.shape().end() - 2, operand.shape().begin());
    };
    return value.is(Op::MatMul) && is_whole(value.operand(0)) && is_whole(value.operand(1));
  }

  Value make_total(Value value) {
    if (value.uniform() == 0.0) return zero_gradient(graph_, value.type());
    if (is_linear(value)) {
      Values operands;
      for (const Value operand : value.node().inputs) operands.push_back(total(operand));
      return rebuild(graph_, value.node(), operands)[0];
    }
    if (!is_matrix_product(value)) return results_[sums_.at(value.id())];
    const auto all_rows = [&](Value rows) {
      Dims shape = rows.shape();
      shape[shape.size() - 2] *= length_;
      return reshape(move_axis(stacked(rows), 0, -3), shape);
    };
    return matmul(transposed(all_rows(transposed(value.operand(0)))), all_rows(value.operand(1)));
  }

  Graph& graph_;
  int64_t length_;
  Operands carries_;
  Operands sequences_;
  Operands invariants_;
  Values next_;
  Values stacked_;
  /// By the id of the step's value: the carry that sums it, and its sum over all steps.
  std::map<int, size_t> sums_;
  std::map<int, Value> totals_;
  Values results_;
};

/// Gives the backward Scan those of the forward one's operands, carries and products that it reads.
void add_forward_operands(const Node& node, const BackwardBody& step, BackwardScan& backward) {
  const auto& attrs = node.attrs<ScanAttrs>();
  Values given = part(step.graph->inputs(), 0, node.inputs.size());
  for (const auto& product : step.products) given.push_back(product.second);
  const Values needed = backward.needed(given);
  Values in_body;
  Values in_step;
  for (size_t slot = 0; slot < given.size(); ++slot) {
    const Value input = given[slot];
    if (std::ranges::find(needed, input) == needed.end()) continue;
    const bool is_product = slot >= node.inputs.size();
    const Value history = slot < attrs.carries ? history_from_results(node, static_cast<int>(slot)) : Value();
    if (is_product || (slot < attrs.carries && !history)) {
      in_body.push_back(is_product ? step.products[slot - node.inputs.size()].first : attrs.body->inputs()[slot]);
      in_step.push_back(input);
    } else if (slot < attrs.carries + attrs.sequences) {
      backward.add_sequence(input, history ? history : node.inputs[slot]);
    } else {
      backward.add_invariant(input, node.inputs[slot]);
    }
  }
  const Values histories = record(node, in_body);
  for (size_t i = 0; i < in_step.size(); ++i) backward.add_sequence(in_step[i], histories[i]);
}

}  // namespace

void scan_gradient(const Backward& at) {
  const auto& attrs = at.attrs<ScanAttrs>();
  const int first_invariant = attrs.carries + attrs.sequences;
  Graph& graph = at.y().graph();
  const BackwardBody step = backward_body(at);
  BackwardScan backward(graph, attrs.length);
  for (int index = 0; index < step.seeds.size(); ++index) {
    const Value seed = step.seeds[index];
    if (seed && index >= attrs.carries) backward.add_sequence(seed, at.dy(index));
    if (seed && index < attrs.carries) {
      backward.add_carry(seed, at.dy(index) ? at.dy(index) : zero_gradient(graph, seed.type()),
                         step.gradients[index] ? step.gradients[index] : zeros_like(seed));
    }
  }
  for (int slot = attrs.carries; slot < step.gradients.size(); ++slot) {
    const Value gradient = step.gradients[slot];
    if (gradient) slot < first_invariant ? backward.want_stacked(gradient) : backward.want_total(gradient);
  }
  add_forward_operands(at.node(), step, backward);
  backward.build(*step.graph, !attrs.reverse);

  for (int slot = 0; slot < step.gradients.size(); ++slot) {
    const Value gradient = step.gradients[slot];
    if (!gradient) continue;
    at.accumulate(slot, slot < attrs.carries     ? backward.last_carry(step.seeds[slot])
                        : slot < first_invariant ? backward.stacked(gradient)
                                                 : backward.total(gradient));
  }
}

}  // namespace burnish::autodiff
