// Resize and Upsample, one axis after another: each output is a weighted sum of a few gathered entries.
#include <bit>

#include "base/hash.h"
#include "graph/sizes.h"
#include "lower/arrays.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

enum class Filter { Nearest, Linear, Cubic };
enum class Mapping { HalfPixel, HalfPixelSymmetric, PyTorchHalfPixel, AlignCorners, Asymmetric, CropAndResize, ForNn };
enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil, BeforeOpset11 };

struct Method {
  Filter filter = Filter::Nearest;
  Mapping mapping = Mapping::Asymmetric;
  Rounding rounding = Rounding::BeforeOpset11;
  double cubic_a = 0;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

Method read_method(const Context& node) {
  if (node.opset() < 11) {
    return {node.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Filter::Nearest : Filter::Linear};
  }
  return {
      static_cast<Filter>(node.choice("mode", {"nearest", "linear", "cubic"})),
      static_cast<Mapping>(node.choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
      static_cast<Rounding>(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      node.real("cubic_coeff_a", -0.75F),
      node.flag("antialias"),
      node.flag("exclude_outside"),
      node.real("extrapolation_value", 0)};
}

/// What happens to one axis. The scale is a fraction, so that a position halfway between two entries is exactly there.
struct AxisScale {
  int64_t from;
  int64_t to;
  double numerator = 1;
  double denominator = 1;
  double roi_start = 0;
  double roi_end = 1;

  double scale() const { return numerator / denominator; }
  double unscaled(double position) const { return position * denominator / numerator; }
  /// The output's length before it is rounded.
  double length() const { return static_cast<double>(from) * numerator / denominator; }
};

/// The same with sizes that may be open. The scale is `factor`·`numerator`/`denominator`.
struct Stretch {
  Dim from;
  Dim to;
  double factor = 1;
  Dim numerator = 1;
  Dim denominator = 1;
  double roi_start = 0;
  double roi_end = 1;

  Dims sizes() const { return {from, to, numerator, denominator}; }
  AxisScale at(const Shape& sizes) const {
    return {sizes[0],  sizes[1], factor * static_cast<double>(sizes[2]), static_cast<double>(sizes[3]),
            roi_start, roi_end};
  }
  bool is_identity() const {
    return factor == 1 && roi_start == 0 && roi_end == 1 && from == to && numerator == denominator;
  }
};

/// A vector with a number for each output entry. `column` tells apart the tables of one stretch and method.
Value stretch_table(Graph& graph, DType dtype, const Stretch& stretch, const Method& method, int64_t column,
                    std::function<Tensor(const AxisScale&)> make) {
  const std::vector<double> facts = {stretch.factor,
                                     stretch.roi_start,
                                     stretch.roi_end,
                                     method.cubic_a,
                                     static_cast<double>(method.filter),
                                     static_cast<double>(method.mapping),
                                     static_cast<double>(method.rounding),
                                     static_cast<double>(method.antialias),
                                     static_cast<double>(method.exclude_outside)};
  const uint64_t key = hash_combine(hash_bytes(facts.data(), facts.size() * sizeof(double)), column);
  return size_table(graph, {dtype, {stretch.to}}, stretch.sizes(), key,
                    [stretch, make = std::move(make)](const Shape& sizes) { return make(stretch.at(sizes)); });
}

/// Entries of x, which are a view where they are known and evenly spaced.
Value take_entries(Value x, Value indices, int64_t axis) {
  if (indices.tensor() == nullptr) return gather(x, indices, axis);
  const std::span<const int64_t> known = indices.tensor()->values<int64_t>();
  return take(x, {known.begin(), known.end()}, axis);
}

/// Where output entry `index` lies in the input.
double source_position(const AxisScale& axis, int64_t index, Mapping mapping) {
  const auto i = static_cast<double>(index);
  const auto last = static_cast<double>(axis.from - 1);
  const double centered = axis.unscaled(i + 0.5) - 0.5;
  const double across = axis.to > 1 ? i * last / static_cast<double>(axis.to - 1) : 0;
  switch (mapping) {
    case Mapping::HalfPixel: return centered;
    case Mapping::HalfPixelSymmetric: return centered + (last + 1) / 2 * (1 - axis.to / axis.length());
    case Mapping::PyTorchHalfPixel: return axis.to > 1 ? centered : 0;
    case Mapping::AlignCorners: return across;
    case Mapping::Asymmetric: return axis.unscaled(i);
    case Mapping::ForNn: return axis.unscaled(i + 0.5);
    case Mapping::CropAndResize: break;
  }
  return axis.roi_start * last + (axis.roi_end - axis.roi_start) * (axis.to > 1 ? across : last / 2);
}

int64_t clamped_index(double position, int64_t size) {
  return position > 0 ? static_cast<int64_t>(std::min(position, static_cast<double>(size - 1))) : 0;
}

std::vector<int64_t> nearest_indices(const AxisScale& axis, const Method& method) {
  check_table_size(axis.to);
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < axis.to; ++i) {
    double position = source_position(axis, i, method.mapping);
    // A scale such as 0.6 is only as precise as a float, and must not decide a tie by its rounding error.
    if (axis.denominator == 1 && axis.from < 1 << 20) position = static_cast<float>(position);
    switch (method.rounding) {
      case Rounding::PreferFloor: position = std::ceil(position - 0.5); break;
      case Rounding::PreferCeil: position += 0.5; break;
      case Rounding::Floor: break;
      case Rounding::Ceil: position = std::ceil(position); break;
      case Rounding::BeforeOpset11: position = axis.scale() < 1 ? std::ceil(position) : position; break;
    }
    indices.push_back(clamped_index(position, axis.from));
  }
  return indices;
}

bool repeats_evenly(const Stretch& stretch, const Method& method) {
  // With a whole scale the other mappings treat every entry alike, so the example speaks for all sizes.
  const bool has_period = method.mapping != Mapping::AlignCorners && method.mapping != Mapping::CropAndResize;
  const bool has_whole_scale = stretch.factor == std::floor(stretch.factor) && stretch.to <= 1 << 20 &&
                               !(stretch.numerator / stretch.denominator).is_open();
  if (stretch.sizes().is_open() && !(has_period && has_whole_scale && stretch.numerator % stretch.denominator == 0))
    return false;
  const int64_t from = stretch.from.example();
  const std::vector<int64_t> indices = nearest_indices(stretch.at(stretch.sizes().example()), method);
  const int64_t count = std::ssize(indices);
  for (int64_t i = 0; i < count; ++i) {
    if (count % from != 0 || indices[i] != i / (count / from)) return false;
  }
  return true;
}

Value resize_nearest(Value x, const std::vector<Stretch>& axes, const Method& method) {
  // Whole multiples, on however many axes, are one broadcast.
  Dims single;
  Dims repeated;
  Dims result;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!axes[axis].is_identity() && !repeats_evenly(axes[axis], method)) {
      const auto indices = [method](const AxisScale& scale) {
        return Tensor({scale.to}, nearest_indices(scale, method));
      };
      x = take_entries(x, stretch_table(x.graph(), DType::Int64, axes[axis], method, -1, indices), axis);
    }
    single.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    result.push_back(axes[axis].to);
    if (axes[axis].to == x.dim(axis)) continue;
    single.push_back(1);
    repeated.push_back(axes[axis].to / x.dim(axis));
  }
  return reshape(broadcast_to(reshape(x, single), repeated), result);
}

