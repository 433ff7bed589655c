// PyTorch's exporters optimize what they write for inference. These edits give training its parameters back. They take
// a model after `mark_roles`, and leave one that needs `finalize`.
#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Dynamo stores equal tensors under one name, which ties all the norms and biases of a fresh model. Each gets a
/// tensor of its own again, under its parameter's name where the file tells it.
void separate_merged_parameters(onnx::Model& model);

/// It also drops a bias of zeros from a Conv or a Gemm. Each such layer gets its bias again.
void restore_dropped_biases(onnx::Model& model);

/// Where a language model's last layer is tied to its embeddings, constant folding stores the table once more,
/// transposed. That copy becomes a Transpose of the table.
void tie_transposed_tables(onnx::Model& model);

/// Replaces each tensor whose role is WeightCopies by one copy, which is a weight, and an Expand.
void join_weight_copies(onnx::Model& model);

}  // namespace burnish::edit
