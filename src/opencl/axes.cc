// Reductions, running totals, TopK and indexing.
#include <algorithm>
#include <bit>

#include "opencl/steps.h"

namespace burnish::opencl {
namespace {

AxisSplit split_at(const Shape& shape, size_t first, size_t last) {
  return {element_count(shape, 0, first), element_count(shape, first, last), element_count(shape, last, shape.size())};
}

/// A type of the same size that every device has, for kernels that only move elements.
DType storage_type(DType dtype) { return dtype == DType::Float64 ? DType::Int64 : dtype; }

}  // namespace

// In rounds, each of which combines a bounded number of entries: that spreads the work, and keeps sums accurate.
void reduce_axis(Planner& plan, Array x, Array y, AxisSplit shape, Combine combine, DType dtype) {
  constexpr int64_t kEntriesPerItem = 64;
  const Tiling& tiling = plan.tiling();
  const bool by_teams = shape.inner == 1 && shape.size >= std::max(tiling.team, 2);
  const int64_t chunk = by_teams ? kEntriesPerItem * tiling.team * tiling.width : kEntriesPerItem;
  const int64_t chunks = std::max<int64_t>(ceil_div(shape.size, chunk), 1);
  const Array target = chunks == 1 ? y : plan.scratch(shape.outer * chunks * shape.inner, dtype);
  if (by_teams) {
    plan.launch_teams(plan.function("axes.cl", "reduce_rows", dtype), shape.outer * chunks,
                      {x, target, shape.size, chunk, combine});
  } else {
    plan.launch(plan.function("axes.cl", "reduce_columns", dtype), shape.outer * chunks * plan.vectors(shape.inner),
                {x, target, shape.outer, shape.size, shape.inner, chunk, combine});
  }
  if (chunks > 1) reduce_axis(plan, target, y, {shape.outer, chunks, shape.inner}, combine, dtype);
}

void plan_reduce(Planner& plan) {
  const auto& [combine, axes] = plan.step().attrs<CombineAttrs>();
  const View& input = plan.step().inputs[0];
  plan.set_name("reduce");
  Shape shape = input.shape;
  Array x = plan.input(0);
  // One run of adjacent axes at a time.
  for (size_t first = 0, last = 1; first < axes.size(); first = last++) {
    while (last < axes.size() && axes[last] == axes[last - 1] + 1) ++last;
    const AxisSplit split = split_at(shape, axes[first], axes[last - 1] + 1);
    const Array y = last == axes.size() ? plan.output(0) : plan.scratch(split.outer * split.inner, input.dtype);
    if (split.inner > 0) reduce_axis(plan, x, y, split, combine, input.dtype);
    std::fill(shape.begin() + axes[first], shape.begin() + axes[last - 1] + 1, 1);
    x = y;
  }
}

void plan_cumulate(Planner& plan) {
  const auto& [combine, axes] = plan.step().attrs<CombineAttrs>();
  const View& x = plan.step().inputs[0];
  const auto [outer, size, inner] = split_at(x.shape, axes[0], axes[0] + 1);
  plan.set_name("cumulate");
  plan.launch(plan.function("axes.cl", "cumulate", x.dtype), outer * plan.vectors(inner),
              {plan.input(0), plan.output(0), outer, size, inner, combine});
}

void plan_top_k(Planner& plan) {
  const auto& attrs = plan.step().attrs<TopKAttrs>();
  const View& x = plan.step().inputs[0];
  plan.set_name("top k");
  plan.launch_teams(plan.function("axes.cl", "top_k", x.dtype), x.size() / x.shape.back(),
                    {plan.input(0), plan.output(0), plan.output(1), x.shape.back(), attrs.k, int{attrs.largest}});
}

void plan_gather(Planner& plan) {
  const int64_t axis = plan.step().attrs<AxisAttrs>().axis;
  const View& x = plan.step().inputs[0];
  const auto [outer, size, inner] = split_at(x.shape, axis, axis + 1);
  const int64_t count = plan.step().inputs[1].size();
  plan.set_name("gather");
  plan.launch(plan.function("axes.cl", "gather", storage_type(x.dtype)), outer * count * plan.vectors(inner),
              {plan.input(0), plan.input(1), plan.output(0), outer, size, inner, count, IndexWatch()});
}

void plan_scatter(Planner& plan) {
  const auto& [combine, axes] = plan.step().attrs<CombineAttrs>();
  const View& x = plan.step().inputs[0];
  const auto [outer, size, inner] = split_at(x.shape, axes[0], axes[0] + 1);
  const int64_t count = plan.step().inputs[1].size();
  // Every owner reads all indices, so there are only as many as keep the device busy.
  const int64_t lanes = outer * plan.vectors(inner);
  const int64_t busy = int64_t{plan.hardware().compute_units} * (plan.hardware().style == Style::Cpu ? 1 : 256);
  const auto owners =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(std::min({busy / lanes, size, count}), 1)));
  plan.set_name("scatter");
  plan.launch(plan.function("axes.cl", "copy_unless_same", x.dtype), plan.vectors(x.size()),
              {plan.input(0), plan.output(0), x.size()});
  plan.launch(plan.function("axes.cl", "scatter", x.dtype), lanes * owners,
              {plan.input(1), plan.input(2), plan.output(0), outer, size, inner, count, owners, combine, IndexWatch()});
}

}  // namespace burnish::opencl
