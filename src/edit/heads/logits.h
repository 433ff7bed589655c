#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

/// What an output was before its final activation.
struct Logits {
  enum class Activation { None, Softmax, LogSoftmax, Sigmoid };

  struct Transposition {
    /// The value that it reads, which shows the shape that it works on.
    std::string input;
    /// Empty if it reverses the axes.
    Axes order;
  };

  Activation activation = Activation::None;
  /// A value of the main graph; the output itself if there is no activation. After the transpositions it has the
  /// output's elements in the output's order, but perhaps another shape and float type.
  /// It is "" for probabilities that have no one tensor of logits, such as a mean of two softmaxes.
  std::string value;
  /// The axis of `value` that a softmax normalizes; it may count from the end.
  int64_t axis = -1;
  /// Before opset 13, a softmax normalizes that axis and all later ones together.
  bool includes_later_axes = false;
  /// Those between the activation and the output, in the order in which they apply.
  std::vector<Transposition> transpositions;
};

/// An `output` of "" means the model's first.
Logits find_logits(const onnx::Model& model, const std::string& output = "");

}  // namespace burnish::edit
