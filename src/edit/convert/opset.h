#pragma once

#include "onnx/model.h"

namespace burnish::edit {

constexpr int64_t kIrVersionOfOpset13 = 7;

/// Respells the operators whose signature or meaning has changed up to opset 13. A newer model stays as it is.
/// Takes a model after `lift_constants`. Throws Error for one that is too old, or has no such spelling.
void raise_to_opset_13(onnx::Model& model);

}  // namespace burnish::edit
