#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "graph/ops.h"
#include "graph/sizes.h"
#include "graph/type_rules.h"
#include "graph/walk.h"

namespace burnish {
namespace {

Value add(Op op, Attributes attributes, Values inputs) {
  Graph& graph = inputs[0].graph();
  return graph.add(op, std::move(attributes), std::move(inputs))[0];
}

/// The one element of a broadcast scalar, else an absent value.
Value repeated_scalar(Value x) { return x.is(Op::Broadcast) && x.operand(0).size() == 1 ? x.operand(0) : Value(); }

bool is_whole(const SliceAttrs& part, const Dims& other) {
  const auto is_one = [](int64_t step) { return step == 1; };
  return is_surely_equal(part.shape, other) && std::ranges::all_of(part.steps, is_one) &&
         part.starts == Dims(other.size(), 0);
}

SliceAttrs whole(const Dims& shape) { return {Dims(shape.size(), 0), Shape(shape.size(), 1), shape}; }

}  // namespace

Value scalar(Graph& graph, DType dtype, double value) {
  Tensor tensor(dtype, {});
  convert_elements(&value, DType::Float64, tensor.data(), dtype, 1);
  return graph.constant(std::move(tensor));
}

Value scalar_like(Value like, double value) { return scalar(like.graph(), like.dtype(), value); }

Value size_like(Value like, Dim size) { return sizes_tensor(like.graph(), like.dtype(), {}, {size}); }

Value full(Graph& graph, DType dtype, const Dims& shape, double value) {
  return broadcast_to(scalar(graph, dtype, value), shape);
}

Value zeros_like(Value like) { return full(like.graph(), like.dtype(), like.shape(), 0); }

Value integers(Graph& graph, const std::vector<int64_t>& values) {
  return graph.constant(Tensor({static_cast<int64_t>(values.size())}, values));
}

Value iota(Graph& graph, Dim count) {
  if (count.is_open()) {
    return size_table(graph, {DType::Int64, {count}}, {count}, hash_text("iota"),
                      [](const Shape& length) { return Tensor(length, axis_range(0, length[0])); });
  }
  // A long one is built as an expression: it then has the same key each time that the model is lowered, and costs
  // nothing until it is used.
  if (count <= 2048) return integers(graph, axis_range(0, count));
  return cumulate(full(graph, DType::Int64, {count}, 1), Combine::Sum, 0) - 1;
}

Value random_uniform(Value seed, Dims shape, uint64_t stream) {
  return add(Op::Random, RandomAttrs{std::move(shape), stream}, {seed});
}

Value reshape(Value x, Dims shape) {
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    Dims rest = shape;
    rest[open - shape.begin()] = 1;
    const Dim known = element_count(rest);
    if (known == 0 || x.size() % known != 0) fail("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
    *open = x.size() / known;
  }
  if (is_surely_equal(shape, x.shape())) return x;
  if (element_count(shape) == x.size()) {
    if (x.is(Op::Reshape) || (x.is(Op::Transpose) && only_moves_unit_axes(x.node()))) {
      return reshape(x.operand(0), std::move(shape));
    }
    if (const Value one = repeated_scalar(x)) return broadcast_to(reshape(one, {}), shape);
  }
  return add(Op::Reshape, ShapeAttrs{std::move(shape)}, {x});
}

Value unsqueeze(Value x, int64_t axis) {
  Dims shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, int64_t axis) {
  if (x.dim(axis) != 1) fail("cannot remove axis {} of {}, whose size is not 1", axis, to_string(x.shape()));
  Dims shape = x.shape();
  shape.erase(shape.begin() + normalize_axis(axis, x.rank()));
  return reshape(x, std::move(shape));
}

Value broadcast_to(Value x, const Dims& shape) {
  if (shape == x.shape()) return x;
  infer_types(Op::Broadcast, ShapeAttrs{shape}, {x});
  if (x.is(Op::Broadcast)) return broadcast_to(x.operand(0), shape);
  if (x.size() > 1 && element_count(shape) == x.size()) return reshape(x, shape);
  return add(Op::Broadcast, ShapeAttrs{shape}, {x});
}

Value transpose(Value x, Axes order) {
  for (int64_t& axis : order) axis = normalize_axis(axis, x.rank());
  const Dims shape = infer_types(Op::Transpose, AxesAttrs{order}, {x})[0].shape;
  if (std::ranges::is_sorted(order)) return x;
  if (x.is(Op::Transpose)) return transpose(x.operand(0), permuted(x.node().attrs<AxesAttrs>().axes, order));
  if (const Value one = repeated_scalar(x)) return broadcast_to(one, shape);
  return add(Op::Transpose, AxesAttrs{std::move(order)}, {x});
}

Value transposed(Value x) { return move_axis(x, -1, -2); }

Value move_axis(Value x, int64_t from, int64_t to) {
  from = normalize_axis(from, x.rank());
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, std::move(order));
}

