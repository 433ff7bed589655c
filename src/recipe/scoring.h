#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "burnish/evaluate.h"
#include "burnish/trainer.h"
#include "recipe/samples.h"
#include "recipe/task.h"

namespace burnish::recipe {

struct Scores {
  /// Its classes and mistakes have no names yet.
  Evaluation evaluation;
  /// Where in the data each mistake is.
  std::vector<int64_t> mistake_positions;
};

/// Ranks share the work, and all get the whole result. `on_progress` is given the samples done.
Scores score(const Trainer& trainer, const Feed& data, const Task& task, int batch_size, Job& job,
             FunctionRef<void(int64_t done)> on_progress);

/// Classes without a label are named by their index.
Evaluation named(const Scores& scores, const Feed& data, const std::vector<std::string>& labels);

/// From a row of a model's output, whose classes exclude each other unless they come from a sigmoid.
std::vector<double> probabilities(std::vector<double> row, Activation activation);

}  // namespace burnish::recipe
