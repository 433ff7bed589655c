#pragma once

#include <memory>

#include "burnish/model.h"
#include "onnx/model.h"

namespace burnish {

/// Between the public Model and the structs behind it.
struct ModelAccess {
  /// Reads the weights that are still in a file, which the Model then keeps.
  static std::shared_ptr<const onnx::Model> unwrap(const Model& model);
  /// Reads nothing, so large tensors may be deferred. For what onnx/outline.h allows.
  static std::shared_ptr<const onnx::Model> outline(const Model& model);
  /// The model may be an outline.
  static Model wrap(std::shared_ptr<const onnx::Model> model);
  static Model wrap(onnx::Model model) { return wrap(std::make_shared<const onnx::Model>(std::move(model))); }
};

}  // namespace burnish
