// Convolution and its gradients by Winograd's algorithm: transforms around one batch of 36 GEMMs.
#include <algorithm>

#include "opencl/gemm.h"
#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

constexpr int64_t kPlanes = 36;

int64_t count_tiles(const Shape& images) { return images[0] * ceil_div(images[1], 4) * ceil_div(images[2], 4); }

/// The images that the tiles cover: those that the pass writes, or dy for the filters' gradient.
const Shape& tiled_images(const Operation& operation) {
  return (operation.op == Op::ConvFilterGrad ? operation.inputs[1] : operation.outputs[0]).shape;
}

Matrices planes_of(Array array, int64_t rows, int64_t columns) {
  return {array, {{kPlanes, rows * columns}}, {{rows, columns}}, {{columns, 1}}};
}

class WinogradLauncher {
 public:
  explicit WinogradLauncher(LaunchBuilder& builder)
      : builder_(builder),
        operation_(builder.operation()),
        attrs_(operation_.attrs<ConvAttrs>()),
        covered_(tiled_images(operation_)),
        tiles_(count_tiles(covered_)) {}

  void convolve() {
    const bool is_forward = operation_.op == Op::Conv;
    const auto start = [&](const Window& window) { return is_forward ? -window.pad_before : window.pad_before - 2; };
    const Matrices inputs = transformed("transform_inputs", 0, start(attrs_.rows), start(attrs_.columns));
    const Shape& shape = operation_.inputs[1].shape;
    const int64_t count = shape[0] * shape[1];
    const auto transform = [&](Array from, Array to) {
      launch("transform_filters", count, {from, to, count, int{!is_forward}});
    };
    const Matrices filters = planes_of(
        builder_.derived(builder_.input(1), is_forward ? "winograd" : "winograd flipped", kPlanes * count, transform),
        shape[0], shape[1]);
    const Matrices products = scratch_planes(tiles_, covered_[3]);
    multiply(builder_, inputs, is_forward ? filters.transposed() : filters, products);
    const EpilogueBinding binding{attrs_.epilogue};
    Arguments arguments = {products.array, tiles_ * covered_[3], tiling_of(covered_, 0, 0)};
    add_epilogue_arguments(builder_, builder_.output(0), &binding, arguments);
    launch("transform_outputs", tiles_ * covered_[3], arguments);
  }

  void correlate() {
    const Matrices inputs = transformed("transform_inputs", 0, -attrs_.rows.pad_before, -attrs_.columns.pad_before);
    const Matrices gradients = transformed("transform_output_grads", 1, 0, 0);
    const Shape& shape = operation_.outputs[0].shape;
    const Matrices products = scratch_planes(shape[0], shape[1]);
    multiply(builder_, gradients.transposed(), inputs, products);
    launch("transform_filter_grads", shape[0] * shape[1], {products.array, builder_.output(0), shape[0] * shape[1]});
  }

 private:
  TiledImages tiling_of(const Shape& images, int64_t top, int64_t left) const {
    return {narrow(images[1]),
            narrow(images[2]),
            narrow(images[3]),
            narrow(top),
            narrow(left),
            narrow(ceil_div(covered_[1], 4)),
            narrow(ceil_div(covered_[2], 4))};
  }

  Matrices scratch_planes(int64_t rows, int64_t columns) {
    return planes_of(builder_.scratch(kPlanes * rows * columns), rows, columns);
  }

  /// An input's images as planes with a row for each tile. The first tile starts at `top` and `left`.
  Matrices transformed(const char* kernel, size_t slot, int64_t top, int64_t left) {
    const Shape& images = operation_.inputs[slot].shape;
    const Matrices planes = scratch_planes(tiles_, images[3]);
    const int64_t items = tiles_ * images[3];
    launch(kernel, items, {builder_.input(slot), planes.array, items, tiling_of(images, top, left)});
    return planes;
  }

  void launch(const char* kernel, int64_t items, Arguments arguments) {
    builder_.launch(builder_.function("winograd.cl", kernel), items, std::move(arguments));
  }

  LaunchBuilder& builder_;
  const Operation& operation_;
  const ConvAttrs& attrs_;
  const Shape& covered_;
  int64_t tiles_;
};

}  // namespace

bool winograd_pays(const LaunchBuilder& builder) {
  // With fewer tiles, reading the planes of filters takes longer than the direct algorithm.
  constexpr int64_t kFewestTiles = 16;
  const Operation& operation = builder.operation();
  const auto& attrs = operation.attrs<ConvAttrs>();
  const auto fits = [](const Window& window) { return window.size == 3 && window.stride == 1 && window.dilation == 1; };
  if (attrs.groups != 1 || !fits(attrs.rows) || !fits(attrs.columns)) return false;
  const int64_t least = builder.tiles().winograd_channels;
  const int64_t tiles = count_tiles(tiled_images(operation));
  const int64_t first = operation.inputs[0].shape[3];
  const int64_t second = tiled_images(operation)[3];
  // All planes lie in one buffer.
  const int64_t floats = kPlanes * (tiles * (first + second) + first * second);
  return builder.hardware().style == Style::Desktop && least > 0 && std::min(first, second) >= least &&
         tiles >= kFewestTiles && floats <= std::min<int64_t>(builder.hardware().largest_buffer / 8, 1 << 29);
}

void build_winograd(LaunchBuilder& builder) {
  WinogradLauncher launcher(builder);
  builder.operation().op == Op::ConvFilterGrad ? launcher.correlate() : launcher.convolve();
}

}  // namespace burnish::opencl
