#pragma once

#include <optional>
#include <string>

#include "onnx/model.h"

namespace burnish::edit {

struct ImageInput {
  std::string name;
  bool channels_last = false;

  int64_t height(const Shape& shape) const { return shape[channels_last ? 1 : 2]; }
  int64_t width(const Shape& shape) const { return shape[channels_last ? 2 : 3]; }
};

/// The first input with four axes, of which one counts colors.
std::optional<ImageInput> find_image_input(const onnx::Model& model);

/// Feeds for all inputs, with noise for the image.
TensorMap made_up_feeds(const onnx::Model& model, const ImageInput& image);

}  // namespace burnish::edit
