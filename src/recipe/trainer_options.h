// From the flags of `train` to the structs that a Trainer takes.
#pragma once

#include "burnish/train.h"
#include "burnish/trainer.h"

namespace burnish::recipe {

/// Throws Error for values that make no sense. The defaults that do not depend on the data must be filled in.
void check_optimizer_and_schedule(const TrainOptions& settings);

/// Adds the complete settings to `options`, which have the task's loss.
TrainerOptions trainer_options(const TrainOptions& settings, TrainerOptions options, int64_t samples);

}  // namespace burnish::recipe
