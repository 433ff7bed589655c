// Convolution and its gradients as batched GEMMs, with one matrix for each group. The element under
// a tap of a window lies at the window's offset plus the tap's offset. That is how the GEMM addresses A, so no im2col
// copy is needed.
#include <algorithm>
#include <numeric>

#include "opencl/gemm.h"
#include "opencl/operations.h"
#include "opencl/windows.h"

namespace burnish::opencl {
namespace {

/// Positions along one axis of an image: `count` of them, `step` apart.
struct Run {
  int64_t count;
  int64_t step;
};

/// A row for each pixel, a column for each of a group's channels.
Matrices by_pixel(const ImageArray& images, int64_t groups, Run rows, Run columns) {
  const Shape strides = dense_strides(images.shape);
  const int64_t channels = images.shape[3] / groups;
  return {
      images.array,
      {{groups, channels}},
      {{images.shape[0], strides[0]}, {rows.count, rows.step * strides[1]}, {columns.count, columns.step * strides[2]}},
      {{channels, 1}}};
}

Matrices by_pixel(const ImageArray& images, int64_t groups) {
  return by_pixel(images, groups, {images.shape[1], 1}, {images.shape[2], 1});
}

/// Along one axis of an image: where the first window's first tap lies, the windows, and the taps of each.
struct Slide {
  int64_t start;
  Run windows;
  Run taps;

  int64_t lowest() const { return start + std::min<int64_t>((taps.count - 1) * taps.step, 0); }
  int64_t end() const {
    return start + (windows.count - 1) * windows.step + std::max<int64_t>((taps.count - 1) * taps.step, 0) + 1;
  }
};

/// A row for each window, with a column for each of its taps and each of a group's channels.
Matrices windows_of(const ImageArray& images, int64_t groups, const Slide& down, const Slide& across) {
  const Shape& shape = images.shape;
  Matrices result = by_pixel(images, groups, down.windows, across.windows);
  result.columns.insert(result.columns.begin(), {{down.taps.count, down.taps.step * shape[2] * shape[3]},
                                                 {across.taps.count, across.taps.step * shape[3]}});
  const int64_t origin = (down.start * shape[2] + across.start) * shape[3];
  const bool is_inside =
      down.lowest() >= 0 && across.lowest() >= 0 && down.end() <= shape[1] && across.end() <= shape[2];
  if (is_inside || down.taps.count * across.taps.count == 0) {
    result.array = result.array + origin;
    return result;
  }
  result.frame = {origin, down.start, across.start, shape[1], shape[2]};
  result.rows[1].down = down.windows.step;
  result.rows[2].across = across.windows.step;
  result.columns[0].down = down.taps.step;
  result.columns[1].across = across.taps.step;
  return result;
}

/// An operand's images, with what a GEMM needs to read past their edges. The desktop style's checks each place, and the
/// others read a padded copy.
struct Source {
  Source(LaunchBuilder& builder, int64_t above, int64_t before, int64_t height, int64_t width)
      : images{builder.input(0), builder.operation().inputs[0].shape} {
    if (builder.hardware().style == Style::Desktop) return;
    top = above;
    left = before;
    images = padded(builder, images, top, left, height, width);
  }

  ImageArray images;
  /// Where the operand's first pixel is.
  int64_t top = 0;
  int64_t left = 0;
};

/// A row for each pixel of y, with the window of x that makes it.
Matrices patches(LaunchBuilder& builder, const ConvAttrs& attrs, const Shape& y) {
  const Window& rows = attrs.rows;
  const Window& columns = attrs.columns;
  const Source x(builder, rows.pad_before, columns.pad_before, (y[1] - 1) * rows.stride + rows.span(),
                 (y[2] - 1) * columns.stride + columns.span());
  return windows_of(x.images, attrs.groups, {x.top - rows.pad_before, {y[1], rows.stride}, {rows.size, rows.dilation}},
                    {x.left - columns.pad_before, {y[2], columns.stride}, {columns.size, columns.dilation}});
}

/// A row for each tap and input channel, a column for each output channel.
Matrices by_tap(Array filters, const Shape& shape, int64_t groups) {
  const Shape strides = dense_strides(shape);
  const int64_t outputs = shape[0] / groups;
  return {filters,
          {{groups, outputs * strides[0]}},
          {{shape[2] * shape[3], 1}, {shape[1], strides[1]}},
          {{outputs, strides[0]}}};
}

/// Along one axis, the inputs first, first + stride, ... all meet the same taps, so that for them the input gradient is
/// a plain convolution of dy.
struct Phase {
  Phase(const Window& window, int64_t size, int64_t first)
      : inputs{ceil_div(size - first, window.stride), window.stride} {
    const int64_t common = std::gcd(window.stride, window.dilation);
    const auto distance = [&] { return first + window.pad_before - first_tap * window.dilation; };
    while (first_tap < window.size && distance() % window.stride != 0) ++first_tap;
    taps.step = window.stride / common;
    taps.count = ceil_div(window.size - first_tap, taps.step);
    first_output = distance() / window.stride;
    outputs = {taps.count, -window.dilation / common};
  }

