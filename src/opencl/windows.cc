#include "opencl/windows.h"

#include <algorithm>

#include "opencl/gemm.h"
#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

WindowAxis slide_of(const Window& window, int64_t input, int64_t output) {
  narrow(output * window.stride + window.span());
  return {narrow(window.size),      narrow(window.stride), narrow(window.dilation), narrow(window.pad_before),
          narrow(window.pad_after), narrow(input),         narrow(output)};
}

Images images_of(const Window& rows, const Window& columns, const Shape& x, const Shape& y) {
  return {narrow(x[0]), narrow(x[3]), slide_of(rows, x[1], y[1]), slide_of(columns, x[2], y[2])};
}

/// One for each vector of channels of each pixel.
int64_t spots_in(const LaunchBuilder& builder, const Shape& images) {
  return images[0] * images[1] * images[2] * builder.vectors(images[3]);
}

void build_depthwise_filter_grad(LaunchBuilder& builder, const Images& g) {
  constexpr int64_t kPixelsPerItem = 256;
  const int64_t band = ceil_div(kPixelsPerItem, g.columns.output);
  const int64_t parts = g.batch * ceil_div(g.rows.output, band);
  const int64_t taps = int64_t{g.rows.size} * g.columns.size;
  const Array partials = builder.scratch(parts * g.channels * taps);
  builder.set_name("depthwise filter gradient");
  builder.launch(builder.function("windows.cl", "depthwise_filter_grad"), parts * taps * builder.vectors(g.channels),
                 {builder.input(0), builder.input(1), partials, g, band});
  reduce_axis(builder, partials, builder.output(0), {1, parts, g.channels * taps});
}

}  // namespace

ImageArray padded(LaunchBuilder& builder, const ImageArray& images, int64_t top, int64_t left, int64_t height,
                  int64_t width) {
  Shape shape = images.shape;
  shape[1] = std::max(height, top + shape[1]);
  shape[2] = std::max(width, left + shape[2]);
  if (shape == images.shape) return images;
  const Array target = builder.scratch(element_count(shape));
  builder.launch(builder.function("windows.cl", "pad_images"), spots_in(builder, shape),
                 {images.array, target, images_of({.pad_before = top}, {.pad_before = left}, images.shape, shape)});
  return {target, shape};
}

void build_depthwise(LaunchBuilder& builder) {
  const Operation& operation = builder.operation();
  const auto& attrs = operation.attrs<ConvAttrs>();
  const Shape& given = operation.inputs[0].shape;
  if (operation.op == Op::ConvFilterGrad) {
    return build_depthwise_filter_grad(builder, images_of(attrs.rows, attrs.columns, given, operation.inputs[1].shape));
  }
  const bool forward = operation.op == Op::Conv;
  Shape made = operation.outputs[0].shape;
  const int64_t taps = attrs.rows.size * attrs.columns.size;
  Arguments arguments = {builder.input(0),
                         pack(builder, {builder.input(1), {}, {{taps, 1}}, {{given[3], taps}}}, builder.tiling().panel),
                         images_of(attrs.rows, attrs.columns, forward ? given : made, forward ? made : given)};
  const EpilogueBinding binding{attrs.epilogue};
  add_epilogue_arguments(builder, builder.output(0), &binding, arguments);
  if (forward) made[2] = ceil_div(made[2], builder.tiling().strip);
  builder.set_name(forward ? "depthwise" : "depthwise input gradient");
  builder.launch(builder.function("windows.cl", forward ? "depthwise" : "depthwise_input_grad"),
                 spots_in(builder, made), arguments);
}

void build_pool(LaunchBuilder& builder) {
  const Operation& operation = builder.operation();
  const auto& attrs = operation.attrs<PoolAttrs>();
  const bool forward = operation.op == Op::Pool;
  const Shape& x = (forward ? operation.inputs : operation.outputs)[0].shape;
  const Shape& y = (forward ? operation.outputs : operation.inputs)[0].shape;
  const Images g = images_of(attrs.rows, attrs.columns, x, y);
  const Function& pool = builder.function("windows.cl", "pool");
  builder.set_name(forward ? "pool" : "pool gradient");
  if (forward)
    return builder.launch(pool, spots_in(builder, y), {builder.input(0), builder.output(0), Array(), g, attrs.kind});
  Array winners;
  if (attrs.kind == PoolKind::Max) {
    winners = builder.scratch(spots_in(builder, y) * builder.tiling().width, DType::Int32);
    builder.launch(pool, spots_in(builder, y), {builder.input(1), Array(), winners, g, attrs.kind});
  }
  builder.launch(builder.function("windows.cl", "pool_grad"), spots_in(builder, x),
                 {builder.input(0), winners, builder.output(0), g, attrs.kind});
}

}  // namespace burnish::opencl
