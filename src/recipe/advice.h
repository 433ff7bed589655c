#pragma once

#include <string>
#include <vector>

#include "burnish/train.h"
#include "recipe/reading.h"
#include "recipe/task.h"

namespace burnish::recipe {

/// Sentences on how far to trust a finished run, and what might improve it.
std::vector<std::string> advise(const TrainResult& result, const TrainingData& data, const Task& task);

}  // namespace burnish::recipe