double filter_weight(double distance, const Method& method) {
  const double a = method.cubic_a;
  if (method.filter == Filter::Linear) return std::max(1 - distance, 0.0);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// One of the entries that each output reads.
struct ResizeTap {
  std::vector<int64_t> indices;
  std::vector<double> weights;
};

double narrowing_of(const AxisScale& axis, const Method& method) {
  return method.antialias ? std::min(axis.scale(), 1.0) : 1;
}

double radius_of(const AxisScale& axis, const Method& method) {
  return (method.filter == Filter::Linear ? 1 : 2) / narrowing_of(axis, method);
}

int64_t tap_count(const AxisScale& axis, const Method& method) {
  const auto count = convert<int64_t>(std::ceil(2 * radius_of(axis, method)));
  check_tap_count({Window{count}});
  return count;
}

std::vector<ResizeTap> interpolation_taps(const AxisScale& axis, const Method& method) {
  const double narrowing = narrowing_of(axis, method);
  const double radius = radius_of(axis, method);
  const int64_t count = tap_count(axis, method);
  check_table_size(count * axis.to);
  std::vector<ResizeTap> taps(count);
  for (int64_t i = 0; i < axis.to; ++i) {
    const double center = source_position(axis, i, method.mapping);
    double position = std::floor(center - radius);
    double total = 0;
    for (ResizeTap& tap : taps) {
      position += 1;
      const bool is_excluded = method.exclude_outside && (position < 0 || position >= static_cast<double>(axis.from));
      tap.indices.push_back(clamped_index(position, axis.from));
      tap.weights.push_back(is_excluded ? 0 : filter_weight(std::abs(position - center) * narrowing, method));
      total += tap.weights.back();
    }
    for (ResizeTap& tap : taps) tap.weights.back() /= total != 0 ? total : 1;
  }
  return taps;
}

Value interpolate(Value x, int64_t axis, const Stretch& stretch, const Method& method) {
  // Antialiasing pins the sizes, on which its number of taps depends. Fixed sizes need the taps worked out only once.
  const bool is_open = stretch.sizes().is_open() && !method.antialias;
  const AxisScale example = stretch.at(is_open ? stretch.sizes().example() : Shape(stretch.sizes()));
  const std::vector<ResizeTap> taps = interpolation_taps(example, method);
  Value total;
  for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
    const auto column = [&](DType dtype, auto member) {
      if (!is_open) return x.graph().constant(Tensor({example.to}, taps[tap].*member).as(dtype));
      return stretch_table(x.graph(), dtype, stretch, method, tap, [=](const AxisScale& scale) {
        return Tensor({scale.to}, interpolation_taps(scale, method)[tap].*member);
      });
    };
    const Value weights = along_axis(column(x.dtype(), &ResizeTap::weights), axis, x.rank());
    const Value term = take_entries(x, column(DType::Int64, &ResizeTap::indices), axis) * weights;
    total = total ? total + term : term;
  }
  return total;
}

