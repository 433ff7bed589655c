#pragma once

#include "burnish/evaluate.h"
#include "burnish/train.h"

namespace burnish::recipe {

/// Throws Error unless each file that `train` will write can be written, and is none that it reads.
void check_paths(const Model& model, const Data& data, const std::filesystem::path& output,
                 const TrainOptions& options);

/// The same for the report of `eval`.
void check_paths(const Model& model, const Data& data, const EvaluateOptions& options);

}  // namespace burnish::recipe
