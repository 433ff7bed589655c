// Reductions, running totals, TopK and indexing.
#include <algorithm>
#include <bit>

#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

constexpr int64_t kEntriesPerItem = 64;

AxisSplit split_at(const Shape& shape, size_t first, size_t last) {
  return {element_count(shape, 0, first), element_count(shape, first, last), element_count(shape, last, shape.size())};
}

/// A type of the same size that every device has, for kernels that only move elements.
DType storage_type(DType dtype) { return dtype == DType::Float64 ? DType::Int64 : dtype; }

}  // namespace

// In rounds, each of which combines a bounded number of entries: that spreads the work, and keeps sums accurate.
void reduce_axis(LaunchBuilder& builder, Array x, Array y, AxisSplit shape, Combine combine, DType dtype) {
  const Tiling& tiling = builder.tiling();
  const bool by_teams = shape.inner == 1 && shape.size >= std::max(tiling.team, 2);
  const int64_t chunk = by_teams ? kEntriesPerItem * tiling.team * tiling.width : kEntriesPerItem;
  const int64_t chunks = std::max<int64_t>(ceil_div(shape.size, chunk), 1);
  const Array target = chunks == 1 ? y : builder.scratch(shape.outer * chunks * shape.inner, dtype);
  if (by_teams) {
    builder.launch_teams(builder.function("axes.cl", "reduce_rows", dtype), shape.outer * chunks,
                         {x, target, shape.size, chunk, combine});
  } else {
    builder.launch(builder.function("axes.cl", "reduce_columns", dtype),
                   shape.outer * chunks * builder.vectors(shape.inner),
                   {x, target, shape.outer, shape.size, shape.inner, chunk, combine});
  }
  if (chunks > 1) reduce_axis(builder, target, y, {shape.outer, chunks, shape.inner}, combine, dtype);
}

// In rounds too, as many as the longest segment needs.
void sum_segments(LaunchBuilder& builder, Array x, Array y, const std::vector<Segment>& segments) {
  const int64_t chunk = kEntriesPerItem * builder.tiling().team * builder.tiling().width;
  const bool is_last = std::ranges::max(segments, {}, &Segment::size).size <= chunk;
  std::vector<int> table;
  std::vector<Segment> rest;
  int64_t chunks = 0;
  for (const auto& [first, size, target] : segments) {
    rest.push_back({chunks, ceil_div(size, chunk), target});
    for (int64_t done = 0; done < size; done += chunk, ++chunks) {
      table.insert(table.end(), {narrow(first + done), narrow(std::min(chunk, size - done))});
      append_long(table, is_last ? target : chunks);
    }
  }
  const Array sums = is_last ? y : builder.scratch(chunks);
  builder.launch_teams(builder.function("axes.cl", "sum_segments"), chunks, {x, sums, builder.table(table)});
  if (!is_last) sum_segments(builder, sums, y, rest);
}

void build_reduce(LaunchBuilder& builder) {
  const auto& [combine, axes] = builder.operation().attrs<CombineAttrs>();
  const View& input = builder.operation().inputs[0];
  builder.set_name("reduce");
  Shape shape = input.shape;
  Array x = builder.input(0);
  // One run of adjacent axes at a time.
  for (size_t first = 0, last = 1; first < axes.size(); first = last++) {
    while (last < axes.size() && axes[last] == axes[last - 1] + 1) ++last;
    const AxisSplit split = split_at(shape, axes[first], axes[last - 1] + 1);
    const Array y = last == axes.size() ? builder.output(0) : builder.scratch(split.outer * split.inner, input.dtype);
    if (split.inner > 0) reduce_axis(builder, x, y, split, combine, input.dtype);
    std::fill(shape.begin() + axes[first], shape.begin() + axes[last - 1] + 1, 1);
    x = y;
  }
}

void build_cumulate(LaunchBuilder& builder) {
  const auto& [combine, axes] = builder.operation().attrs<CombineAttrs>();
  const View& x = builder.operation().inputs[0];
  const auto [outer, size, inner] = split_at(x.shape, axes[0], axes[0] + 1);
  builder.set_name("cumulate");
  builder.launch(builder.function("axes.cl", "cumulate", x.dtype), outer * builder.vectors(inner),
                 {builder.input(0), builder.output(0), outer, size, inner, combine});
}

void build_top_k(LaunchBuilder& builder) {
  const auto& attrs = builder.operation().attrs<TopKAttrs>();
  const View& x = builder.operation().inputs[0];
  builder.set_name("top k");
  builder.launch_teams(
      builder.function("axes.cl", "top_k", x.dtype), x.size() / x.shape.back(),
      {builder.input(0), builder.output(0), builder.output(1), x.shape.back(), attrs.k, int{attrs.largest}});
}

void build_gather(LaunchBuilder& builder) {
  const int64_t axis = builder.operation().attrs<AxisAttrs>().axis;
  const View& x = builder.operation().inputs[0];
  const auto [outer, size, inner] = split_at(x.shape, axis, axis + 1);
  const int64_t count = builder.operation().inputs[1].size();
  builder.set_name("gather");
  builder.launch(builder.function("axes.cl", "gather", storage_type(x.dtype)), outer * count * builder.vectors(inner),
                 {builder.input(0), builder.input(1), builder.output(0), outer, size, inner, count, IndexWatch()});
}

void build_scatter(LaunchBuilder& builder) {
  const auto& [combine, axes] = builder.operation().attrs<CombineAttrs>();
  const View& x = builder.operation().inputs[0];
  const auto [outer, size, inner] = split_at(x.shape, axes[0], axes[0] + 1);
  const int64_t count = builder.operation().inputs[1].size();
  // Each work-item that owns a part of the target reads all indices, so there are only as many owners as keep the
  // device busy.
  const int64_t lanes = outer * builder.vectors(inner);
  const int64_t busy = int64_t{builder.hardware().compute_units} * (builder.hardware().style == Style::Cpu ? 1 : 256);
  const auto owners =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(std::min({busy / lanes, size, count}), 1)));
  builder.set_name("scatter");
  builder.launch(builder.function("axes.cl", "copy_unless_same", x.dtype), builder.vectors(x.size()),
                 {builder.input(0), builder.output(0), x.size()});
  builder.launch(builder.function("axes.cl", "scatter", x.dtype), lanes * owners,
                 {builder.input(1), builder.input(2), builder.output(0), outer, size, inner, count, owners, combine,
                  IndexWatch()});
}

}  // namespace burnish::opencl
