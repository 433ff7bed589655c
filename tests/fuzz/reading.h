// Takes data as far as a run does before its first step: the parts are read, split, and one batch is made.
#pragma once

#include "api/run_context.h"
#include "burnish/model.h"
#include "data/parts.h"

namespace burnish::fuzz {

/// Of one thread, and silent.
RunContext& quiet_context();

/// A model that only declares an input and an output.
Model declaring(const TensorInfo& input, const Shape& output);
const Model& model_of_photos();

/// For classes or numbers.
void read_samples(const data::Parts& parts, const Model& model);
/// For boxes and for masks, as far as the parts have them.
void read_annotations(const data::Parts& parts);

}  // namespace burnish::fuzz
