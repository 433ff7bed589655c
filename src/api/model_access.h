#pragma once

#include <memory>

#include "burnish/model.h"
#include "onnx/model.h"

namespace burnish {

/// Between the public Model and the structs behind it.
struct ModelAccess {
  static std::shared_ptr<const onnx::Model> unwrap(const Model& model);
  static Model wrap(std::shared_ptr<const onnx::Model> model);
  static Model wrap(onnx::Model model) { return wrap(std::make_shared<const onnx::Model>(std::move(model))); }
};

}  // namespace burnish
