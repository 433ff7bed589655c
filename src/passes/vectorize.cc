// A batched value of sample shape [d0, d1, ...] is kept *merged*, as [count·d0, d1, ...]. Most nodes treat the entries
// of axis 0 alike and apart, so they take merged operands as they are, and fusion later finds them side by side. The
// others work on the *stacked* form [count, d0, d1, ...], which is the same memory.
#include <algorithm>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "passes/passes.h"

namespace burnish::passes {
namespace {

using Flags = std::vector<bool>;

Flags batched_values(const Graph& graph, const Flags& batched_inputs);

/// Which of a Scan's operands are batched inside it. A carry is batched if it is so in any iteration.
Flags batched_scan_operands(const ScanAttrs& scan, Flags operands) {
  while (true) {
    const Flags inside = batched_values(*scan.body, operands);
    const Flags before = operands;
    for (int i = 0; i < scan.carries; ++i) operands[i] = operands[i] || inside[scan.body->outputs()[i].id()];
    if (operands == before) return operands;
  }
}

Flags flags_of(const Values& values, const Flags& by_id) {
  Flags flags;
  for (const Value value : values) flags.push_back(value && by_id[value.id()]);
  return flags;
}

bool any(const Flags& flags) { return std::find(flags.begin(), flags.end(), true) != flags.end(); }

Flags batched_results(const Node& node, const Flags& operands) {
  if (node.op == Op::BatchNorm) return {any(operands), false, false};
  if (node.op != Op::Scan) return Flags(node.outputs.size(), node.op == Op::Random || any(operands));
  const auto& scan = node.attrs<ScanAttrs>();
  const Flags inputs = batched_scan_operands(scan, operands);
  Flags results = flags_of(scan.body->outputs(), batched_values(*scan.body, inputs));
  std::copy_n(inputs.begin(), scan.carries, results.begin());
  return results;
}

/// For each value, by id, whether it differs from sample to sample.
Flags batched_values(const Graph& graph, const Flags& batched_inputs) {
  Flags batched(graph.value_count());
  for (size_t i = 0; i < batched_inputs.size(); ++i) batched[graph.inputs()[i].id()] = batched_inputs[i];
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Input) continue;
    const Flags results = batched_results(node, flags_of(node.inputs, batched));
    for (const Value result : node.outputs) batched[result.id()] = results[result.index()];
  }
  return batched;
}

