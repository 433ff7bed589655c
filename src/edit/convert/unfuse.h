// Some of ONNX Runtime's fused operators hide what other edits look for: a head, a last activation, a table of tokens,
// a layer to quantize. These are spelled out in standard operators, under the same names for weights and results.
#pragma once

#include "onnx/model.h"

namespace burnish::edit {

/// Whether the main graph has a FusedConv, FusedGemm or EmbedLayerNormalization.
bool has_fused_layers(const onnx::Model& model);

/// A node stays where the model's opset has no equal for it.
void unfuse_layers(onnx::Model& model);

}  // namespace burnish::edit
