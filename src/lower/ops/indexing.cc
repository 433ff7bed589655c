// Gathers and scatters, as arithmetic on flat indices.
#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

Value lower_gather(const Context& node) { return gather(node.input(0), node.input(1), node.integer("axis", 0)); }

/// If `indices` are one list along `axis`, expanded over all the other axes of x, returns that list. Graph networks and
/// detectors pick whole rows in this way, which need not be moved element by element.
Value expanded_list(Value x, Value indices, int64_t axis) {
  if (!indices.is(Op::Broadcast) || indices.rank() != x.rank()) return {};
  const Value list = indices.operand(0);
  const int64_t list_axis = axis - (x.rank() - list.rank());
  if (list_axis < 0 || list.dim(list_axis) != indices.dim(axis) || list.size() != indices.dim(axis)) return {};
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != axis && indices.dim(other) != x.dim(other)) return {};
  }
  return flatten(list);
}

Value lower_gather_elements(const Context& node) {
  const Value x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Value list = expanded_list(x, node.input(1), axis);
  return list ? gather(x, list, axis) : gather_elements(x, node.input(1), axis);
}

/// The data with the axes that `indices` addresses merged into one, and the positions on that axis.
struct Rows {
  Value data;
  Value positions;
  int64_t axis = 0;
};

Rows address_rows(Value x, Value indices, int64_t batch_axes) {
  const int64_t depth = indices.dim(-1);
  require(batch_axes >= 0 && batch_axes < indices.rank() && batch_axes + depth <= x.rank(),
          "the indices address more axes than the data has");
  const Dims batch(x.shape().begin(), x.shape().begin() + batch_axes);
  require(std::equal(batch.begin(), batch.end(), indices.shape().begin()), "the batch axes differ");
  const Dims picked(indices.shape().begin(), indices.shape().end() - 1);
  Dims batch_broadcast = batch;
  batch_broadcast.resize(picked.size(), 1);
  Value position = reshape(iota(x.graph(), element_count(batch)), batch_broadcast);
  for (int64_t i = 0; i < depth; ++i) {
    const Dim size = x.dim(batch_axes + i);
    position = position * size + checked_indices(entry(indices, -1, i), size);
  }
  return {merge_axes(x, 0, batch_axes + depth), broadcast_to(position, picked)};
}

Value lower_gather_nd(const Context& node) {
  const Rows rows = address_rows(node.input(0), node.input(1), node.integer("batch_dims", 0));
  return gather(rows.data, rows.positions, 0);
}

/// The mean of each row and its updates. That of integers is rounded down.
Value scatter_mean(const Rows& rows, Value updates) {
  const auto total = [&](Value x, Value added) { return scatter(x, rows.positions, added, rows.axis, Combine::Sum); };
  const auto ones = [&](const Dims& shape) { return full(updates.graph(), DType::Int64, shape, 1); };
  const DType dtype = rows.data.dtype();
  const Value hits =
      scatter(ones({rows.data.dim(rows.axis)}), rows.positions, ones(rows.positions.shape()), 0, Combine::Sum);
  const Value counts = along_axis(hits, rows.axis, rows.data.rank());
  if (is_float(dtype)) return total(rows.data, updates) / cast(counts, dtype);

  // Quotients and remainders are summed apart, since the sum of the integers themselves may overflow.
  require(is_integer(dtype), "a mean needs numbers");
  const DType wide = dtype == DType::UInt64 ? dtype : DType::Int64;
  const Value divisor = cast(counts, wide);
  const auto total_of = [&](Fn part) {
    return total(map(part, {cast(rows.data, wide), divisor}),
                 map(part, {cast(updates, wide), gather(divisor, rows.positions, rows.axis)}));
  };
  const Value rest = total_of(Fn::Rem);
  const Value was_rounded_up = less(map(Fn::Rem, {rest, divisor}), 0.0);
  return cast(total_of(Fn::Div) + rest / divisor - cast(was_rounded_up, wide), dtype);
}

