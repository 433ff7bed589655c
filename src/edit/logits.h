#pragma once

#include <string>

#include "onnx/model.h"

namespace burnish::edit {

/// What an output was before its final activation.
struct Logits {
  enum class Activation { None, Softmax, LogSoftmax, Sigmoid };

  Activation activation = Activation::None;
  /// A value of the main graph; the output itself if there is no activation. It has the output's elements in the
  /// output's order, but perhaps another shape and float type.
  std::string value;
  /// The axis of `value` that a softmax normalizes; it may count from the end.
  int64_t axis = -1;
  /// Before opset 13, a softmax normalizes that axis and all later ones together.
  bool includes_later_axes = false;
};

/// Looks through Identity, Cast, Reshape, Flatten, Squeeze and Unsqueeze. An `output` of "" means the model's first.
Logits find_logits(const onnx::Model& model, const std::string& output = "");

}  // namespace burnish::edit
