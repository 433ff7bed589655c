#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

Value drop_axes_unless_kept(const Context& node, Value reduced, const Axes& axes) {
  if (node.flag("keepdims", true)) return reduced;
  Dims shape;
  for (int64_t axis = 0; axis < reduced.rank(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) shape.push_back(reduced.dim(axis));
  }
  return reshape(reduced, shape);
}

using Reducer = Value (*)(Value x, const Axes& axes);

Value reduce_node(const Context& node, Value x, Reducer reducer) {
  Axes axes = node.integers_from("axes", 1);
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  return cast(drop_axes_unless_kept(node, reducer(x, axes), axes), node.input(0).dtype());
}

template <Reducer Function>
Value exactly(const Context& node) {
  const Value x = node.input(0);
  return reduce_node(node, x.dtype() == DType::Bool ? cast(x, DType::UInt8) : x, Function);
}

template <Reducer Function>
Value in_floats(const Context& node) {
  const Value x = node.input(0);
  return reduce_node(node, is_float(x.dtype()) ? x : cast(x, DType::Float64), Function);
}

template <Combine How>
Value combined(Value x, const Axes& axes) {
  return reduce(x, How, axes);
}

Value sum_of_squares(Value x, const Axes& axes) { return sum(x * x, axes); }
Value l1_norm(Value x, const Axes& axes) { return sum(abs(x), axes); }
Value l2_norm(Value x, const Axes& axes) { return lp_norm(x, 2, axes); }
Value log_sum(Value x, const Axes& axes) { return log(sum(x, axes)); }

Value log_sum_exp(Value x, const Axes& axes) {
  const Value largest = reduce(x, Combine::Max, axes);
  const Value shift = select(less(abs(largest), kInfinity), largest, 0.0);
  return log(sum(exp(x - shift), axes)) + shift;
}

template <bool Largest>
Value lower_arg_extreme(const Context& node) {
  const Value x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Value index = node.flag("select_last_index") ? (x.dim(axis) - 1) - arg_extreme(flip(x, axis), axis, Largest)
                                                     : arg_extreme(x, axis, Largest);
  return drop_axes_unless_kept(node, index, {axis});
}

template <Combine How>
Value lower_cumulation(const Context& node) {
  Value x = node.input(0);
  const int64_t axis = normalize_axis(node.host_integer(1), x.rank());
  const bool reverse = node.flag("reverse");
  if (x.size() == 0) return x;
  if (reverse) x = flip(x, axis);
  if (node.flag("exclusive")) x = pad_axis(x, axis, 1, -1, How == Combine::Sum ? 0 : 1);
  x = cumulate(x, How, axis);
  return reverse ? flip(x, axis) : x;
}

/// log(exp(a) + exp(b)). It chooses by one condition, where Max and Min might both send a tie's gradient to one side.
Value log_add_exp(Value a, Value b) {
  const Value b_leads = logical_or(less(a, b), is_nan(b));
  const Value high = select(b_leads, b, a);
  const Value gap = select(less(abs(high), kInfinity), select(b_leads, a, b) - high, -kInfinity);
  return high + map(Fn::Log1p, {exp(gap)});
}

/// Each round doubles how far back an entry reaches. One shift for the whole axis would underflow in early entries.
Value lower_log_cum_sum_exp(const Context& node) {
  Value x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const int64_t size = x.dim(axis);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Value sums = log_add_exp(slice(x, axis, 0, size - reach), slice(x, axis, reach, size - reach));
    x = concat({slice(x, axis, 0, reach), sums}, axis);
  }
  return x;
}

Values lower_top_k(const Context& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", -1);
  const Dim k = node.opset() < 10 ? Dim(node.integer("k")) : node.host_size(1);
  require(k >= 0 && k <= x.dim(axis), "it cannot take {} of {} elements", k, x.dim(axis));
  return top_k(x, k, axis, node.flag("largest", true));
}

constexpr Traits kToIndex{.types = always<ElementType::Int64>, .differentiable = false};

const Family kReductionsFamily("Reductions", {
                                                 {"ReduceSum", exactly<combined<Combine::Sum>>},
                                                 {"ReduceProd", exactly<combined<Combine::Product>>},
                                                 {"ReduceMin", exactly<combined<Combine::Min>>},
                                                 {"ReduceMax", exactly<combined<Combine::Max>>},
                                                 {"ReduceSumSquare", exactly<sum_of_squares>},
                                                 {"ReduceL1", exactly<l1_norm>},
                                                 {"ReduceL2", in_floats<l2_norm>},
                                                 {"ReduceMean", in_floats<mean>},
                                                 {"ReduceLogSum", in_floats<log_sum>},
                                                 {"ReduceLogSumExp", in_floats<log_sum_exp>},
                                                 {"ArgMax", lower_arg_extreme<true>, kToIndex},
                                                 {"ArgMin", lower_arg_extreme<false>, kToIndex},
                                                 {"CumSum", lower_cumulation<Combine::Sum>},
                                                 {"CumProd", lower_cumulation<Combine::Product>},
                                                 {"LogCumSumExp", lower_log_cum_sum_exp},
                                                 {"TopK", lower_top_k, {.types = like_input_then<ElementType::Int64>}},
                                             });

}  // namespace
}  // namespace burnish::lower
