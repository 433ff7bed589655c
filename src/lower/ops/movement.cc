// Operators that rearrange elements by rules that do not depend on the data.
#include "graph/sizes.h"
#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

Items lower_identity(const Context& node) {
  require(node.has_input(0), "input 0 is missing");
  return {node.item(0)};
}

Value lower_shape(const Context& node) {
  const Dims& shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [rank](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(node.integer("start", 0));
  const int64_t end = std::max(start, bound(node.integer("end", rank)));
  return sizes_tensor(node.graph(), DType::Int64, {end - start}, {shape.begin() + start, shape.begin() + end});
}

Value lower_size(const Context& node) { return sizes_tensor(node.graph(), DType::Int64, {}, {node.input(0).size()}); }

Value lower_reshape(const Context& node) {
  const Value x = node.input(0);
  Dims shape = node.sizes_from("shape", 1);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !node.flag("allowzero")) shape[axis] = x.dim(axis);
  }
  return reshape(x, std::move(shape));
}

Value lower_flatten(const Context& node) {
  const Value x = node.input(0);
  int64_t axis = node.integer("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  return reshape(x, {element_count(x.shape(), 0, axis), element_count(x.shape(), axis, x.rank())});
}

Value lower_squeeze(const Context& node) {
  const Value x = node.input(0);
  const Axes axes = normalize_axes(node.integers_from("axes", 1), x.rank());
  Dims shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool goes = axes.empty() ? x.dim(axis) == 1 : std::find(axes.begin(), axes.end(), axis) != axes.end();
    require(!goes || x.dim(axis) == 1, "axis {} does not have size 1", axis);
    if (!goes) shape.push_back(x.dim(axis));
  }
  return reshape(x, std::move(shape));
}

Value lower_unsqueeze(const Context& node) {
  const Value x = node.input(0);
  Axes axes = node.integers_from("axes", 1);
  require(axes.size() <= kMaxRank, "a tensor may have {} axes at most", kMaxRank);
  axes = normalize_axes(axes, x.rank() + std::ssize(axes));
  std::sort(axes.begin(), axes.end());
  Dims shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, std::move(shape));
}

Value lower_transpose(const Context& node) {
  const Value x = node.input(0);
  Axes order = normalize_axes(node.integers("perm"), x.rank());
  if (order.empty()) {
    order = axis_range(0, x.rank());
    std::reverse(order.begin(), order.end());
  }
  require(std::ssize(order) == x.rank(), "perm must name every axis");
  return transpose(x, std::move(order));
}

Value lower_concat(const Context& node) {
  const Values all = node.inputs();
  // Exporters start lists and caches with an empty tensor, whatever its other sizes.
  Values filled;
  std::copy_if(all.begin(), all.end(), std::back_inserter(filled), [](Value part) { return part.size() > 0; });
  return concat(filled.empty() ? all : filled, node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis"));
}

Values lower_split(const Context& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const int64_t count = static_cast<int64_t>(node.output_count());
  Dims sizes = node.sizes_from("split", 1);
  if (sizes.empty()) {
    require(node.opset() >= 18 || x.dim(axis) % count == 0, "the axis does not split into {} equal parts", count);
    const Dim size = ceil_div(x.dim(axis), count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<Dim>(x.dim(axis) - i * size, 0, size));
  }
  require(std::ssize(sizes) == count && node.integer("num_outputs", count) == count, "it must have one output a part");
  return split(x, axis, sizes);
}

Value lower_slice(const Context& node) {
  const Value x = node.input(0);
  const Dims starts = node.sizes_from("starts", 1);
  const Dims ends = node.sizes_from("ends", 2);
  Axes axes = node.integers_from("axes", 3);
  Shape steps = node.host_integers(4);
  if (axes.empty()) axes = axis_range(0, std::ssize(starts));
  if (steps.empty()) steps.assign(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps must be equally long");
  axes = normalize_axes(std::move(axes), x.rank());

  SliceAttrs part{Dims(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x.dim(axes[i]);
    const int64_t step = std::clamp(steps[i], -kMaxElements, kMaxElements);
    require(step != 0, "a step cannot be 0");
    if (size == 0) continue;
    const Dim last = step > 0 ? size : size - 1;
    const Dim start = std::clamp<Dim>(starts[i] < 0 ? starts[i] + size : starts[i], 0, last);
    const Dim end = std::clamp<Dim>(ends[i] < 0 ? ends[i] + size : ends[i], step > 0 ? 0 : -1, last);
    const Dim count = ceil_div(std::max<Dim>(step > 0 ? end - start : start - end, 0), std::abs(step));
    part.starts[axes[i]] = count > 0 ? start : Dim(0);
    part.steps[axes[i]] = count > 1 ? step : 1;
    part.shape[axes[i]] = count;
  }
  return slice(x, std::move(part));
}

Value lower_expand(const Context& node) {
  const Value x = node.input(0);
  require(node.has_input(1), "input 1 is missing");
  return broadcast_to(x, broadcast_shapes(x.shape(), node.host_sizes(1)));
}

Value lower_tile(const Context& node) {
  Value x = node.input(0);
  Dims repeats(x.rank(), 1);
  if (node.opset() < 6) {
    repeats[normalize_axis(node.host_integer(2), x.rank())] = node.host_integer(1);
  } else {
    repeats = node.host_sizes(1);
  }
  require(std::ssize(repeats) == x.rank(), "it needs one number of repeats for each axis");
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] != 1) x = merge_axes(repeat_on_new_axis(x, axis, repeats[axis]), axis, axis + 2);
  }
  return x;
}