Shape with_first(int64_t first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Shape merged_shape(Shape sample, int64_t count) {
  if (sample.empty()) return {count};
  sample[0] *= count;
  return sample;
}

Axes shifted(Axes axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

Values vectorize_into(const Graph& source, Graph& target, const Values& arguments, const Flags& batched, int64_t count);

/// One node, with its operands in the new graph. Its results may come back in either form.
class BatchedNode {
 public:
  BatchedNode(Graph& graph, const Node& node, const Values& operands, Flags batched, int64_t count)
      : graph_(graph), node_(node), operands_(operands), batched_(std::move(batched)), count_(count) {}

  Values build() const {
    switch (node_.op) {
      case Op::Random: return batched_[0] ? one_by_one() : Values{random()};
      case Op::Reshape: return operands_;
      case Op::Broadcast: return {broadcast()};
      case Op::Transpose: return {transpose_axes()};
      case Op::Slice:
      case Op::Pad: return batched_from(1) ? one_by_one() : slice_or_pad();
      case Op::Concat: return along(node_.attrs<AxisAttrs>().axis, every_operand());
      case Op::Gather: return gather_entries();
      case Op::Scatter: return batched_[1] ? one_by_one() : combine({0, 2});
      case Op::Map: return broadcasting(0);
      case Op::MatMul: return broadcasting(2);
      case Op::Reduce:
      case Op::Cumulate: return combine({0});
      case Op::TopK:
      case Op::Softmax:
      case Op::LayerNorm:
      case Op::Conv:
      case Op::ConvInputGrad:
      case Op::IntegerConv:
      case Op::IntegerMatMul:
      case Op::LowBitMatMul:
      case Op::Pool: return batched_from(1) ? one_by_one() : layer();
      case Op::BatchNorm: return batch_norm_over_all();
      case Op::Attention: return attention();
      case Op::Scan: return scan_samples();
      default: return one_by_one();
    }
  }

 private:
  using Slots = std::vector<int64_t>;

  Shape sample_shape(size_t slot) const { return node_.inputs[slot].shape(); }
  Shape result_shape() const { return node_.outputs[0].shape(); }
  Slots every_operand() const { return axis_range(0, operands_.size()); }
  bool batched_from(size_t slot) const { return any(Flags(batched_.begin() + slot, batched_.end())); }

  /// These two repeat an operand that all samples share.
  Value stacked(size_t slot) const {
    const Shape shape = with_first(count_, sample_shape(slot));
    return batched_[slot] ? reshape(operands_[slot], shape) : broadcast_to(operands_[slot], shape);
  }
  Value merged(size_t slot) const {
    return batched_[slot] ? operands_[slot] : reshape(stacked(slot), merged_shape(sample_shape(slot), count_));
  }
  /// Stacked, with axes of size 1 added until a sample has as many as the result.
  Value aligned(size_t slot) const {
    Shape shape = sample_shape(slot);
    shape.insert(shape.begin(), result_shape().size() - shape.size(), 1);
    return reshape(operands_[slot], with_first(count_, shape));
  }
  /// The operands, with those in `slots` stacked or merged.
  Values operands_with(const Slots& slots, bool stack) const {
    Values operands = operands_;
    for (const int64_t slot : slots) operands[slot] = stack ? stacked(slot) : merged(slot);
    return operands;
  }

  /// The fallback, which is correct for any node: a Scan over the samples. For the rare nodes whose weights or indices
  /// differ by sample.
  Values one_by_one() const {
    Values sequences;
    Values shared;
    for (size_t slot = 0; slot < operands_.size(); ++slot) {
      if (batched_[slot]) sequences.push_back(stacked(slot));
      if (!batched_[slot] && operands_[slot]) shared.push_back(operands_[slot]);
    }
    return scan(graph_, count_, {}, sequences, shared, false,
                [&](Graph& body, const Values&, const Values& entries, const Values& invariants) {
                  Values operands(operands_.size());
                  for (size_t slot = 0, entry = 0, invariant = 0; slot < operands.size(); ++slot) {
                    if (operands_[slot]) operands[slot] = batched_[slot] ? entries[entry++] : invariants[invariant++];
                  }
                  return rebuild(body, node_, operands);
                });
  }

  Value random() const {
    return random_uniform(operands_[0], merged_shape(result_shape(), count_), node_.attrs<RandomAttrs>().stream);
  }

  /// Whether the operand lines up with the result's merged axis 0 under broadcasting.
  bool fits_merged(size_t slot) const {
    const Shape& shape = sample_shape(slot);
    if (shape.size() < result_shape().size()) return !batched_[slot];
    return shape.empty() || shape[0] == (batched_[slot] ? result_shape()[0] : 1);
  }

  Value broadcast() const {
    return fits_merged(0) ? broadcast_to(operands_[0], merged_shape(result_shape(), count_))
                          : broadcast_to(aligned(0), with_first(count_, result_shape()));
  }

  /// Map, or MatMul, whose last two axes do not broadcast.
  Values broadcasting(size_t own_axes) const {
    bool fits = true;
    for (size_t slot = 0; slot < operands_.size(); ++slot) fits &= !operands_[slot] || fits_merged(slot);
    // The rows of a single matrix are apart as well.
    if (own_axes > 0 && result_shape().size() == own_axes) fits = !batched_[1];
    Values operands = operands_;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      if (!fits && batched_[slot]) operands[slot] = aligned(slot);
    }
    return rebuild(graph_, node_, operands);
  }

  Value transpose_axes() const {
    const Axes& order = node_.attrs<AxesAttrs>().axes;
    return order[0] == 0 ? transpose(operands_[0], order) : transpose(stacked(0), with_first(0, shifted(order)));
  }

  Values slice_or_pad() const {
    SliceAttrs attrs = node_.attrs<SliceAttrs>();
    const bool stack = attrs.shape[0] != sample_shape(0)[0] || attrs.starts[0] != 0 || attrs.steps[0] != 1;
    if (stack) {
      attrs = {with_first(0, attrs.starts), with_first(1, attrs.steps), with_first(count_, attrs.shape)};
    } else {
      attrs.shape[0] *= count_;
    }
    return graph_.add(node_.op, attrs, operands_with({0}, stack));
  }

  Values along(int64_t axis, const Slots& slots) const {
    return graph_.add(node_.op, AxisAttrs{axis == 0 ? 1 : axis}, operands_with(slots, axis == 0));
  }

  Values gather_entries() const {
    const int64_t axis = node_.attrs<AxisAttrs>().axis;
    if (!batched_[1]) return along(axis, {0});
    if (batched_[0]) return one_by_one();
    if (axis == 0) return {gather(operands_[0], operands_[1], 0)};
    return {move_axis(gather(operands_[0], stacked(1), axis), axis, 0)};
  }

  Values combine(const Slots& slots) const {
    CombineAttrs attrs = node_.attrs<CombineAttrs>();
    const bool stack = attrs.axes[0] == 0;
    if (stack) attrs.axes = shifted(attrs.axes);
    return graph_.add(node_.op, attrs, operands_with(slots, stack));
  }

  /// These work along the last axis, or on images.
  Values layer() const { return rebuild(graph_, node_, operands_with({0}, sample_shape(0).size() == 1)); }

  Values batch_norm_over_all() const {
    if (!batched_from(1)) return layer();
    const Shape& channels = sample_shape(1);
    Values results = batch_norm(stacked(0), full(graph_, DType::Float32, channels, 1),
                                full(graph_, DType::Float32, channels, 0), node_.attrs<NormAttrs>().epsilon);
    const auto own = [&](size_t slot) { return batched_[slot] ? aligned(slot) : operands_[slot]; };
    results[0] = results[0] * own(1) + own(2);
    return results;
  }

  Values attention() const {
    Values operands = operands_with({0, 1, 2}, false);
    if (operands[3] && !fits_merged(3)) {
      Shape shape = sample_shape(3);
      shape[0] = result_shape()[0];
      operands[3] = reshape(broadcast_to(stacked(3), with_first(count_, shape)), merged_shape(shape, count_));
    }
    return rebuild(graph_, node_, operands);
  }

  /// Inside the body each batched entry is merged, so in a sequence the samples' axis comes after the iterations' axis.
  Values scan_samples() const {
    const auto& attrs = node_.attrs<ScanAttrs>();
    const Flags inside = batched_scan_operands(attrs, batched_);
    const Flags made = flags_of(attrs.body->outputs(), batched_values(*attrs.body, inside));
    Values carries;
    Values sequences;
    Values invariants(operands_.begin() + attrs.carries + attrs.sequences, operands_.end());
    for (int slot = 0; slot < attrs.carries; ++slot) carries.push_back(inside[slot] ? merged(slot) : operands_[slot]);
    for (int slot = attrs.carries; slot < attrs.carries + attrs.sequences; ++slot) {
      const Shape steps = with_first(attrs.length, merged_shape(attrs.body->inputs()[slot].shape(), count_));
      sequences.push_back(inside[slot] ? reshape(move_axis(stacked(slot), 0, 1), steps) : operands_[slot]);
    }
    const auto step = [&](Graph& body, Values arguments, const Values& entries, const Values& fixed) {
      arguments.insert(arguments.end(), entries.begin(), entries.end());
      arguments.insert(arguments.end(), fixed.begin(), fixed.end());
      Values outputs = vectorize_into(*attrs.body, body, arguments, inside, count_);
      for (int i = 0; i < attrs.carries; ++i) {
        if (!inside[i] || made[i]) continue;
        outputs[i] = reshape(broadcast_to(outputs[i], with_first(count_, outputs[i].shape())), arguments[i].shape());
      }
      return outputs;
    };
    Values results = scan(graph_, attrs.length, carries, sequences, invariants, attrs.reverse, step);
    for (size_t i = attrs.carries; i < results.size(); ++i) {
      const Shape steps = with_first(attrs.length, with_first(count_, attrs.body->outputs()[i].shape()));
      if (made[i]) results[i] = move_axis(reshape(results[i], steps), 1, 0);
    }
    return results;
  }

  Graph& graph_;
  const Node& node_;
  const Values& operands_;
  Flags batched_;
  int64_t count_;
};

Values vectorize_into(const Graph& source, Graph& target, const Values& arguments, const Flags& batched_inputs,
                      int64_t count) {
  const Flags batched = batched_values(source, batched_inputs);
  Rewriter rewriter(source, target);
  for (size_t i = 0; i < arguments.size(); ++i) rewriter.bind(source.inputs()[i], arguments[i]);
  return rewriter.copy(source.outputs(), [&](const Node& node, const Values& operands) {
    Flags batched_operands = flags_of(node.inputs, batched);
    if (!any(batched_operands) && !any(flags_of(node.outputs, batched))) return Values{};
    Values results = BatchedNode(target, node, operands, std::move(batched_operands), count).build();
    for (const Value old : node.outputs) {
      if (batched[old.id()]) results[old.index()] = reshape(results[old.index()], merged_shape(old.shape(), count));
    }
    return results;
  });
}

}  // namespace

GraphPtr vectorize(const Graph& graph, const std::vector<bool>& batched, int64_t count) {
  auto result = std::make_shared<Graph>(graph.folder());
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const auto& input = graph.inputs()[i].node().attrs<InputAttrs>();
    result->input(input.name, input.dtype, batched[i] ? merged_shape(input.shape, count) : Shape(input.shape));
  }
  result->set_outputs(vectorize_into(graph, *result, result->inputs(), batched, count));
  return result;
}

}  // namespace burnish::passes
