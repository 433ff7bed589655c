// Operators that read an image through a grid of positions.
#include "lower/arrays.h"
#include "lower/sampling.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

// Keys' kernel with a = -0.75, for distances up to 1 and from 1 to 2.
Taps cubic_taps(Value position) {
  constexpr double kA = -0.75;
  const auto near = [](Value d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  const auto far = [](Value d) { return ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA; };
  const Value before = floor(position);
  const Value t = position - before;
  return {{before - 1, far(t + 1)}, {before, near(t)}, {before + 1, near(1 - t)}, {before + 2, far(2 - t)}};
}

Taps grid_taps(const Context& node, Value position) {
  switch (node.choice("mode", {"linear", "bilinear", "cubic", "bicubic", "nearest"}) / 2) {
    case 0: return linear_taps(position);
    case 1: return cubic_taps(position);
    default: return {{map(Fn::Round, {position}), scalar_like(position, 1)}};
  }
}

/// Mirrors an index at both ends until it is inside. The ends are the outer pixels' centres, or else their edges.
Value reflected(Value index, double size, bool at_centres) {
  const double low = at_centres ? 0 : -0.5;
  const double span = at_centres ? size - 1 : size;
  if (span == 0) return index;
  const Value phase = map(Fn::Rem, {abs(index - low), scalar_like(index, 2 * span)});
  return low + span - abs(phase - span);
}

Value lower_grid_sample(const Context& node) {
  enum Padding { kZeros, kBorder, kReflection };
  const Value x = node.input(0);
  const Value grid = node.input(1, x.rank());
  const Dims sizes = spatial_sizes(x);
  require(is_float(grid.dtype()) && grid.dim(0) == x.dim(0) && grid.dim(-1) == std::ssize(sizes),
          "its grid must have {} float coordinates for each image", sizes.size());
  const bool aligned = node.flag("align_corners");
  const size_t padding = node.choice("padding_mode", {"zeros", "border", "reflection"});

  std::vector<Taps> axes;
  for (int64_t coordinate = std::ssize(sizes); const Dim size : sizes) {
    const Value from_start = entry(grid, -1, --coordinate) + 1;  // the grid lists the last axis first
    Taps taps = grid_taps(node, aligned ? from_start / 2 * (size - 1) : (from_start * size - 1) / 2);
    if (padding == kZeros) taps = with_zeros_outside(taps, size);
    for (Tap& tap : taps)
      tap.index = padding == kReflection ? reflected(tap.index, static_cast<double>(size), aligned) : tap.index;
    axes.push_back(std::move(taps));
  }
  const Value images = channels_last(is_float(x.dtype()) ? x : cast(x, DType::Float64));
  const Sampler sampler(images, along_axis(iota(x.graph(), x.dim(0)), 0, x.rank() - 1));
  return cast(channels_first(sampler.interpolate(axes)), x.dtype());
}

Value lower_affine_grid(const Context& node) {
  const Value theta = node.input(0, 3);
  const Shape size = node.host_integers(1);
  const int64_t rank = std::ssize(size) - 2;
  require(rank >= 1 && theta.dim(1) == rank && theta.dim(2) == rank + 1, "its matrices do not fit its size");
  // [N, sizes..., coordinate]
  Shape shape = size;
  shape.erase(shape.begin() + 1);
  shape[0] = theta.dim(0);
  shape.push_back(rank);
  check_sizes(shape);
  Shape column_shape(shape.size(), 1);
  column_shape.front() = theta.dim(0);
  column_shape.back() = rank;
  const auto column = [&](int64_t index) { return reshape(entry(theta, 2, index), column_shape); };

  Value grid = column(rank);
  for (int64_t axis = 1; axis <= rank; ++axis) {
    const auto pixels = static_cast<double>(shape[axis]);
    const Value from_centre = 2 * cast(positions(theta.graph(), shape, axis), theta.dtype()) - (pixels - 1);
    grid = grid + column(rank - axis) * (from_centre / std::max(node.flag("align_corners") ? pixels - 1 : pixels, 1.0));
  }
  return grid;
}

/// What each position of the kernel meets in each window: [N, offset groups, kernel positions, windows, channels].
Value deformed_columns(const Context& node, Value x, const Windows& windows, const Shape& counts) {
  Graph& graph = node.graph();
  const int64_t rank = std::ssize(windows);
  const int64_t groups = node.count("offset_group", 1);
  Shape kernel;
  for (const Window& window : windows) kernel.push_back(window.size);
  const Shape samples = {x.dim(0), groups, element_count(kernel), element_count(counts)};
  Shape offsets_shape = {x.dim(0), element_count({groups, samples[2], rank})};
  offsets_shape.insert(offsets_shape.end(), counts.begin(), counts.end());
  if (node.input(2).shape() != offsets_shape) fail("its offsets must have the shape {}", to_string(offsets_shape));
  const Value offsets = reshape(node.input(2), {samples[0], groups, samples[2], rank, samples[3]});

  std::vector<Taps> axes;
  for (int64_t axis = 0; const Window& window : windows) {
    const auto along = [&](const Shape& shape) { return flatten(broadcast_to(positions(graph, shape, axis), shape)); };
    const Value regular = unsqueeze(along(kernel), 1) * static_cast<double>(window.dilation) +
                          along(counts) * static_cast<double>(window.stride) - static_cast<double>(window.pad_before);
    const Value position = cast(regular, offsets.dtype()) + entry(offsets, 3, axis);
    axes.push_back(with_zeros_outside(linear_taps(position), x.dim(2 + axis++)));
  }
  const Value images = channels_last(merge_axes(split_axis(x, 1, {groups, -1}), 0, 2));
  const Value columns =
      Sampler(images, reshape(iota(graph, images.dim(0)), {x.dim(0), groups, 1, 1})).interpolate(axes);
  return node.has_input(4) ? columns * unsqueeze(reshape(node.input(4), samples), -1) : columns;
}

Value lower_deform_conv(const Context& node) {
  const Value x = node.input(0);
  const Value filters = node.input(1, x.rank());
  const Windows windows = explicit_windows(node, kernel_of(node, x, filters));
  Shape counts;
  for (int64_t axis = 2; const Window& window : windows) counts.push_back(window.output_size(x.dim(axis++)));
  // With each channel's kernel positions as channels of their own, what is left is a convolution of size 1.
  const Value columns = merge_axes(transpose(deformed_columns(node, x, windows, counts), {0, 1, 4, 2, 3}), 1, 4);
  const Value flat_filters = unsqueeze(merge_axes(filters, 1, filters.rank()), -1);
  return split_axis(convolve(columns, flat_filters, node.optional_input(3), {Window{}}, node.count("group", 1)), 2,
                    counts);
}

const Family kWarpingFamily("Warping", {
                                           {"GridSample", lower_grid_sample},
                                           {"AffineGrid", lower_affine_grid},
                                           {"DeformConv", lower_deform_conv},
                                       });

}  // namespace
}  // namespace burnish::lower
