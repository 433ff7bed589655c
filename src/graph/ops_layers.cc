#include <algorithm>

#include "base/error.h"
#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/type_rules.h"

namespace burnish {
namespace {

/// Adds a MatMul or a convolution. If it sums over nothing the result is a constant zero, so kernels never see that
/// case.
Value product(Op op, Attributes attributes, Value a, Value b) {
  const Value result = a.graph().add(op, std::move(attributes), {a, b})[0];
  return a.size() == 0 || b.size() == 0 ? zeros_like(result) : result;
}

Value softmax_along(Value x, int64_t axis, bool take_log) {
  if (x.dtype() == DType::Float32) {
    const Value rows = move_axis(x, axis, -1);
    return move_axis(x.graph().add(Op::Softmax, SoftmaxAttrs{take_log}, {rows})[0], -1, axis);
  }
  const Value shifted = x - reduce(x, Combine::Max, {axis});
  const Value total = sum(exp(shifted), {axis});
  if (!take_log) return exp(shifted) / total;
  // The largest entry contributes exactly 1. Adding the small remainder to it would lose that remainder's digits.
  const Value is_largest = equal(shifted, 0.0);
  const Value rest = sum(select(is_largest, map(Fn::Expm1, {shifted}), exp(shifted)), {axis});
  return shifted - map(Fn::Log1p, {rest + (sum(cast(is_largest, x.dtype()), {axis}) - 1)});
}

}  // namespace

Value reduce(Value x, Combine combine, Axes axes) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  std::erase_if(axes, [x](int64_t axis) { return x.dim(axis) == 1; });
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (axes.empty()) return x;
  return x.graph().add(Op::Reduce, CombineAttrs{combine, std::move(axes)}, {x})[0];
}

Value mean(Value x, const Axes& axes) {
  const Value total = sum(x, axes);
  return total.size() == 0 ? total : total / (x.size() / total.size());
}

Value sum_to(Value x, const Dims& shape) {
  const int64_t added = x.rank() - static_cast<int64_t>(shape.size());
  Axes axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return reshape(sum(x, std::move(axes)), shape);
}

Value cumulate(Value x, Combine combine, int64_t axis) {
  if (x.dim(axis) <= 1) return x;
  return x.graph().add(Op::Cumulate, CombineAttrs{combine, {normalize_axis(axis, x.rank())}}, {x})[0];
}

Values top_k(Value x, Dim k, int64_t axis, bool largest) {
  Values results = x.graph().add(Op::TopK, TopKAttrs{k, largest}, {move_axis(x, axis, -1)});
  for (Value& result : results) result = move_axis(result, -1, axis);
  return results;
}

Value matmul(Value a, Value b) { return product(Op::MatMul, Epilogue{}, a, b); }

Value conv(Value x, Value filters, ConvAttrs attrs) { return product(Op::Conv, attrs, x, filters); }

Value conv_input_grad(Value dy, Value filters, ConvAttrs attrs) {
  return product(Op::ConvInputGrad, attrs, dy, filters);
}

Value conv_filter_grad(Value x, Value dy, ConvAttrs attrs) { return product(Op::ConvFilterGrad, attrs, x, dy); }

Value pool(Value x, PoolAttrs attrs) { return x.graph().add(Op::Pool, attrs, {x})[0]; }

Values batch_norm(Value x, Value scale, Value bias, float epsilon) {
  return x.graph().add(Op::BatchNorm, NormAttrs{epsilon}, {x, scale, bias});
}

Value layer_norm(Value x, Value scale, Value bias, float epsilon, bool centered) {
  if (x.dtype() == DType::Float32)
    return x.graph().add(Op::LayerNorm, NormAttrs{epsilon, centered}, {x, scale, bias})[0];
  Value y = centered ? x - mean(x, {-1}) : x;
  y = y / sqrt(mean(y * y, {-1}) + epsilon);
  if (scale) y = y * scale;
  return bias ? y + bias : y;
}

Value group_norm(Value x, Value scale, Value bias, float epsilon, int64_t groups) {
  require(x.rank() > 2 && groups > 0 && x.dim(-1) % groups == 0, "{} does not split into {} groups of channels",
          to_string(x.shape()), groups);
  return x.graph().add(Op::LayerNorm, NormAttrs{.epsilon = epsilon, .groups = groups}, {x, scale, bias})[0];
}

Value softmax(Value x, int64_t axis) { return softmax_along(x, axis, false); }

Value log_softmax(Value x, int64_t axis) { return softmax_along(x, axis, true); }

Values scan(Graph& graph, Dim length, const Values& carries, const Values& sequences, const Values& invariants,
            bool reverse, const ScanBody& body) {
  const auto inner = std::make_shared<Graph>(graph.folder());
  inner->set_origin(graph.origin());
  Values operands;
  const auto pass_in = [&](Value outer, Dims shape) {
    operands.push_back(outer);
    return inner->input("", outer.dtype(), std::move(shape));
  };
  Values inner_carries;
  Values entries;
  Values inner_invariants;
  for (const Value carry : carries) inner_carries.push_back(pass_in(carry, carry.shape()));
  for (const Value sequence : sequences) {
    require(sequence.dim(0) == length, "a sequence has {} entries, not {}", sequence.dim(0), length);
    entries.push_back(pass_in(sequence, {sequence.shape().begin() + 1, sequence.shape().end()}));
  }
  Rewriter constants(graph, *inner);
  for (const Value invariant : invariants) {
    const bool is_copied = !invariant || invariant.is_constant();
    inner_invariants.push_back(is_copied ? constants.copy({invariant})[0] : pass_in(invariant, invariant.shape()));
  }
  inner->set_outputs(body(*inner, inner_carries, entries, inner_invariants));
  if (inner->outputs().empty()) return {};

  const ScanAttrs attrs{inner, length, static_cast<int>(carries.size()), static_cast<int>(sequences.size()), reverse};
  Values results = graph.add(Op::Scan, attrs, std::move(operands));
  if (length == 0) {
    for (size_t i = 0; i < results.size(); ++i) results[i] = i < carries.size() ? carries[i] : zeros_like(results[i]);
  }
  return results;
}

}  // namespace burnish
