// Operators on the boxes of a detector.
#include <algorithm>
#include <array>

#include "base/function_ref.h"
#include "graph/sizes.h"
#include "lower/arrays.h"
#include "lower/sampling.h"
#include "lower/spatial.h"
#include "lower/walker.h"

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

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box read_box(const float* numbers, bool is_centred) {
  Box box;
  for (const int axis : {0, 1}) {
    const float a = numbers[axis];
    const float b = numbers[axis + 2];
    box.low[axis] = is_centred ? a - b / 2 : std::min(a, b);
    box.high[axis] = is_centred ? a + b / 2 : std::max(a, b);
  }
  return box;
}

bool overlaps(const Box& a, const Box& b, float threshold) {
  float shared = 1;
  for (const int axis : {0, 1}) {
    shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  }
  return shared > 0 && shared / (a.area() + b.area() - shared) > threshold;
}

struct Suppression {
  int64_t most = 0;
  float overlap = 0;
  std::optional<float> min_score;
  bool is_centred = false;

  /// The boxes that stay, the best first.
  std::vector<int64_t> select(const float* boxes, std::span<const float> scores) const {
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (min_score ? scores[i] > *min_score : !std::isnan(scores[i])) candidates.push_back(i);
    }
    const auto is_worse = [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] < scores[b] : a > b; };
    std::make_heap(candidates.begin(), candidates.end(), is_worse);
    std::vector<int64_t> selected;
    std::vector<Box> kept;
    for (; !candidates.empty() && std::ssize(kept) < most; candidates.pop_back()) {
      std::pop_heap(candidates.begin(), candidates.end(), is_worse);
      const Box box = read_box(boxes + 4 * candidates.back(), is_centred);
      if (std::any_of(kept.begin(), kept.end(), [&](const Box& other) { return overlaps(box, other, overlap); }))
        continue;
      kept.push_back(box);
      selected.push_back(candidates.back());
      if (kept.size() % 1024 == 0) poll_interrupt();
    }
    return selected;
  }
};

/// The operands are the boxes, the scores, the most boxes for each class, the overlap, and perhaps the least score. The
/// results are rows of image, class and box, and how many of the rows are used.
template <bool kIsCentred>
void suppress(std::span<const Tensor> operands, std::span<Tensor> results) {
  Suppression rule{operands[2].values<int64_t>()[0], operands[3].values<float>()[0], {}, kIsCentred};
  if (operands.size() > 4) rule.min_score = operands[4].values<float>()[0];
  const Shape& shape = operands[1].shape();
  const std::span<int64_t> triples = results[0].values<int64_t>();
  size_t used = 0;
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const int64_t image = row / shape[1];
    const float* boxes = operands[0].values<float>().data() + image * shape[2] * 4;
    for (const int64_t box : rule.select(boxes, operands[1].values<float>().subspan(row * shape[2], shape[2]))) {
      for (const int64_t index : {image, row % shape[1], box}) triples[used++] = index;
    }
  }
  results[1].values<int64_t>()[0] = static_cast<int64_t>(used / 3);
}

Value lower_non_max_suppression(const Context& node) {
  Graph& graph = node.graph();
  const Dims shape = node.input(1, 3).shape();  // images, classes, boxes
  require(node.input(0).shape() == Dims{shape[0], shape[2], 4}, "it needs 4 numbers for each box that has a score");
  const auto is_given = [&](size_t index) { return node.has_input(index) && node.input(index).size() > 0; };
  const auto real = [&](size_t index) { return cast(as_scalar(node.input(index)), DType::Float32); };
  const Dim most = std::min(is_given(2) ? node.host_size(2) : Dim(0), shape[2]);
  if (most <= 0 || element_count(shape) == 0) return full(graph, DType::Int64, {0, 3}, 0);

  Values operands = {cast(node.input(0), DType::Float32), cast(node.input(1), DType::Float32),
                     sizes_tensor(graph, DType::Int64, {}, {most}),
                     is_given(3) ? real(3) : scalar(graph, DType::Float32, 0)};
  if (is_given(4)) operands.push_back(real(4));
  const std::vector<Type> types = {{DType::Int64, {shape[0] * shape[1] * most, 3}}, {DType::Int64, {}}};
  const Values results =
      graph.add(Op::HostCall,
                node.flag("center_point_box") ? HostCallAttrs{"suppress centred boxes", suppress<true>, types}
                                              : HostCallAttrs{"suppress boxes", suppress<false>, types},
                operands);
  node.walker().hold({results[0]});
  return slice(results[0], 0, 0, node.host_size(results[1]));
}

const Family kRegionsFamily("Regions", {
                                           {"RoiAlign", lower_roi_align, {.settings = inputs_at(1)}},
                                           {"MaxRoiPool", lower_max_roi_pool, {.settings = inputs_at(1)}},
                                           {"NonMaxSuppression",
                                            lower_non_max_suppression,
                                            {.types = always<ElementType::Int64>, .differentiable = false}},
                                       });

}  // namespace
}  // namespace burnish::lower
