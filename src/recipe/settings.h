// The recipe: what `train` chooses where the user has not.
#pragma once

#include <optional>

#include "burnish/train.h"
#include "onnx/model.h"
#include "recipe/samples.h"

namespace burnish::recipe {

/// Fills in what depends neither on the data nor on the model, and refuses what makes no sense.
TrainOptions with_plain_defaults(TrainOptions options);

/// Fills in the batch size and the mode of batch norm. Returns whether the model's statistics show it to be untrained.
bool choose_batches(TrainOptions& settings, const onnx::Model& model, int64_t samples, const Job& job);

/// Fills in the epochs, the patience and the warm-up. `head_accuracy` is that of a head fitted to the frozen model.
void choose_duration(TrainOptions& settings, const Samples& train, std::optional<double> head_accuracy);

/// Lowers SGD's rate if a loss of this curvature would make it oscillate. Returns whether it did.
bool lower_rate_for(double curvature, TrainOptions& settings, const Job& job);

/// The stored settings, with those of the given ones that may change. Throws Error if others contradict them.
TrainOptions resumed_settings(TrainOptions stored, const TrainOptions& given);

}  // namespace burnish::recipe
