// Choices that several tasks make alike.
#pragma once

#include "api/run_context.h"
#include "base/shape.h"
#include "burnish/train.h"
#include "burnish/trainer.h"
#include "data/dataset.h"
#include "edit/weights/model_kind.h"

namespace burnish::tasks {

constexpr const char* kWrittenAsFloat = "The source is quantized, and the new model is written as float.";

inline int usual_batch_size(int64_t samples) { return samples < 2000 ? 16 : 32; }

inline int64_t updates_per_epoch(int64_t samples, const TrainOptions& settings) {
  return ceil_div(ceil_div(samples, *settings.batch_size), *settings.accumulate);
}

/// Fills in the batch size and the mode of the batch norms.
void choose_batches(const edit::ModelKind& kind, int64_t samples, TrainOptions& settings, const RunContext& context);

/// Adds the user's class weights and settings. A Trainer refuses those that the loss has no use for.
TrainerOptions with_given_settings(TrainerOptions loss, const LossOptions& given);

/// Whether the user counts on the model's weights as they are named in its file.
inline bool names_weights(const TrainOptions& settings) {
  return !settings.freeze.empty() || !settings.unfreeze.empty() || !settings.per_weight.empty();
}

inline data::Augmentation augmentation_of(const TrainOptions& settings) {
  return {*settings.augment, *settings.flip, *settings.seed};
}

}  // namespace burnish::tasks
