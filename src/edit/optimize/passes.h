// The passes of `optimize`. They take a model after `lift_constants`, and leave one that needs `finalize`.
#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Stores the results of nodes that read only stored tensors, unless that would make the file larger.
void fold_constants(onnx::Model& model);

/// Stores the results of Shape and Size nodes, if the inputs' sizes are fixed and decide them all.
void fold_shapes(onnx::Model& model);

/// Replaces each If whose condition is stored by the branch that it takes. Returns whether there was one.
bool inline_branches(onnx::Model& model);

/// Moves batch norms and per-channel arithmetic into the Conv, ConvTranspose, Gemm or MatMul before them.
void fold_affine_nodes(onnx::Model& model);

/// Drops Identity nodes, and Dropout nodes that are not in training mode.
void bypass_copies(onnx::Model& model);

/// Drops the nodes and initializers that no output depends on.
void remove_dead_code(onnx::Model& model);

}  // namespace burnish::edit
