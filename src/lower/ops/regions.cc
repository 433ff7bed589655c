// Operators that pool an image over regions.
#include <algorithm>
#include <array>

#include "base/function_ref.h"
#include "lower/arrays.h"
#include "lower/sampling.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

constexpr double kMaxSamplesInBin = 1 << 20;

/// One axis of the bins, with values that broadcast to [regions, rows, columns].
struct BinAxis {
  Value start;
  /// From one sample to the next.
  Value step;
  Value samples;
};

using BinAxes = std::array<BinAxis, 2>;
/// Gives [regions, rows, columns, channels] at a row and a column of the images.
using ReadSample = FunctionRef<Value(const Sampler& sampler, Value row, Value column)>;

Value region_column(Value regions, int64_t column) { return along_axis(entry(regions, 1, column), 0, 3); }

Value bin_numbers(Value regions, int64_t bins, int64_t axis) {
  return along_axis(cast(iota(regions.graph(), bins), regions.dtype()), axis + 1, 3);
}

int64_t max_samples(const Context& node, Value samples) {
  const Value largest = reduce(flatten(samples), Combine::Max, {0});
  const double most = node.host(largest).as(DType::Float64).values<double>()[0];
  require(most <= kMaxSamplesInBin, "a region is too large, or is not a number");
  return static_cast<int64_t>(std::max(most, 1.0));
}

/// The sum or the maximum over each bin's samples, or 0 without any. A loop visits the same sample of all bins at once,
/// so memory is that of the result however large a region is.
Value pool_bins(const Context& node, Value image, const BinAxes& axes, Combine combine, ReadSample read) {
  Graph& graph = node.graph();
  const Value images = channels_last(node.input(0, 4));
  const auto& [rows, columns] = axes;
  const Dims shape = {image.size(), rows.start.dim(1), columns.start.dim(2), images.dim(3)};
  if (element_count(shape) == 0) return channels_first(full(graph, images.dtype(), shape, 0));
  const Shape grid = {max_samples(node, rows.samples), max_samples(node, columns.samples)};
  require(element_count(grid) <= kMaxSamplesInBin, "a region is too large");
  const auto numbers = [&](int64_t axis) {
    return cast(flatten(broadcast_to(positions(graph, grid, axis), grid)), rows.start.dtype());
  };

  const double neutral = combine == Combine::Sum ? 0 : -std::numeric_limits<double>::infinity();
  const Values invariants = {images,       along_axis(checked_indices(image, images.dim(0)), 0, 3),
                             rows.start,   rows.step,
                             rows.samples, columns.start,
                             columns.step, columns.samples};
  const auto visit = [&](Graph&, const Values& totals, const Values& number, const Values& given) -> Values {
    const BinAxis row{given[2], given[3], given[4]};
    const BinAxis column{given[5], given[6], given[7]};
    const Value sample =
        read(Sampler(given[0], given[1]), row.start + number[0] * row.step, column.start + number[1] * column.step);
    const Value is_in_bin = logical_and(less(number[0], row.samples), less(number[1], column.samples));
    const Value term = select(unsqueeze(is_in_bin, -1), sample, neutral);
    return {combine == Combine::Sum ? totals[0] + term : select(greater(term, totals[0]), term, totals[0])};
  };
  const Value total = scan(graph, element_count(grid), {full(graph, images.dtype(), shape, neutral)},
                           {numbers(0), numbers(1)}, invariants, false, visit)[0];
  const Value count = unsqueeze(cast(maximum(rows.samples, 0.0) * maximum(columns.samples, 0.0), images.dtype()), -1);
  return channels_first(combine == Combine::Sum ? total / maximum(count, 1.0) : select(equal(count, 0.0), 0.0, total));
}

Value ceiling(Value x) { return map(Fn::Ceil, {x}); }

