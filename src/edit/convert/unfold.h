// Exporters fold batch norms into the convolutions before them. That leaves filters of wildly different scales, and
// nothing to keep activations in range, so such a model bears only tiny steps. This puts batch norms back.
#pragma once

#include <span>

#include "onnx/model.h"

namespace burnish::edit {

/// The model with one output, [samples, 2 · channels, 1, 1]: for each convolution that could get a batch norm in turn,
/// the mean of each channel and then its mean square. Nothing if there is no such convolution.
std::optional<onnx::Model> model_of_moments(const onnx::Model& model);

/// Takes that output's mean over some data. The model computes what it did, and `optimize` folds it again.
void unfold_batch_norms(onnx::Model& model, std::span<const double> moments);

}  // namespace burnish::edit
