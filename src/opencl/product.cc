#include "opencl/product.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "opencl/steps.h"

namespace burnish::opencl {
namespace {

int count_of(const Extents& extents) {
  int64_t count = 1;
  for (const Extent& extent : extents) count *= extent.size;
  return narrow(count);
}

int column_stride(const Matrices& matrices) {
  return count_of(matrices.columns) == 1 ? 1 : walk_of(matrices.columns).stride[2];
}

const Function& product_function(const Planner& plan, const Tiling& tiling, const std::string& name) {
  return plan.generated(program_source(tiling, "product.cl", DType::Float32), name);
}

/// Blocks would pad a few columns to many times their size, and a kernel may be allowed fewer work-items than its
/// device.
Tiling product_tiling(const Planner& plan, int columns) {
  constexpr int kFewColumns = 16;
  const Tiling& usual = plan.tiling();
  return Tiling(plan.hardware(), usual.block_rows > 0 && columns > kFewColumns &&
                                     usual.block_group() <= product_function(plan, usual, "multiply").largest_group);
}

/// Into how many parts to split the depth. A weight's gradient is a small matrix and a very long sum, which whole
/// would leave most of a GPU idle and overflow a CPU's cache.
int64_t count_splits(const Planner& plan, const Tiling& tiling, const ProductLayout& p) {
  constexpr int64_t kShortestChunk = 256;
  constexpr int64_t kCachedDepth = 1024;
  constexpr int64_t kMostPartials = int64_t{1} << 23;
  const int64_t results = int64_t{p.batches} * p.rows * p.columns;
  int64_t splits = p.depth > 8 * kCachedDepth ? p.depth / kCachedDepth : 1;
  if (plan.hardware().style != Style::Cpu) {
    const int64_t groups = p.batches * ceil_div(p.rows, 64) * ceil_div(p.columns, tiling.panel);
    splits = std::max(splits, std::min<int64_t>(8 * plan.hardware().compute_units / groups, p.depth / kShortestChunk));
  }
  return std::max<int64_t>(std::min(splits, kMostPartials / results), 1);
}

void launch_product(Planner& plan, const Tiling& tiling, const ProductLayout& p, Arguments arguments) {
  const Function& function = product_function(plan, tiling, "multiply");
  const int64_t panels = int64_t{p.batches} * p.splits * ceil_div(p.columns, tiling.panel);
  if (tiling.block_rows > 0) {
    return plan.launch_groups(function, panels * ceil_div(p.rows, tiling.block_rows), tiling.block_group(),
                              std::move(arguments));
  }
  constexpr int64_t kMostBandTiles = 16;
  const int64_t tiles = ceil_div(p.rows, tiling.tile_rows);
  const int64_t band = ceil_div(tiles, ceil_div(tiles, kMostBandTiles));
  arguments.emplace_back(band);
  const int64_t items = panels * round_up(tiles, band);
  if (plan.hardware().style == Style::Cpu) return plan.launch_groups(function, items, 1, std::move(arguments));
  plan.launch(function, items, std::move(arguments));
}

Matrices matrices_of(Array array, const View& view) {
  Extents batch;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) batch.push_back({view.shape[axis], view.strides[axis]});
  const Extents rows = {batch.end()[-2]};
  const Extents columns = {batch.back()};
  batch.resize(batch.size() - 2);
  return {array, batch, rows, columns};
}

/// A kernel walks three batch axes; those before them are taken one entry at a time.
void multiply_batches(Planner& plan, const Matrices& a, const Matrices& b, const Matrices& y, Ending ending) {
  if (merged(a.batch).size() <= 3 && merged(b.batch).size() <= 3) return multiply(plan, a, b, y, &ending);
  for (int64_t i = 0; i < y.batch[0].size; ++i, ending.offset += y.batch[0].stride) {
    const auto entry = [i](const Matrices& all) {
      return Matrices{
          all.array + i * all.batch[0].stride, {all.batch.begin() + 1, all.batch.end()}, all.rows, all.columns};
    };
    multiply_batches(plan, entry(a), entry(b), entry(y), ending);
  }
}

}  // namespace

