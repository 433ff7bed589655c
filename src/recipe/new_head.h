#pragma once

#include "onnx/model.h"
#include "recipe/reading.h"
#include "recipe/task.h"

namespace burnish::recipe {

/// Gives the model as many outputs as the targets need, and the classes' names. Updates `task.classes`.
/// Returns whether the head is now wholly untrained.
bool adapt_head(onnx::Model& model, Task& task, const TrainingData& data, uint64_t seed, const Job& job);

}  // namespace burnish::recipe
