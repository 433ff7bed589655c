// Stored tensors are initializers and the values of Constant nodes, in subgraphs too.
#pragma once

#include "burnish/tensor.h"
#include "onnx/model.h"

namespace burnish::edit {

/// Exporters store equal tensors once and hand them out through Identity nodes. This makes each such output a stored
/// tensor of its own, under the output's name, so that training does not tie them. It also marks the tensors' roles,
/// and makes the edits of exported_weights.h.
void untie_weights(onnx::Model& model);

/// By name, in the types that the file has.
TensorMap stored_tensors(const onnx::Model& model);

/// Gives stored tensors new elements, converted to the type that the file has. Tensors that need no conversion are
/// shared, and must not change afterwards. Throws Error for an unknown name, another shape, or a finite value that
/// float16 cannot hold.
void replace_tensors(onnx::Model& model, const TensorMap& tensors);

}  // namespace burnish::edit
