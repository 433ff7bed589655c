#pragma once

#include "api/run_context.h"
#include "burnish/compute.h"
#include "data/samples.h"
#include "onnx/model.h"

namespace burnish::tasks {

/// Gives the convolutions whose batch norms were folded new ones, with the statistics of some of the samples. The model
/// computes what it did, but can be trained at the usual rates.
void unfold_on_samples(onnx::Model& model, const data::Samples& samples, const data::Augmentation& augmentation,
                       const ComputeOptions& compute, RunContext& context);

}  // namespace burnish::tasks
