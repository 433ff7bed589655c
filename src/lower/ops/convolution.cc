// Convolutions of any rank and type. The primitives take two spatial axes of float32; anything else loses one axis
// after another into the batch, until it is such a convolution or a product of matrices.
#include <utility>

#include "graph/quantized.h"
#include "lower/arrays.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

Windows without_first(const Windows& windows) { return {windows.begin() + 1, windows.end()}; }

Windows with_unit_first(const Windows& windows) { return {Window{}, windows[0]}; }

/// The axes on which each position of the kernel becomes primitives of its own.
Windows spelled_out(Value x, Windows windows) {
  if (x.dtype() == DType::Float32) windows.resize(std::max<size_t>(windows.size(), 2) - 2);
  return windows;
}

/// [N, groups·I] times [groups, I, O].
Value grouped_product(Value x, Value matrices) {
  const Value by_group = transpose(split_axis(x, 1, {matrices.dim(0), matrices.dim(1)}), {1, 0, 2});
  return merge_axes(transpose(matmul(by_group, matrices), {1, 0, 2}), 1, 3);
}

/// x and the result have their channels last.
Value forward(Value x, Value filters, const Windows& windows, int64_t groups) {
  if (windows.empty()) return grouped_product(x, transposed(split_axis(filters, 0, {groups, -1})));
  if (const Windows spelled = spelled_out(x, windows); !spelled.empty()) {
    check_tap_count(spelled);
  } else if (windows.size() == 2) {
    return conv(x, filters, {windows[0], windows[1], groups});
  } else {
    return squeeze(forward(unsqueeze(x, 1), unsqueeze(filters, 2), with_unit_first(windows), groups), 1);
  }
  const Values taps = axis_taps(x, 1, windows[0], 0);
  Value total;
  for (int64_t tap = 0; tap < windows[0].size; ++tap) {
    const Value term = forward(merge_axes(taps[tap], 0, 2), entry(filters, 2, tap), without_first(windows), groups);
    total = total ? total + term : term;
  }
  return split_axis(total, 0, {x.dim(0), taps[0].dim(1)});
}

/// The same for bytes, whose padding is their zero point.
Value forward_bytes(Value x, Value x_zero, Value filters, Value filter_zeros, const Windows& windows, int64_t groups) {
  if (windows.size() == 2) return integer_conv(x, x_zero, filters, filter_zeros, {windows[0], windows[1], groups});
  if (windows.size() == 1) {
    return squeeze(
        forward_bytes(unsqueeze(x, 1), x_zero, unsqueeze(filters, 2), filter_zeros, with_unit_first(windows), groups),
        1);
  }
  check_tap_count({windows.begin(), windows.end() - 2});
  Window first = windows[0];
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  std::swap(before[1], first.pad_before);
  std::swap(after[1], first.pad_after);
  const Values taps = axis_taps(pad(x, before, after, x_zero), 1, first, 0);
  Value total;
  for (int64_t tap = 0; tap < first.size; ++tap) {
    const Value term = forward_bytes(merge_axes(taps[tap], 0, 2), x_zero, entry(filters, 2, tap), filter_zeros,
                                     without_first(windows), groups);
    total = total ? total + term : term;
  }
  return split_axis(total, 0, {x.dim(0), taps[0].dim(1)});
}

Dim transposed_size(const Window& window, Dim size) {
  return (size - 1) * window.stride + window.span() - window.pad_before - window.pad_after;
}

/// The transpose of `forward`.
Value backward(Value x, Value filters, const Windows& windows, int64_t groups) {
  if (windows.empty()) return grouped_product(x, split_axis(filters, 0, {groups, -1}));
  const Window& first = windows[0];
  if (const Windows spelled = spelled_out(x, windows); !spelled.empty()) {
    check_tap_count(spelled);
  } else if (windows.size() == 2) {
    return conv_input_grad(
        x, filters,
        {first, windows[1], groups, transposed_size(first, x.dim(1)), transposed_size(windows[1], x.dim(2))});
  } else {
    return squeeze(backward(unsqueeze(x, 1), unsqueeze(filters, 2), with_unit_first(windows), groups), 1);
  }
  Value total;
  for (int64_t tap = 0; tap < first.size; ++tap) {
    const Value planes = backward(merge_axes(x, 0, 2), entry(filters, 2, tap), without_first(windows), groups);
    const Value term = split_axis(planes, 0, {x.dim(0), x.dim(1)});
    SliceAttrs where{Dims(x.rank(), 0), Shape(x.rank(), 1), term.shape()};
    where.starts[1] = tap * first.dilation;
    where.steps[1] = first.stride;
    where.shape[1] = (x.dim(1) - 1) * first.stride + first.span();
    const Value placed = embed(term, scalar_like(x, 0), where);
    total = total ? total + placed : placed;
  }
  return pad_axis(total, 1, -first.pad_before, -first.pad_after, 0);
}

Value with_bias(Value y, Value bias) {
  if (!bias) return y;
  require(bias.size() == y.dim(-1), "the bias must have one number for each of the {} filters", y.dim(-1));
  return y + flatten(bias);
}