/// Up to one pixel outside the image, a sample reads the border.
Taps aligned_taps(Value position, int64_t pixels) {
  const auto size = static_cast<double>(pixels);
  const Value is_near = logical_and(greater_equal(position, -1.0), less_equal(position, size));
  Taps taps = linear_taps(clamp(position, 0, size - 1));
  for (Tap& tap : taps) tap.weight = select(is_near, tap.weight, 0.0);
  return taps;
}

Value lower_roi_align(const Context& node) {
  const Value x = node.input(0, 4);
  const Value regions = node.input(1, 2) * node.real("spatial_scale", 1);
  require(regions.dim(1) == 4 && node.input(2, 1).size() == regions.dim(0), "each region needs 4 numbers and an image");
  const bool shifts =
      node.opset() >= 16 && node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const auto ratio = static_cast<double>(node.integer("sampling_ratio", 0));
  BinAxes axes;
  for (const int64_t axis : {0, 1}) {
    const int64_t bins = node.count(axis == 0 ? "output_height" : "output_width", 1);
    const Value start = region_column(regions, 1 - axis) - (shifts ? 0.5 : 0);
    const Value extent = region_column(regions, 3 - axis) - (shifts ? 0.5 : 0) - start;
    const Value bin = (shifts ? extent : maximum(extent, 1.0)) / static_cast<double>(bins);
    const Value samples = ratio > 0 ? full(node.graph(), bin.dtype(), bin.shape(), ratio) : ceiling(bin);
    const Value step = bin / maximum(samples, 1.0);
    axes[axis] = {start + bin_numbers(regions, bins, axis) * bin + step / 2, step, samples};
  }
  const Combine combine = node.choice("mode", {"avg", "max"}) == 0 ? Combine::Sum : Combine::Max;
  return pool_bins(node, node.input(2), axes, combine, [&](const Sampler& sampler, Value row, Value column) {
    const std::vector<Taps> taps = {aligned_taps(row, x.dim(2)), aligned_taps(column, x.dim(3))};
    if (combine == Combine::Sum) return sampler.interpolate(taps);
    // ONNX's reference takes the largest of the four weighted pixels, not their sum.
    const Values terms = sampler.terms(taps);
    return maximum(maximum(terms[0], terms[1]), maximum(terms[2], terms[3]));
  });
}

Value lower_max_roi_pool(const Context& node) {
  const Value x = node.input(0, 4);
  const Value regions = node.input(1, 2);
  const Shape& pooled = node.integers("pooled_shape");
  require(regions.dim(1) == 5, "each region needs an image and 4 numbers");
  require(pooled.size() == 2 && element_count(pooled) > 0, "pooled_shape must hold a height and a width");
  const auto corner = [&](int64_t column) {
    const Value scaled = region_column(regions, column) * node.real("spatial_scale", 1);
    return map(Fn::Sign, {scaled}) * floor(abs(scaled) + 0.5);  // ties go away from zero
  };
  BinAxes axes;
  for (const int64_t axis : {0, 1}) {
    const Value origin = corner(2 - axis);
    const Value bin = maximum(corner(4 - axis) - origin + 1, 1.0) / static_cast<double>(pooled[axis]);
    const Value numbers = bin_numbers(regions, pooled[axis], axis);
    const auto size = static_cast<double>(x.dim(2 + axis));
    const Value start = clamp(origin + floor(numbers * bin), 0, size);
    axes[axis] = {start, scalar_like(start, 1), clamp(origin + ceiling((numbers + 1) * bin), 0, size) - start};
  }
  return pool_bins(node, cast(entry(regions, 1, 0), DType::Int64), axes, Combine::Max,
                   [](const Sampler& sampler, Value row, Value column) {
                     return sampler.pixels({row, column});
                   });
}

const Family kRegionsFamily("Regions", {
                                           {"RoiAlign", lower_roi_align, {.settings = inputs_at(1)}},
                                           {"MaxRoiPool", lower_max_roi_pool, {.settings = inputs_at(1)}},
                                       });

}  // namespace
}  // namespace burnish::lower