Extents merged(const Extents& extents) {
  Extents result;
  for (const Extent& extent : extents) {
    if (extent.size == 1) continue;
    if (!result.empty() && result.back().stride == extent.size * extent.stride) {
      result.back() = {result.back().size * extent.size, extent.stride};
    } else {
      result.push_back(extent);
    }
  }
  return result;
}

Walk walk_of(const Extents& extents) {
  Walk walk{{1, 1, 1}, {0, 0, 0}};
  const Extents axes = merged(extents);
  for (size_t i = 0; i < axes.size(); ++i) {
    walk.size[3 - axes.size() + i] = narrow(std::max<int64_t>(axes[i].size, 1));
    walk.stride[3 - axes.size() + i] = narrow(axes[i].stride);
  }
  return walk;
}

void add_epilogue_arguments(const Planner& plan, Array y, const Ending* ending, Arguments& arguments) {
  if (ending == nullptr) {
    arguments.insert(arguments.end(), {Array(), Array(), Array(), y, Array(), Curve(), Curve()});
    return;
  }
  arguments.insert(arguments.end(), {plan.input(kBiasSlot), plan.input(kResidualSlot) + ending->offset,
                                     plan.input(kWitnessSlot) + ending->offset, y, plan.output(1) + ending->offset,
                                     curve_of(ending->epilogue.activation), curve_of(ending->epilogue.gate)});
}

Array pack(Planner& plan, const Tiling& tiling, const Matrices& b) {
  struct {
    int batches, depth, columns, column_stride;
    Walk batch, rows;
  } const form{count_of(b.batch), count_of(b.rows), count_of(b.columns),
               column_stride(b),  walk_of(b.batch), walk_of(b.rows)};
  const int64_t count = int64_t{form.batches} * form.depth * round_up(form.columns, tiling.panel);
  if (count == 0) return {};
  return plan.derived(
      b.array, fmt::format("panels of {} {}", tiling.panel, hash_bytes(&form, sizeof form)), count,
      [&](Array from, Array to) {
        plan.launch(product_function(plan, tiling, "pack"), plan.vectors(count),
                    {from, to, form.batches, form.depth, form.columns, form.batch, form.rows, form.column_stride});
      });
}

void multiply(Planner& plan, const Matrices& a, const Matrices& b, const Matrices& y, const Ending* ending) {
  ProductLayout p{.batches = count_of(y.batch),
                  .rows = count_of(y.rows),
                  .columns = count_of(y.columns),
                  .depth = count_of(a.columns),
                  .a_batch = walk_of(a.batch),
                  .a_row = walk_of(a.rows),
                  .a_depth = walk_of(a.columns),
                  .y_batch = walk_of(y.batch),
                  .y_row = walk_of(y.rows),
                  .y_column_stride = column_stride(y),
                  .bias_batch_stride = ending != nullptr ? narrow(ending->bias_stride) : 0};
  const Tiling tiling = product_tiling(plan, p.columns);
  p.chunk = narrow(round_up(ceil_div(std::max(p.depth, 1), count_splits(plan, tiling, p)), 16));
  p.splits = narrow(ceil_div(std::max(p.depth, 1), p.chunk));
  plan.with_own_scratch([&] {
    const Array partials = p.splits > 1 ? plan.scratch(int64_t{p.splits} * p.batches * p.rows * p.columns) : Array();
    Arguments arguments = {a.array, pack(plan, tiling, b), partials, p};
    add_epilogue_arguments(plan, y.array, ending, arguments);
    launch_product(plan, tiling, p, arguments);
    if (p.splits == 1) return;
    arguments.erase(arguments.begin(), arguments.begin() + 2);
    plan.launch(product_function(plan, tiling, "add_splits"), p.batches * p.rows * plan.vectors(p.columns), arguments);
  });
}

void plan_matmul(Planner& plan) {
  const Step& step = plan.step();
  plan.set_name("matmul");
  multiply_batches(plan, matrices_of(plan.input(0), step.inputs[0]), matrices_of(plan.input(1), step.inputs[1]),
                   matrices_of(plan.output(0), step.outputs[0]), {step.attrs<Epilogue>()});
}

}  // namespace burnish::opencl
