#include <utility>

#include "graph/quantized.h"
#include "lower/arrays.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

Windows pool_windows(const Context& node, Value x) {
  const Dims sizes = spatial_sizes(x);
  Windows windows = read_windows(node, node.integers("kernel_shape"), sizes);
  for (size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    // Where less than a stride is missing, ONNX Runtime pools what there is, and published models rely on that.
    const Dim missing = window.span() - (sizes[i] + window.pad_before + window.pad_after + window.overhang);
    require(sizes[i] > 0 && missing < window.stride, "the input is smaller than the kernel; give a larger one");
    window.overhang += std::max<Dim>(missing, 0);
  }
  return windows;
}

/// Float32 with the channels last. Maxima and means over a box can be taken one axis after another.
Value pool_planes(Value x, PoolKind kind, const Windows& windows) {
  if (windows.size() == 1) return squeeze(pool(unsqueeze(x, 1), {kind, Window{}, windows[0]}), 1);
  if (windows.size() == 2) return pool(x, {kind, windows[0], windows[1]});
  const Value planes = pool_planes(merge_axes(x, 0, 2), kind, {windows.begin() + 1, windows.end()});
  const Value rows = split_axis(merge_axes(planes, 1, planes.rank() - 1), 0, {x.dim(0), x.dim(1)});
  const Dims plane(planes.shape().begin() + 1, planes.shape().end() - 1);
  return split_axis(pool(rows, {kind, windows[0], Window{}}), 2, plane);
}

Value reduce_windows(Value x, const Windows& windows, Combine combine, double fill) {
  return squeeze(reduce(stack(window_taps(x, windows, fill), 0), combine, {0}), 0);
}

Value pool_float64(Value x, PoolKind kind, Windows windows) {
  if (kind == PoolKind::Max) return reduce_windows(x, windows, Combine::Max, -kInfinity);
  const Value sums = reduce_windows(x, windows, Combine::Sum, 0);
  Dims counted = x.shape();
  counted[0] = counted[1] = 1;
  for (size_t i = 0; kind == PoolKind::AverageWithPadding && i < windows.size(); ++i) {
    counted[i + 2] += std::exchange(windows[i].pad_before, 0) + std::exchange(windows[i].pad_after, 0);
  }
  return sums / reduce_windows(full(x.graph(), x.dtype(), counted, 1), windows, Combine::Sum, 0);
}

Value pool_any(Value x, PoolKind kind, const Windows& windows) {
  if (x.dtype() == DType::Float64) return pool_float64(x, kind, windows);
  if (x.dtype() == DType::Float32) return channels_first(pool_planes(channels_last(x), kind, windows));
  require(is_byte(x.dtype()), "it takes floats and 8-bit integers");
  // As QDQ, which a device with integer kernels turns back into a pool of bytes.
  const Value one = scalar(x.graph(), DType::Float32, 1);
  return quantize(pool_any(dequantize(x, one, scalar_like(x, 0)), kind, windows), one, scalar_like(x, 0));
}

/// Where in the flattened input each maximum lies.
Value max_indices(Value x, const Windows& windows, bool column_major) {
  Axes order = axis_range(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  const Value numbered = transpose(reshape(iota(x.graph(), x.size()), permuted(x.shape(), order)), order);
  const Value candidates =
      stack(window_taps(is_float(x.dtype()) ? x : cast(x, DType::Float32), windows, -kInfinity), 0);
  return squeeze(gather_elements(stack(window_taps(numbered, windows, -1), 0), arg_extreme(candidates, 0, true), 0), 0);
}

Values lower_max_pool(const Context& node) {
  const Value x = node.input(0);
  const Windows windows = pool_windows(node, x);
  return {pool_any(x, PoolKind::Max, windows),
          node.wants(1) ? max_indices(x, windows, node.flag("storage_order")) : Value()};
}

Value lower_average_pool(const Context& node) { return average_pool(node, node.input(0)); }

double norm_order(const Context& node) {
  const double p = node.real("p", 2);
  require(p > 0, "p must be positive");
  return p;
}

Value lower_lp_pool(const Context& node) {
  Windows windows = pool_windows(node, node.input(0));
  double area = 1;
  for (Window& window : windows) {
    window.pad_after += std::exchange(window.overhang, 0);
    area *= static_cast<double>(window.size);
  }
  const double p = norm_order(node);
  return root(pool_any(power(abs(node.input(0)), p), PoolKind::AverageWithPadding, windows) * area, p);
}

Axes image_axes(const Context& node) {
  require(node.input(0).rank() >= 2, "it needs a batch axis and a channel axis");
  return axis_range(2, node.input(0).rank());
}

Value lower_global_average_pool(const Context& node) { return mean(node.input(0), image_axes(node)); }
Value lower_global_max_pool(const Context& node) { return reduce(node.input(0), Combine::Max, image_axes(node)); }
Value lower_global_lp_pool(const Context& node) { return lp_norm(node.input(0), norm_order(node), image_axes(node)); }

const Family kPoolingFamily("Pooling", {
                                           {"MaxPool", lower_max_pool, {.types = like_input_then<ElementType::Int64>}},
                                           {"AveragePool", lower_average_pool},
                                           {"LpPool", lower_lp_pool},
                                           {"GlobalAveragePool", lower_global_average_pool},
                                           {"GlobalMaxPool", lower_global_max_pool},
                                           {"GlobalLpPool", lower_global_lp_pool},
                                       });

}  // namespace

Value max_pool(const Context& node, Value x) { return pool_any(x, PoolKind::Max, pool_windows(node, x)); }

Value average_pool(const Context& node, Value x) {
  const PoolKind kind = node.flag("count_include_pad") ? PoolKind::AverageWithPadding : PoolKind::Average;
  return pool_any(x, kind, pool_windows(node, x));
}

}  // namespace burnish::lower
