#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Makes the float model that a quantized one stands for: its weights are the rounded ones, and its activations are no
/// longer rounded. Every float value of the main graph keeps its name. Returns whether anything was quantized.
bool dequantize(onnx::Model& model);

}  // namespace burnish::edit
