#include "lower/arrays.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

namespace burnish::lower {

Value table(Graph& graph, DType dtype, Shape shape, const std::vector<double>& numbers) {
  return graph.constant(Tensor(std::move(shape), numbers).as(dtype));
}

void check_table_size(int64_t entries) {
  constexpr int64_t kMaxEntries = int64_t{1} << 27;
  require(entries >= 0 && entries <= kMaxEntries, "it needs a table of {} entries, and the limit is {}", entries,
          kMaxEntries);
  check_memory(entries * 4 * sizeof(double));  // indices and weights, each in a list and then in a tensor
}

Value flatten(Value x) { return reshape(x, {x.size()}); }

Value as_scalar(Value x) {
  if (x.size() != 1) fail("a tensor of shape {} stands where a single number must", to_string(x.shape()));
  return reshape(x, {});
}

Value along_axis(Value vector, int64_t axis, int64_t rank) {
  Dims shape(rank - normalize_axis(axis, rank), 1);
  shape[0] = vector.size();
  return reshape(vector, std::move(shape));
}

Value positions(Graph& graph, const Dims& shape, int64_t axis) {
  const int64_t rank = std::ssize(shape);
  return along_axis(iota(graph, shape[normalize_axis(axis, rank)]), axis, rank);
}

Value entry(Value x, int64_t axis, Dim index) { return squeeze(slice(x, axis, index, 1), axis); }

Value stack(const Values& parts, int64_t axis) {
  Values layers;
  for (const Value part : parts) layers.push_back(unsqueeze(part, axis));
  return concat(layers, axis);
}

Values split(Value x, int64_t axis, const Dims& sizes) {
  Values parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    if (size < 0 || size > x.dim(axis) - start) break;
    parts.push_back(slice(x, axis, size == 0 ? Dim(0) : start, size));
    start += size;
  }
  require(parts.size() == sizes.size() && start == x.dim(axis), "the parts do not add up to {}", x.dim(axis));
  return parts;
}

Value repeat_on_new_axis(Value x, int64_t axis, Dim count) {
  const Value single = unsqueeze(x, axis);
  Dims shape = single.shape();
  shape[normalize_axis(axis, single.rank())] = count;
  return broadcast_to(single, shape);
}

Value repeat_each(Value x, int64_t axis, Dim count) {
  return merge_axes(repeat_on_new_axis(x, axis + 1, count), axis, axis + 2);
}

Value split_axis(Value x, int64_t axis, const Dims& sizes) {
  axis = normalize_axis(axis, x.rank());
  Dims parts = sizes;
  const auto open = std::find(parts.begin(), parts.end(), -1);
  if (open != parts.end()) {
    *open = 1;
    *open = x.dim(axis) / std::max<Dim>(element_count(parts), 1);
  }
  if (element_count(parts) != x.dim(axis)) fail("an axis of {} does not split into {}", x.dim(axis), to_string(sizes));
  Dims shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), parts.begin(), parts.end());
  return reshape(x, std::move(shape));
}

Value merge_axes(Value x, int64_t first, int64_t last) {
  require(0 <= first && first <= last && last <= x.rank(), "an input has too few axes");
  Dims shape = x.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), element_count(x.shape(), first, last));
  return reshape(x, std::move(shape));
}

Axes normalize_axes(Axes axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, rank);
    require(!seen[axis], "axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Value checked_indices(Value indices, Dim size) { return gather(iota(indices.graph(), size), indices, 0); }

Value checked_ids(Value ids) {
  const auto check = [](std::span<const Tensor> operands, std::span<Tensor> results) {
    for (int64_t* next = results[0].values<int64_t>().data(); const int64_t id : operands[0].values<int64_t>()) {
      require(id >= 0, "index {} is out of range, as none may be negative; check the values that the model is given",
              id);
      *next++ = id;
    }
  };
  require(is_integer(ids.dtype()), "indices must be integers, not {}", name_of(ids.dtype()));
  const Value wide = cast(ids, DType::Int64);
  return ids.graph().add(Op::HostCall, HostCallAttrs{"check ids", check, {wide.type()}}, {wide})[0];
}

Value take(Value x, const std::vector<int64_t>& indices, int64_t axis) {
  const int64_t count = std::ssize(indices);
  if (count == 0) return slice(x, axis, 0, 0);
  const int64_t step = count > 1 ? indices[1] - indices[0] : 1;
  const auto uneven = [step](int64_t a, int64_t b) { return b - a != step; };
  if (std::adjacent_find(indices.begin(), indices.end(), uneven) != indices.end()) {
    return gather(x, integers(x.graph(), indices), axis);
  }
  if (step != 0) return slice(x, axis, indices[0], count, step);
  return repeat_on_new_axis(entry(x, axis, indices[0]), axis, count);
}

Value flat_indices(const Dims& shape, Value indices, int64_t axis) {
  require(indices.rank() == std::ssize(shape), "the indices must have as many axes as the data");
  axis = normalize_axis(axis, indices.rank());
  const Dims strides = dense_strides(shape);
  Value offsets = scalar(indices.graph(), DType::Int64, 0);
  for (int64_t other = 0; other < indices.rank(); ++other) {
    if (other == axis) continue;
    require(indices.dim(other) <= shape[other], "the indices are longer than the data on axis {}", other);
    offsets = offsets + positions(indices.graph(), indices.shape(), other) * strides[other];
  }
  return checked_indices(indices, shape[axis]) * strides[axis] + offsets;
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  return gather(flatten(x), flat_indices(x.shape(), indices, axis), 0);
}

Value arg_extreme(Value x, int64_t axis, bool largest) {
  const Dim size = x.dim(axis);
  require(size > 0, "an empty axis has no largest or smallest element");
  Value is_extreme = equal(x, reduce(x, largest ? Combine::Max : Combine::Min, {axis}));
  if (is_float(x.dtype())) is_extreme = logical_or(is_extreme, is_nan(x));
  // Float32 has the quickest kernels, and counts exactly up to 2^24.
  const Value index = cast(positions(x.graph(), x.shape(), axis), size < 1 << 24 ? DType::Float32 : DType::Int64);
  return cast(reduce(select(is_extreme, index, size), Combine::Min, {axis}), DType::Int64);
}

Value pad_axis(Value x, int64_t axis, Dim before, Dim after, double fill) {
  axis = normalize_axis(axis, x.rank());
  Dims befores(x.rank(), 0);
  Dims afters(x.rank(), 0);
  befores[axis] = before;
  afters[axis] = after;
  return pad(x, befores, afters, scalar_like(x, fill));
}

Value root(Value x, double p) {
  if (p == 1) return x;
  const Value is_zero = equal(x, 0.0);
  const Value positive = select(is_zero, 1.0, x);
  return select(is_zero, 0.0, p == 2 ? sqrt(positive) : power(positive, 1 / p));
}

Value lp_norm(Value x, double p, const Axes& axes) { return root(sum(p == 2 ? x * x : power(abs(x), p), axes), p); }

Value numpy_matmul(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "a scalar is no matrix");
  if (b.rank() == 1) return squeeze(numpy_matmul(a, unsqueeze(b, 1)), -1);
  return a.rank() == 1 ? squeeze(matmul(unsqueeze(a, 0), b), -2) : matmul(a, b);
}

}  // namespace burnish::lower