Value slice(Value x, SliceAttrs part) {
  infer_types(Op::Slice, part, {x});
  // On an axis with one entry the step is never applied. It may be huge, and would overflow a stride.
  for (size_t axis = 0; axis < part.shape.size(); ++axis) {
    if (part.shape[axis] <= 1) part.steps[axis] = 1;
  }
  if (is_whole(part, x.shape())) return x;
  if (element_count(part.shape) == 0) {
    return part.shape.is_open() ? full(x.graph(), x.dtype(), part.shape, 0)
                                : x.graph().constant(Tensor(x.dtype(), part.shape));
  }
  if (const Value one = repeated_scalar(x)) return broadcast_to(one, part.shape);
  return add(Op::Slice, std::move(part), {x});
}

Value slice(Value x, int64_t axis, Dim start, Dim count, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  SliceAttrs part = whole(x.shape());
  part.starts[axis] = start;
  part.steps[axis] = step;
  part.shape[axis] = count;
  return slice(x, std::move(part));
}

Value flip(Value x, int64_t axis) { return x.dim(axis) <= 1 ? x : slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value embed(Value x, Value fill, SliceAttrs where) {
  if (is_whole(where, x.shape())) return x;
  if (x.size() == 0) return broadcast_to(reshape(fill, {}), where.shape);
  return add(Op::Pad, std::move(where), {x, reshape(fill, {})});
}

Value pad(Value x, const Dims& before, const Dims& after, Value fill) {
  require(before.size() == x.rank() && after.size() == x.rank(), "a tensor of {} axes needs as many pads", x.rank());
  SliceAttrs kept = whole(x.shape());
  SliceAttrs where = kept;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto is_sane = [](Dim amount) { return amount >= -kMaxElements && amount <= kMaxElements; };
    require(is_sane(before[axis]) && is_sane(after[axis]), "a pad is past the limit of 2^40 elements");
    kept.starts[axis] = std::max<Dim>(-before[axis], 0);
    kept.shape[axis] = std::max<Dim>(x.dim(axis) - kept.starts[axis] - std::max<Dim>(-after[axis], 0), 0);
    where.starts[axis] = std::max<Dim>(before[axis], 0);
    where.shape[axis] += before[axis] + after[axis];
  }
  return embed(slice(x, std::move(kept)), fill, std::move(where));
}

Value concat(const Values& parts, int64_t axis) {
  require(!parts.empty() && parts[0], "there is nothing to join");
  axis = normalize_axis(axis, parts[0].rank());
  infer_types(Op::Concat, AxisAttrs{axis}, parts);
  Values filled;
  std::ranges::copy_if(parts, std::back_inserter(filled), [axis](Value part) { return part.dim(axis) > 0; });
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return add(Op::Concat, AxisAttrs{axis}, std::move(filled));
}

Value gather(Value x, Value indices, int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  if (is_integer(indices.dtype())) indices = cast(indices, DType::Int64);
  // One known index is a slice, which costs no copy and has a cheaper gradient.
  if (const std::optional<double> index = indices.uniform(); index && indices.size() == 1 && !x.tensor()) {
    const Dims shape = infer_types(Op::Gather, AxisAttrs{axis}, {x, indices})[0].shape;
    const Dim size = x.dim(axis);
    const auto position = static_cast<int64_t>(*index);
    require(position >= -size && position < size, "index {} is out of range for an axis of size {}", position, size);
    return reshape(slice(x, axis, position < 0 ? position + size : Dim(position), 1), shape);
  }
  return add(Op::Gather, AxisAttrs{axis}, {x, indices});
}

Value scatter(Value x, Value indices, Value updates, int64_t axis, Combine combine) {
  if (is_integer(indices.dtype())) indices = cast(indices, DType::Int64);
  return add(Op::Scatter, CombineAttrs{combine, {normalize_axis(axis, x.rank())}}, {x, indices, updates});
}

}  // namespace burnish
