// What `burnish run` does beyond `predict`.
#pragma once

#include <vector>

#include "burnish/predict.h"

namespace burnish {

/// Every output for these images, joined along its first axis. `settings` override the model's initializers.
TensorMap run_images(const Session& session, const std::vector<ImageSource>& images, const ImageOptions& options,
                     const TensorMap& settings);

/// As `predict`, for each sample of a first output that was computed from any kind of input.
std::vector<std::vector<Prediction>> rank_classes(const Model& model, const Tensor& output,
                                                  const PredictOptions& options);

}  // namespace burnish
