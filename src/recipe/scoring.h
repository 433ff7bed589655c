#pragma once

#include "base/function_ref.h"
#include "recipe/reading.h"

namespace burnish::recipe {

/// 0 for ready batches.
int64_t sample_count(const data::DataSource& source);

/// For LoaderOptions.
std::function<int64_t(const data::Shard&)> sample_counter(const Trainer& trainer);

/// The loss and the task's metrics. Ranks share the work, and all get the whole result. `on_progress` is given the
/// samples done.
///
/// The trainer only runs forward, so the model need not be one that can learn. It is used in place of a Session because
/// it has the losses, and takes batches of any size from a file that is made for one.
tasks::Scores score(const Trainer& trainer, const data::DataSource& source, const OpenTask& task, int batch_size,
                    RunContext& context, FunctionRef<void(int64_t done)> on_progress);
/// The same as a phase of its own, outside the epochs.
tasks::Scores score(const Trainer& trainer, const data::DataSource& source, const OpenTask& task, int batch_size,
                    RunContext& context);

/// For a model that is only scored.
Trainer make_scorer(const Model& model, const OpenTask& task, const ComputeOptions& compute);

}  // namespace burnish::recipe
