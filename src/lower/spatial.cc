#include "lower/spatial.h"

#include "lower/arrays.h"

namespace burnish::lower {
namespace {

constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max();

Shape checked_list(Shape list, std::string_view name, size_t length, int64_t least) {
  if (list.empty()) list.assign(length, least);
  require(list.size() == length, "{} must have {} entries", name, length);
  for (const int64_t value : list) require(value >= least && value <= kMaxExtent, "{} cannot hold {}", name, value);
  return list;
}

void pad_to_same(Window& window, Dim size, bool extra_after) {
  const int64_t total = std::max<Dim>((ceil_div(size, window.stride) - 1) * window.stride + window.span() - size, 0);
  window.pad_before = extra_after ? total / 2 : total - total / 2;
  window.pad_after = total - window.pad_before;
}

/// One more window where the last is cut short, but none that starts after the input.
void round_output_up(Window& window, Dim size) {
  const Dim end = window.pad_before + size;
  const Dim room = std::max<Dim>(end + window.pad_after - window.span(), 0);
  Dim last_start = round_up(room, window.stride);
  if (last_start >= end && last_start > 0) last_start -= window.stride;
  const int64_t reach = std::max<Dim>(last_start + window.span() - end, 0);
  window.pad_after = std::min(window.pad_after, reach);
  window.overhang = reach - window.pad_after;
}

}  // namespace

Dims spatial_sizes(Value x) {
  require(x.rank() >= 3, "it needs a batch axis, a channel axis and at least one more");
  return {x.shape().begin() + 2, x.shape().end()};
}

Shape kernel_of(const Context& node, Value x, Value filters) {
  require(filters.rank() == x.rank(), "the filters must have as many axes as the input");
  const Shape kernel = spatial_sizes(filters);
  const Shape& declared = node.integers("kernel_shape");
  require(declared.empty() || declared == kernel, "kernel_shape contradicts the filters");
  return kernel;
}

Windows explicit_windows(const Context& node, const Shape& kernel) {
  const size_t rank = kernel.size();
  const Shape sizes = checked_list(kernel, "the kernel's shape", rank, 1);
  const Shape strides = checked_list(node.integers("strides"), "strides", rank, 1);
  const Shape dilations = checked_list(node.integers("dilations"), "dilations", rank, 1);
  const Shape pads = checked_list(node.integers("pads"), "pads", 2 * rank, 0);
  Windows windows;
  for (size_t i = 0; i < rank; ++i) {
    windows.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[rank + i]});
    require(windows.back().span() <= kMaxExtent, "the dilated kernel is too large");
  }
  return windows;
}

AutoPad auto_pad(const NodeInfo& node) {
  return static_cast<AutoPad>(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

Windows read_windows(const Context& node, const Shape& kernel, const Dims& sizes) {
  require(kernel.size() == sizes.size(), "the kernel must have {} spatial axes", sizes.size());
  Windows windows = explicit_windows(node, kernel);
  const AutoPad mode = auto_pad(node);
  for (size_t i = 0; i < windows.size(); ++i) {
    if (mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      pad_to_same(windows[i], sizes[i], mode == AutoPad::SameUpper);
      continue;
    }
    if (mode == AutoPad::Valid) windows[i].pad_before = windows[i].pad_after = 0;
    if (node.flag("ceil_mode")) round_output_up(windows[i], sizes[i]);
  }
  return windows;
}

void check_tap_count(const Windows& windows) {
  constexpr int64_t kMaxTaps = 1 << 16;
  int64_t taps = 1;
  for (const Window& window : windows) {
    taps *= window.size;
    require(taps <= kMaxTaps, "in this form its kernel may have {} positions at most", kMaxTaps);
  }
}

Values axis_taps(Value x, int64_t axis, const Window& window, double fill) {
  check_tap_count({window});
  const Dim count = window.output_size(x.dim(axis));
  const Value padded = pad_axis(x, axis, window.pad_before, window.pad_after + window.overhang, fill);
  Values taps;
  for (int64_t tap = 0; tap < window.size; ++tap) {
    taps.push_back(slice(padded, axis, count == 0 ? 0 : tap * window.dilation, count, window.stride));
  }
  return taps;
}

Values window_taps(Value x, const Windows& windows, double fill) {
  check_tap_count(windows);
  Values taps{x};
  for (size_t i = 0; i < windows.size(); ++i) {
    Values finer;
    for (const Value tap : taps) {
      for (const Value part : axis_taps(tap, 2 + static_cast<int64_t>(i), windows[i], fill)) finer.push_back(part);
    }
    taps = std::move(finer);
  }
  return taps;
}

}  // namespace burnish::lower
