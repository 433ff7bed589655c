// Each rule turns op(transpose(x)) into transpose(op'(x)). The builder then cancels transposes that meet.
#include <algorithm>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

const Axes& order_of(Value transposed) { return transposed.node().attrs<AxesAttrs>().axes; }

/// For a reader that a transpose cannot move past. A transpose that leaves every element in place becomes a reshape.
Value reshape_if_free(Value x) {
  return x.is(Op::Transpose) && only_moves_unit_axes(x.node()) ? reshape(x.operand(0), x.shape()) : x;
}

/// The value whose transpose by `order` is x, with leading axes added as broadcasting adds them.
Value before_transpose(Value x, const Axes& order) {
  if (x.rank() == 0) return x;
  Dims shape = x.shape();
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  return reshape_if_free(transpose(reshape(x, std::move(shape)), inverse_permutation(order)));
}

Value sink_map(const Node& node, Values operands) {
  const Value old = node.outputs[0];
  const auto leader = std::ranges::find_if(
      operands, [&](Value x) { return x.is(Op::Transpose) && !x.is_constant() && x.shape() == old.shape(); });
  if (leader == operands.end()) return {};
  const Axes order = order_of(*leader);
  for (Value& operand : operands) {
    const bool is_cheap =
        operand.size() < old.size() || operand.is_constant() || operand.is(Op::Input) || operand.is(Op::Transpose);
    operand = before_transpose(operand, order);
    // Otherwise one transpose would only be traded for another.
    if (!is_cheap && operand.is(Op::Transpose)) return {};
  }
  Graph& graph = operands[0].graph();
  return transpose(rebuild(graph, node, std::move(operands))[0], order);
}

Value sink_concat(const Node& node, Values parts) {
  Dim transposed_size = 0;
  Value leader;
  for (const Value part : parts) {
    if (!part.is(Op::Transpose)) continue;
    transposed_size += part.size();
    if (!leader || part.size() > leader.size()) leader = part;
  }
  if (!leader || 2 * transposed_size < node.outputs[0].size()) return {};
  const Axes order = order_of(leader);
  for (Value& part : parts) part = before_transpose(part, order);
  return transpose(concat(parts, order[node.attrs<AxisAttrs>().axis]), order);
}

/// Works where the reshape only splits and merges axes that the transpose has left side by side.
Value sink_reshape(Value x, const Dims& shape) {
  struct Run {
    int64_t source_axis;
    Dim size;
    Axes new_axes;
  };
  const Value source = x.operand(0);
  std::vector<Run> runs;
  int64_t previous = 0;
  for (const int64_t axis : order_of(x)) {
    if (source.shape()[axis] == 1) continue;
    if (runs.empty() || axis < previous || element_count(source.shape(), previous + 1, axis) != 1) {
      runs.push_back({axis, 1, {}});
    }
    runs.back().size *= source.shape()[axis];
    previous = axis;
  }
  if (runs.size() < 2) return {};

  // An axis of size 1 stays behind the axis before it, where a broadcast that upsamples wants it.
  Axes source_order;
  auto run = runs.begin();
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && run->size == 1) ++run;
    if (!is_surely_multiple(run->size, shape[axis])) return {};
    run->size /= shape[axis];
    const bool leads = shape[axis] == 1 && runs[0].new_axes.empty();
    (leads ? source_order : run->new_axes).push_back(axis);
  }
  std::ranges::sort(runs, {}, &Run::source_axis);
  for (const Run& each : runs) source_order.insert(source_order.end(), each.new_axes.begin(), each.new_axes.end());
  return transpose(reshape(source, permuted(shape, source_order)), inverse_permutation(source_order));
}

/// For nodes whose first operand is the transposed one.
Value sink_first(const Node& node, const Values& operands) {
  const Value source = operands[0].operand(0);
  const Axes& order = order_of(operands[0]);
  const Axes inverse = inverse_permutation(order);
  const auto unpermuted = [&](const SliceAttrs& part) {
    return SliceAttrs{permuted(part.starts, inverse), permuted(part.steps, inverse), permuted(part.shape, inverse)};
  };
  const Dims& shape = node.outputs[0].shape();
  if (node.op == Op::Reshape) return sink_reshape(operands[0], shape);
  if (shape.size() != order.size()) return {};
  switch (node.op) {
    case Op::Broadcast: return transpose(broadcast_to(source, permuted(shape, inverse)), order);
    case Op::Slice: return transpose(slice(source, unpermuted(node.attrs<SliceAttrs>())), order);
    case Op::Pad: return transpose(embed(source, operands[1], unpermuted(node.attrs<SliceAttrs>())), order);
    case Op::Gather: return transpose(gather(source, operands[1], order[node.attrs<AxisAttrs>().axis]), order);
    case Op::Reduce: {
      const auto& attrs = node.attrs<CombineAttrs>();
      return transpose(reduce(source, attrs.combine, permuted(order, attrs.axes)), order);
    }
    default: return {};
  }
}

Value sink(const Node& node, const Values& operands) {
  if (node.is_constant || node.outputs[0].size() == 0) return {};
  if (node.op == Op::Map) return sink_map(node, operands);
  if (node.op == Op::Concat) return sink_concat(node, operands);
  return !operands.empty() && operands[0].is(Op::Transpose) ? sink_first(node, operands) : Value();
}

}  // namespace

GraphPtr sink_transposes(const Graph& graph) {
  return rewrite(graph, [](Graph& target, const Node& node, Values operands) {
    if (const Value sunk = sink(node, operands)) return Values{sunk};
    if (node.op == Op::DynamicQuantize && operands[0].is(Op::Transpose)) {
      Values results = rebuild(target, node, {operands[0].operand(0)});
      results[0] = transpose(results[0], order_of(operands[0]));
      return results;
    }
    if (node.op != Op::Transpose) std::ranges::transform(operands, operands.begin(), reshape_if_free);
    return rebuild(target, node, std::move(operands));
  });
}

}  // namespace burnish::passes