Value resize_smoothly(Value x, const std::vector<Stretch>& axes, const Method& method) {
  const DType dtype = x.dtype();
  if (!is_float(dtype)) x = cast(x, size_of(dtype) == 1 ? DType::Float32 : DType::Float64);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (!axes[axis].is_identity()) x = interpolate(x, axis, axes[axis], method);
  }
  if (is_float(dtype)) return x;
  x = map(Fn::Round, {x});
  if (size_of(dtype) == 1) x = dtype == DType::Int8 ? clamp(x, -128, 127) : clamp(x, 0, 255);
  return cast(x, dtype);
}

Value fill_outside(Value y, int64_t axis, const AxisScale& stretch, const Method& method) {
  check_table_size(stretch.to);
  std::vector<double> is_outside;
  for (int64_t i = 0; i < stretch.to; ++i) {
    const double position = source_position(stretch, i, method.mapping);
    is_outside.push_back(position < 0 || position > static_cast<double>(stretch.from - 1) ? 1 : 0);
  }
  const Value mask = table(y.graph(), DType::Bool, {stretch.to}, is_outside);
  return select(along_axis(mask, axis, y.rank()), method.extrapolation, y);
}

Value resize(Value x, std::vector<Stretch> axes, const Method& method) {
  Dims shape;
  for (const Stretch& axis : axes) shape.push_back(axis.to);
  if (element_count(shape) == 0) return full(x.graph(), x.dtype(), shape, 0);
  require(x.size() > 0, "an empty tensor cannot grow");

  // Images are resized with their channels last, as the convolutions around hold them.
  const bool is_image = x.rank() >= 3 && axes[0].is_identity() && axes[1].is_identity();
  if (is_image) {
    x = channels_last(x);
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  }
  Value y = method.filter == Filter::Nearest ? resize_nearest(x, axes, method) : resize_smoothly(x, axes, method);
  for (int64_t axis = 0; method.mapping == Mapping::CropAndResize && axis < y.rank(); ++axis) {
    if (!axes[axis].is_identity()) y = fill_outside(y, axis, axes[axis].at(axes[axis].sizes()), method);
  }
  return is_image ? channels_first(y) : y;
}

