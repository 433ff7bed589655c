#include "edit/detection/image_input.h"

#include <algorithm>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "edit/nodes.h"

namespace burnish::edit {
namespace {

/// For a model that leaves the size open. It divides by the usual strides.
constexpr int64_t kTracedSide = 320;

bool is_fed(const onnx::Model& model, const onnx::ValueInfo& input) {
  return std::ranges::count(model.graph.initializers, input.name, &onnx::StoredTensor::name) == 0;
}

/// Noise for the image. A further input says in what units to give boxes, and is fed so that they are pixels.
Tensor made_up_feed(const onnx::ValueInfo& input, const ImageInput& image, int64_t side) {
  Shape shape = input.shape ? sizes_of(*input.shape) : Shape();
  const bool is_image = input.name == image.name;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t usual = !is_image ? 2 : axis == (image.channels_last ? 3 : 1) ? 3 : kTracedSide;
    if (shape[axis] < 0) shape[axis] = axis == 0 && shape.size() > 1 ? 1 : usual;
  }
  const DType dtype = onnx::to_dtype(input.type).value_or(DType::Float32);
  Tensor feed(DType::Float32, shape);
  for (uint64_t i = 0; float& value : feed.values<float>()) {
    const float level = static_cast<float>(mix_bits(++i) % 256) / (is_float(dtype) ? 255 : 1);
    value = is_image ? level : contains(lower_case(input.name), "scale") ? 1 : static_cast<float>(side);
  }
  return feed.as(dtype);
}

}  // namespace

std::optional<ImageInput> find_image_input(const onnx::Model& model) {
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (!input.shape || input.shape->size() != 4 || !is_fed(model, input)) continue;
    const Shape shape = sizes_of(*input.shape);
    const auto counts_colors = [](int64_t size) { return size == 1 || size == 3; };
    if (counts_colors(shape[1]) || counts_colors(shape[3]) || shape[1] < 0)
      return ImageInput{input.name, !counts_colors(shape[1]) && counts_colors(shape[3])};
  }
  return std::nullopt;
}

TensorMap made_up_feeds(const onnx::Model& model, const ImageInput& image) {
  const onnx::ValueInfo& declared = *std::ranges::find(model.graph.inputs, image.name, &onnx::ValueInfo::name);
  const int64_t side = image.width(made_up_feed(declared, image, 0).shape());
  TensorMap feeds;
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (is_fed(model, input)) feeds[input.name] = made_up_feed(input, image, side);
  }
  return feeds;
}

}  // namespace burnish::edit