/// These two keep the channels last, where the convolutions around them want them.
Value lower_depth_to_space(const Context& node) {
  const int64_t block = node.count("blocksize");
  const Value x = move_axis(node.input(0, 4), 1, -1);
  const Value blocks = node.choice("mode", {"DCR", "CRD"}) == 0
                           ? transpose(split_axis(x, 3, {block, block, -1}), {0, 1, 3, 2, 4, 5})
                           : transpose(split_axis(x, 3, {-1, block, block}), {0, 1, 4, 2, 5, 3});
  return move_axis(merge_axes(merge_axes(blocks, 3, 5), 1, 3), -1, 1);
}

Value lower_space_to_depth(const Context& node) {
  const int64_t block = node.count("blocksize");
  const Value x = move_axis(node.input(0, 4), 1, -1);
  const Value blocks = split_axis(split_axis(x, 2, {-1, block}), 1, {-1, block});
  const Axes order = node.choice("mode", {"DCR", "CRD"}) == 0 ? Axes{0, 1, 3, 2, 4, 5} : Axes{0, 1, 3, 5, 2, 4};
  return move_axis(merge_axes(transpose(blocks, order), 3, 6), -1, 1);
}

enum class PadMode { Constant, Reflect, Edge, Wrap };

/// The entries that stand at positions [first, first + count) outside an axis.
Value border(Value x, int64_t axis, Dim first, Dim count, PadMode mode) {
  require(x.dim(axis) > 0, "an empty axis can only be padded with a constant");
  const bool is_before = first < 0;
  if (mode == PadMode::Edge) return repeat_on_new_axis(entry(x, axis, is_before ? Dim(0) : first - 1), axis, count);
  if (count < x.dim(axis)) {
    return mode == PadMode::Reflect ? slice(x, axis, is_before ? count : first - 2, count, -1)
                                    : slice(x, axis, is_before ? x.dim(axis) - count : Dim(0), count);
  }
  const int64_t size = x.dim(axis);
  check_table_size(count);
  const int64_t period = mode == PadMode::Wrap ? size : std::max<int64_t>(2 * size - 2, 1);
  Shape indices;
  for (int64_t position = first; position < first + count; ++position) {
    const int64_t phase = (position % period + period) % period;
    indices.push_back(phase < size ? phase : period - phase);
  }
  return take(x, indices, axis);
}

Value pad_with_copies(Value x, const Dims& before, const Dims& after, PadMode mode) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    x = pad_axis(x, axis, std::min<Dim>(before[axis], 0), std::min<Dim>(after[axis], 0), 0);
    Values parts{x};
    if (before[axis] > 0) parts.insert(parts.begin(), border(x, axis, -before[axis], before[axis], mode));
    if (after[axis] > 0) parts.push_back(border(x, axis, x.dim(axis), after[axis], mode));
    x = concat(parts, axis);
  }
  return x;
}

Value lower_pad(const Context& node) {
  const Value x = node.input(0);
  const Dims pads = node.sizes_from(node.has("paddings") ? "paddings" : "pads", 1);
  const Axes axes = node.has_input(3) ? normalize_axes(node.host_integers(3), x.rank()) : axis_range(0, x.rank());
  require(pads.size() == 2 * axes.size(), "it needs two pads for each of {} axes", axes.size());
  for (const Dim amount : pads) {
    require(-kMaxElements <= amount && amount <= kMaxElements, "a pad cannot be {}", amount);
  }
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const auto mode = static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  if (mode != PadMode::Constant) return pad_with_copies(x, before, after, mode);
  const Value fill = node.optional_input(2);
  return pad(x, before, after, fill && fill.size() > 0 ? as_scalar(fill) : scalar_like(x, node.real("value", 0)));
}

constexpr Traits kOfShape{.types = always<ElementType::Int64>, .shape_only = inputs_at(0), .differentiable = false};

const Family kMovementFamily(
    "Shapes and movement",
    {
        {"Identity", lower_identity},
        {"Shape", lower_shape, kOfShape},
        {"Size", lower_size, kOfShape},
        {"Reshape", lower_reshape, {.settings = inputs_at(1)}},
        {"Flatten", lower_flatten},
        {"Squeeze", lower_squeeze},
        {"Unsqueeze", lower_unsqueeze},
        {"Transpose", lower_transpose},
        {"Concat", lower_concat},
        {"Split", lower_split, {.settings = inputs_at(1)}},
        {"Slice", lower_slice, {.settings = inputs_at(1, 2, 3, 4)}},
        {"DynamicSlice", lower_slice, {.settings = inputs_at(1, 2, 3), .note = "Slice's name before opset 10."}},
        {"Expand", lower_expand, {.settings = inputs_at(1)}},
        {"Tile", lower_tile, {.settings = inputs_at(1, 2)}},
        {"DepthToSpace", lower_depth_to_space},
        {"SpaceToDepth", lower_space_to_depth},
        {"Pad", lower_pad, {.settings = inputs_at(1, 2)}},
    });

}  // namespace
}  // namespace burnish::lower
