#include "recipe/scoring.h"

#include <cmath>
#include <numeric>

#include "api/trainer_access.h"
#include "base/error.h"

namespace burnish::recipe {
namespace {

/// Collective. Each rank fills its own stretch of a sum, in which the others' stay 0.
void merge_all_ranks(const tasks::Metric& own, const Replicas& replicas, tasks::Metric& merged) {
  const std::vector<double> state = own.state();
  std::vector<double> ends(replicas.size() + 1);
  ends[replicas.rank() + 1] = state.size();
  replicas.sum(ends);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<double> states(ends.back());
  std::ranges::copy(state, states.begin() + static_cast<size_t>(ends[replicas.rank()]));
  replicas.sum(states);
  for (int rank = 0; rank < replicas.size(); ++rank)
    merged.merge(std::span(states).subspan(ends[rank], ends[rank + 1] - ends[rank]));
}

static_assert(std::string_view(data::kTargetName) == training::kOnlyTarget);

/// The metrics of one output look for their target under kTargetName, whatever the loss calls it. With several losses
/// that name can only be another output's.
void name_only_target(TensorMap& targets, const Trainer& trainer) {
  if (targets.size() == 1) {
    targets.emplace(data::kTargetName, targets.begin()->second);
  } else if (!learner_of(trainer)->options().output_losses.empty()) {
    targets.erase(data::kTargetName);
  }
}

}  // namespace

int64_t sample_count(const data::DataSource& source) {
  return samples_of(source) != nullptr ? samples_of(source)->size() : 0;
}

std::function<int64_t(const data::Shard&)> sample_counter(const Trainer& trainer) {
  return
      [&trainer](const data::Shard& shard) { return learner_of(trainer)->count_samples(shard.inputs, shard.targets); };
}

tasks::Scores score(const Trainer& trainer, const data::DataSource& source, const OpenTask& task, int batch_size,
                    RunContext& context, FunctionRef<void(int64_t done)> on_progress) {
  enum { kSamples, kLoss, kWeight };
  double totals[3] = {};
  const std::unique_ptr<tasks::Metric> own = task->metric(source), merged = task->metric(source);
  data::Loader loader(source,
                      {.batch_size = batch_size,
                       .encode_targets = task->target_encoder(source, tasks::Split::Validation),
                       .count_samples = sample_counter(trainer),
                       .in_any_order = true},
                      context);
  while (std::optional<data::Shard> shard = loader.next()) {
    if (!shard->samples.empty()) {
      const training::BatchResult result =
          learner_of(trainer)->evaluate(shard->inputs, shard->targets, task->scored_outputs());
      name_only_target(shard->targets, trainer);
      own->add(result.outputs, *shard);
      totals[kSamples] += shard->samples.size();
      totals[kWeight] += result.weight;
      if (result.weight > 0) totals[kLoss] += result.loss * result.weight;
    }
    on_progress(loader.done());
  }
  context.replicas.sum(totals);
  require(totals[kSamples] > 0, "there are no batches to evaluate; pass data that can be read in every epoch");
  merge_all_ranks(*own, context.replicas, *merged);

  tasks::Scores scores;
  Evaluation& evaluation = scores.evaluation;
  merged->write(scores);
  std::erase_if(evaluation.metrics, [](const auto& entry) { return !std::isfinite(entry.second); });
  evaluation.task = task.type->name;
  evaluation.samples = std::llround(totals[kSamples]);
  evaluation.loss = totals[kWeight] > 0 ? totals[kLoss] / totals[kWeight] : 0;
  const data::Samples* samples = samples_of(source);
  if (samples != nullptr) evaluation.skipped = samples->skipped + samples->size() - evaluation.samples;
  for (size_t i = 0; i < evaluation.mistakes.size(); ++i) {
    evaluation.mistakes[i].sample =
        name_of_sample(samples != nullptr ? samples->dataset.get() : nullptr, scores.mistaken_samples[i]);
  }
  return scores;
}

tasks::Scores score(const Trainer& trainer, const data::DataSource& source, const OpenTask& task, int batch_size,
                    RunContext& context) {
  ProgressMeter meter(context, "evaluating", sample_count(source));
  return score(trainer, source, task, batch_size, context, [&](int64_t done) { meter.advance_to(done); });
}

Trainer make_scorer(const Model& model, const OpenTask& task, const ComputeOptions& compute) {
  TrainerOptions options = task->loss_options();
  options.batch_norm = BatchNormMode::Frozen;
  options.compute = compute;
  return Trainer(task->model_to_score(model), options);
}

}  // namespace burnish::recipe
