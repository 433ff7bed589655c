#pragma once

#include "burnish/session.h"

namespace burnish::recipe {

/// The model's first output for any number of samples, along its first axis, even if the model fixes its batch size.
Tensor run_samples(const Session& session, const TensorMap& feeds, std::int64_t samples);

/// Copies the rows of `part` into `whole` from `first` on, as many as there is room for. An absent `whole` is made
/// first, with `rows` rows.
void place_rows(const Tensor& part, std::int64_t first, std::int64_t rows, Tensor& whole);

}  // namespace burnish::recipe
