// skl2onnx reshapes the [samples, targets] of an MLPRegressor to [samples·targets, 1], unless it is told the shape.
// A loss needs a row for each sample.
#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Gives the only output a row for each sample, if it is flattened so. Returns whether it was.
bool unflatten_targets(onnx::Model& model);
/// Undoes that.
void flatten_targets(onnx::Model& model);

}  // namespace burnish::edit
