#include "opencl/windows.h"

#include <algorithm>

#include "opencl/product.h"
#include "opencl/steps.h"

namespace burnish::opencl {
namespace {

Slide slide_of(const Window& window, int64_t input, int64_t output) {
  narrow(output * window.stride + window.span());
  return {narrow(window.size),      narrow(window.stride), narrow(window.dilation), narrow(window.pad_before),
          narrow(window.pad_after), narrow(input),         narrow(output)};
}

Images images_of(const Window& rows, const Window& columns, const Shape& x, const Shape& y) {
  return {narrow(x[0]), narrow(x[3]), slide_of(rows, x[1], y[1]), slide_of(columns, x[2], y[2])};
}

/// One for each vector of channels of each pixel.
int64_t spots_in(const Planner& plan, const Shape& images) {
  return images[0] * images[1] * images[2] * plan.vectors(images[3]);
}

void plan_depthwise_filter_grad(Planner& plan, const Images& g) {
  constexpr int64_t kPixelsPerItem = 256;
  const int64_t band = ceil_div(kPixelsPerItem, g.columns.output);
  const int64_t parts = g.batch * ceil_div(g.rows.output, band);
  const int64_t taps = int64_t{g.rows.size} * g.columns.size;
  const Array partials = plan.scratch(parts * g.channels * taps);
  plan.set_name("depthwise filter gradient");
  plan.launch(plan.function("windows.cl", "depthwise_filter_grad"), parts * taps * plan.vectors(g.channels),
              {plan.input(0), plan.input(1), partials, g, band});
  reduce_axis(plan, partials, plan.output(0), {1, parts, g.channels * taps});
}

}  // namespace

ImageArray padded(Planner& plan, const ImageArray& images, int64_t top, int64_t left, int64_t height, int64_t width) {
  Shape shape = images.shape;
  shape[1] = std::max(height, top + shape[1]);
  shape[2] = std::max(width, left + shape[2]);
  if (shape == images.shape) return images;
  const Array target = plan.scratch(element_count(shape));
  plan.launch(plan.function("windows.cl", "pad_images"), spots_in(plan, shape),
              {images.array, target, images_of({.pad_before = top}, {.pad_before = left}, images.shape, shape)});
  return {target, shape};
}

void plan_depthwise(Planner& plan) {
  const Step& step = plan.step();
  const auto& attrs = step.attrs<ConvAttrs>();
  const Shape& given = step.inputs[0].shape;
  if (step.op == Op::ConvFilterGrad) {
    return plan_depthwise_filter_grad(plan, images_of(attrs.rows, attrs.columns, given, step.inputs[1].shape));
  }
  const bool forward = step.op == Op::Conv;
  Shape made = step.outputs[0].shape;
  const int64_t taps = attrs.rows.size * attrs.columns.size;
  Arguments arguments = {plan.input(0), pack(plan, plan.tiling(), {plan.input(1), {}, {{taps, 1}}, {{given[3], taps}}}),
                         images_of(attrs.rows, attrs.columns, forward ? given : made, forward ? made : given)};
  const Ending ending{attrs.epilogue};
  add_epilogue_arguments(plan, plan.output(0), &ending, arguments);
  if (forward) made[2] = ceil_div(made[2], plan.tiling().strip);
  plan.set_name(forward ? "depthwise" : "depthwise input gradient");
  plan.launch(plan.function("windows.cl", forward ? "depthwise" : "depthwise_input_grad"), spots_in(plan, made),
              arguments);
}

void plan_pool(Planner& plan) {
  const Step& step = plan.step();
  const auto& attrs = step.attrs<PoolAttrs>();
  const bool forward = step.op == Op::Pool;
  const Shape& x = (forward ? step.inputs : step.outputs)[0].shape;
  const Shape& y = (forward ? step.outputs : step.inputs)[0].shape;
  const Images g = images_of(attrs.rows, attrs.columns, x, y);
  const Function& pool = plan.function("windows.cl", "pool");
  plan.set_name(forward ? "pool" : "pool gradient");
  if (forward) return plan.launch(pool, spots_in(plan, y), {plan.input(0), plan.output(0), Array(), g, attrs.kind});
  Array winners;
  if (attrs.kind == PoolKind::Max) {
    winners = plan.scratch(spots_in(plan, y) * plan.tiling().width, DType::Int32);
    plan.launch(pool, spots_in(plan, y), {plan.input(1), Array(), winners, g, attrs.kind});
  }
  plan.launch(plan.function("windows.cl", "pool_grad"), spots_in(plan, x),
              {plan.input(0), winners, plan.output(0), g, attrs.kind});
}

}  // namespace burnish::opencl