  Run inputs;
  int64_t first_tap = 0;
  Run taps{};
  /// Where the first input meets each of the taps.
  int64_t first_output;
  Run outputs{};
};

void build_input_grad(LaunchBuilder& builder, const ConvAttrs& attrs) {
  const Shape& filters = builder.operation().inputs[1].shape;
  const Shape& x = builder.operation().outputs[0].shape;
  const auto margin = [](const Window& w) {
    return ceil_div(std::max<int64_t>(w.span() - 1 - w.pad_before, 0), w.stride);
  };
  const auto reach = [&](const Window& w, int64_t size) {
    return margin(w) + (size - 1 + w.pad_before) / w.stride + 1;
  };
  const Source dy(builder, margin(attrs.rows), margin(attrs.columns), reach(attrs.rows, x[1]),
                  reach(attrs.columns, x[2]));
  const Matrices all_taps = by_tap(builder.input(1), filters, attrs.groups);

  for (int64_t row = 0; row < std::min(attrs.rows.stride, x[1]); ++row) {
    for (int64_t column = 0; column < std::min(attrs.columns.stride, x[2]); ++column) {
      const Phase down(attrs.rows, x[1], row);
      const Phase across(attrs.columns, x[2], column);
      const Matrices a =
          windows_of(dy.images, attrs.groups, {dy.top + down.first_output, {down.inputs.count, 1}, down.outputs},
                     {dy.left + across.first_output, {across.inputs.count, 1}, across.outputs});
      const Matrices b{
          all_taps.array + (down.first_tap * filters[3] + across.first_tap),
          all_taps.batch,
          {{down.taps.count, down.taps.step * filters[3]}, {across.taps.count, across.taps.step}, all_taps.columns[0]},
          {all_taps.rows[1]}};
      const EpilogueBinding binding{attrs.epilogue, (row * x[2] + column) * x[3], filters[1]};
      multiply(builder, a, b,
               by_pixel({builder.output(0) + binding.offset, x}, attrs.groups, down.inputs, across.inputs), &binding);
    }
  }
}

}  // namespace

void build_conv(LaunchBuilder& builder) {
  const Operation& operation = builder.operation();
  const auto& attrs = operation.attrs<ConvAttrs>();
  const Shape& second = operation.inputs[1].shape;
  const Shape& result = operation.outputs[0].shape;
  const std::string name = operation.op == Op::Conv             ? "conv"
                           : operation.op == Op::ConvFilterGrad ? "conv filter gradient"
                                                                : "conv input gradient";
  const bool by_winograd = winograd_pays(builder);
  builder.set_name(by_winograd ? name + " winograd" : name);
  if (by_winograd) return build_winograd(builder);
  if (operation.op == Op::ConvInputGrad) return build_input_grad(builder, attrs);
  if (operation.op == Op::ConvFilterGrad) {
    return multiply(builder, patches(builder, attrs, second).transposed(),
                    by_pixel({builder.input(1), second}, attrs.groups),
                    by_tap(builder.output(0), result, attrs.groups));
  }
  const EpilogueBinding binding{attrs.epilogue, 0, result[3] / attrs.groups};
  multiply(builder, patches(builder, attrs, result), by_tap(builder.input(1), second, attrs.groups),
           by_pixel({builder.output(0), result}, attrs.groups), &binding);
}

}  // namespace burnish::opencl
