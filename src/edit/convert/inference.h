#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Takes every BatchNormalization and Dropout out of training mode, in subgraphs and functions too. The model keeps its
/// inputs and outputs: what read a batch norm's new statistics gets the stored ones. Returns whether anything changed.
bool make_inference_model(onnx::Model& model);

}  // namespace burnish::edit