void check_fit(Value x, Value filters, const Windows& windows, int64_t groups) {
  require(groups > 0 && x.dim(1) % groups == 0 && x.dim(1) / groups == filters.dim(1) && filters.dim(0) % groups == 0,
          "the filters do not fit {} channels in {} groups", x.dim(1), groups);
  const Dims sizes = spatial_sizes(x);
  for (size_t i = 0; i < windows.size(); ++i) {
    require(windows[i].output_size(sizes[i]) > 0, "the input is smaller than the kernel; give a larger one");
  }
}

Value lower_conv(const Context& node) { return convolve(node, node.input(0), node.input(1), node.optional_input(2)); }

/// How much to cut from each end of the full result of a ConvTranspose. A negative amount adds zeros.
Windows transposed_windows(const Context& node, const Shape& kernel, const Dims& sizes) {
  Windows windows = explicit_windows(node, kernel);
  const AutoPad mode = auto_pad(node);
  const Shape& extra = node.integers("output_padding");
  const Shape& wanted = node.integers("output_shape");
  require(extra.empty() || extra.size() == sizes.size(), "output_padding must have {} entries", sizes.size());
  require(wanted.empty() || wanted.size() >= sizes.size(), "output_shape must have {} entries", sizes.size());
  check_sizes(extra);
  check_sizes(wanted);
  for (size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    require(sizes[i] > 0 && sizes[i] <= kMaxElements / window.stride, "its input is empty or its result too large");
    const int64_t added = extra.empty() ? 0 : extra[i];
    if (mode != AutoPad::NotSet || !wanted.empty()) window.pad_before = window.pad_after = 0;
    if (!wanted.empty() || mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      const Dim size = wanted.empty() ? sizes[i] * window.stride : Dim(wanted[wanted.size() - sizes.size() + i]);
      const int64_t total = transposed_size(window, sizes[i]) + added - size;
      window.pad_before = std::max<int64_t>(mode == AutoPad::SameUpper ? total / 2 : total - total / 2, 0);
      window.pad_after = total - window.pad_before;
    }
    window.pad_after -= added;
    require(transposed_size(window, sizes[i]) > 0, "its pads leave nothing of the result");
  }
  return windows;
}

Value lower_conv_transpose(const Context& node) {
  const Value x = node.input(0);
  const Value filters = node.input(1);
  const int64_t groups = node.count("group", 1);
  Windows windows = transposed_windows(node, kernel_of(node, x, filters), spatial_sizes(x));
  require(filters.dim(0) == x.dim(1) && x.dim(1) % groups == 0, "the filters do not fit {} channels in {} groups",
          x.dim(1), groups);
  Shape zeros_after(x.rank(), 0);
  Shape cut_before(x.rank(), 0);
  for (size_t i = 0; i < windows.size(); ++i) {
    if (windows[i].pad_after >= 0) continue;
    zeros_after[i + 1] = -std::exchange(windows[i].pad_after, 0);
    cut_before[i + 1] = -std::exchange(windows[i].pad_before, 0);
  }
  const Shape none(x.rank(), 0);
  const Value zero = scalar_like(x, 0);
  const Value y = pad(backward(channels_last(x), filters, windows, groups), none, zeros_after, zero);
  return channels_first(with_bias(pad(y, cut_before, none, zero), node.optional_input(2)));
}

Values lower_causal_conv_with_state(const Context& node) {
  const Value x = node.input(0, 3);
  const Value filters = node.input(1, 3);
  const Window window{.size = filters.dim(2), .dilation = node.count("dilation", 1)};
  require(window.size > 0, "its kernel is empty");
  const int64_t memory = element_count({window.size - 1, window.dilation});
  const Value past = node.optional_input(3);
  require(!past || past.dim(2) == memory, "the past state must be one shorter than the dilated kernel");
  const Value history = past ? concat({past, x}, 2) : pad_axis(x, 2, memory, 0, 0);
  const Value y = x.size() == 0 ? x : convolve(history, filters, node.optional_input(2), {window}, x.dim(1));
  const bool is_linear = node.choice("activation", {"none", "silu", "swish"}) == 0;
  return {is_linear ? y : activate(y, {Activation::Kind::Silu}), slice(history, 2, x.dim(2), memory)};
}

const Family kConvolutionFamily("Convolution", {
                                                   {"Conv", lower_conv},
                                                   {"ConvTranspose", lower_conv_transpose},
                                                   {"CausalConvWithState", lower_causal_conv_with_state},
                                               });

}  // namespace

Value convolve(const Context& node, Value x, Value filters, Value bias) {
  const Windows windows = read_windows(node, kernel_of(node, x, filters), spatial_sizes(x));
  return convolve(x, filters, bias, windows, node.count("group", 1));
}

Value convolve(Value x, Value filters, Value bias, const Windows& windows, int64_t groups) {
  check_fit(x, filters, windows, groups);
  return channels_first(with_bias(forward(channels_last(x), filters, windows, groups), bias));
}

Value convolve_bytes(const Context& node, Value x, Value x_zero, Value filters, Value filter_zeros) {
  const Windows windows = read_windows(node, kernel_of(node, x, filters), spatial_sizes(x));
  const int64_t groups = node.count("group", 1);
  check_fit(x, filters, windows, groups);
  return channels_first(forward_bytes(channels_last(x), x_zero, filters, filter_zeros, windows, groups));
}

}  // namespace burnish::lower