/// Input 0, whose `rows` take input 2 by the node's reduction.
Value scatter_rows(const Context& node, const Rows& rows) {
  constexpr std::array kinds{Combine::Replace, Combine::Sum, Combine::Product, Combine::Min, Combine::Max};
  const size_t kind = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  const Value updates = node.input(2);
  return reshape(kind < kinds.size() ? scatter(rows.data, rows.positions, updates, rows.axis, kinds[kind])
                                     : scatter_mean(rows, updates),
                 node.input(0).shape());
}

Value lower_scatter_elements(const Context& node) {
  const Value x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  if (const Value list = expanded_list(x, node.input(1), axis)) return scatter_rows(node, {x, list, axis});
  return scatter_rows(node, {flatten(x), flat_indices(x.shape(), node.input(1), axis)});
}

Value lower_scatter_nd(const Context& node) {
  return scatter_rows(node, address_rows(node.input(0), node.input(1), 0));
}

Value lower_tensor_scatter(const Context& node) {
  const Value cache = node.input(0);
  const Value update = node.input(1, cache.rank());
  const int64_t axis = normalize_axis(node.integer("axis", -2), cache.rank());
  require(axis > 0, "the sequence axis cannot be the batch axis");
  const Dims written(update.shape().begin(), update.shape().begin() + axis + 1);
  const Dims available(cache.shape().begin(), cache.shape().begin() + axis + 1);
  Value index = positions(node.graph(), written, axis);
  if (node.has_input(2)) index = index + along_axis(node.input(2), 0, axis + 1);
  if (node.choice("mode", {"linear", "circular"}) == 1) {
    index = map(Fn::Rem, {index, size_like(index, cache.dim(axis))});
  }
  const Value rows = flat_indices(available, broadcast_to(index, written), axis);
  return reshape(scatter(merge_axes(cache, 0, axis + 1), rows, update, 0, Combine::Replace), cache.shape());
}

Value lower_reverse_sequence(const Context& node) {
  const Value x = node.input(0);
  const int64_t time_axis = node.integer("time_axis", 0);
  require((time_axis == 0 || time_axis == 1) && node.integer("batch_axis", 1) == 1 - time_axis && x.rank() >= 2,
          "time and batch must be the first two axes");
  const Dims grid{x.dim(0), x.dim(1)};
  const Value time = positions(node.graph(), grid, time_axis);
  const Value length = along_axis(cast(node.input(1), DType::Int64), 1 - time_axis, 2);
  const Value source = broadcast_to(select(less(time, length), length - 1.0 - time, time), grid);
  return gather(merge_axes(x, 0, 2), flat_indices(grid, source, time_axis), 0);
}

Value lower_one_hot(const Context& node) {
  const Dim depth = node.host_size(1);
  const Value values = flatten(node.input(2));
  require(depth >= 0 && values.size() == 2, "it needs a depth of 0 or more, and two values");
  const int64_t axis = node.integer("axis", -1);
  Value index = unsqueeze(cast(node.input(0), DType::Int64), axis);
  if (node.opset() >= 11) index = select(less(index, 0.0), index + depth, index);
  const Value is_hot = equal(index, along_axis(iota(node.graph(), depth), axis, index.rank()));
  return select(is_hot, entry(values, 0, 1), entry(values, 0, 0));
}

Value lower_trilu(const Context& node) {
  const Value x = node.input(0);
  const Value offset = positions(node.graph(), x.shape(), -1) - positions(node.graph(), x.shape(), -2);
  const Value k = node.has_input(1) ? cast(as_scalar(node.input(1)), DType::Int64) : scalar_like(offset, 0);
  return select(node.flag("upper", true) ? greater_equal(offset, k) : less_equal(offset, k), x, 0.0);
}

const Family kIndexingFamily("Indexing",
                             {
                                 {"Gather", lower_gather},
                                 {"GatherElements", lower_gather_elements},
                                 {"GatherND", lower_gather_nd},
                                 {"Scatter", lower_scatter_elements},
                                 {"ScatterElements", lower_scatter_elements},
                                 {"ScatterND", lower_scatter_nd},
                                 {"TensorScatter", lower_tensor_scatter},
                                 {"ReverseSequence", lower_reverse_sequence},
                                 {"OneHot", lower_one_hot, {.types = like_input<2>, .settings = inputs_at(0, 1, 2)}},
                                 {"Trilu", lower_trilu},
                             });

}  // namespace
}  // namespace burnish::lower