std::vector<Stretch> unchanged(Value x) {
  std::vector<Stretch> axes;
  for (const Dim size : x.shape()) axes.push_back({size, size});
  return axes;
}

void apply_scales(std::vector<Stretch>& axes, const Axes& chosen, const std::vector<double>& scales) {
  require(scales.size() == chosen.size(), "it needs {} scales", chosen.size());
  for (size_t i = 0; i < chosen.size(); ++i) {
    Stretch& axis = axes[chosen[i]];
    if (scales[i] == 1) continue;
    require(scales[i] > 0 && scales[i] <= kMaxElements, "a scale cannot be {}", scales[i]);
    axis.factor = scales[i];
    // In float, as ONNX's shape inference multiplies: 10 times 0.7 is 7.
    axis.to = scaled(axis.from, static_cast<float>(scales[i]));
    require(axis.to <= kMaxElements, "a scale cannot be {}", scales[i]);
  }
}

void apply_sizes(std::vector<Stretch>& axes, const Axes& chosen, const Dims& sizes, const Context& node) {
  require(sizes.size() == chosen.size(), "it needs {} sizes", chosen.size());
  check_sizes(sizes);
  std::vector<Stretch> asked;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Dim from = axes[chosen[i]].from;
    axes[chosen[i]] = asked.emplace_back(Stretch{from, sizes[i], 1, sizes[i], from});
  }
  const size_t policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return;
  require(node.input(0).size() > 0, "an empty tensor has no aspect ratio");
  std::sort(asked.begin(), asked.end(),
            [](const Stretch& a, const Stretch& b) { return a.at(a.sizes()).scale() < b.at(b.sizes()).scale(); });
  const Stretch& common = policy == 1 ? asked.front() : asked.back();
  for (const int64_t axis : chosen) {
    axes[axis].numerator = common.numerator;
    axes[axis].denominator = common.denominator;
    axes[axis].to = std::llround(std::min<double>(axes[axis].at(axes[axis].sizes()).length(), 2 * kMaxElements));
  }
}

Value lower_upsample(const Context& node) {
  const Value x = node.input(0);
  std::vector<double> scales = node.host_reals(1);
  if (node.has("scales")) scales.assign(node.reals("scales").begin(), node.reals("scales").end());
  if (node.has("height_scale")) scales = {1, 1, node.real("height_scale"), node.real("width_scale")};
  std::vector<Stretch> axes = unchanged(x);
  apply_scales(axes, axis_range(0, x.rank()), scales);
  return resize(x, axes, read_method(node));
}

Value lower_resize(const Context& node) {
  if (node.opset() < 11) return lower_upsample(node);
  const Value x = node.input(0);
  const Method method = read_method(node);
  const Axes chosen = node.has("axes") ? normalize_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  std::vector<Stretch> axes = unchanged(x);
  if (const Dims sizes = node.host_sizes(3); !sizes.empty()) {
    apply_sizes(axes, chosen, sizes, node);
  } else {
    apply_scales(axes, chosen, node.host_reals(2));
  }
  const std::vector<double> roi = method.mapping == Mapping::CropAndResize ? node.host_reals(1) : std::vector<double>();
  require(roi.empty() || roi.size() == 2 * chosen.size(), "its region needs {} numbers", 2 * chosen.size());
  for (size_t i = 0; i < roi.size() / 2; ++i) {
    axes[chosen[i]].roi_start = roi[i];
    axes[chosen[i]].roi_end = roi[chosen.size() + i];
  }
  return resize(x, axes, method);
}

const Family kResizeFamily("Resizing", {
                                           {"Resize", lower_resize, {.settings = inputs_at(1, 2, 3)}},
                                           {"Upsample", lower_upsample, {.settings = inputs_at(1)}},
                                       });

}  // namespace
}  // namespace burnish::lower
