// Edits change an onnx::Model in place. Copying one first is cheap: the copy shares its tensors.
#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Folds batch norms, per-channel Mul and Add, constants and fixed shapes; drops Identity, Dropout, branches that are
/// never taken, and dead nodes.
void optimize(onnx::Model& model);

}  // namespace burnish::edit
