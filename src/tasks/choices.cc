#include "tasks/choices.h"

#include "base/error.h"

namespace burnish::tasks {
namespace {

/// Below either, a batch norm's stored statistics are better than any that the data could give.
constexpr int64_t kSamplesForStatistics = 5000;
constexpr int kBatchForStatistics = 8;

}  // namespace

void choose_batches(const edit::ModelKind& kind, int64_t samples, TrainOptions& settings, const RunContext& context) {
  if (!settings.batch_size) settings.batch_size = usual_batch_size(samples);
  if (settings.batch_norm.value_or("auto") != "auto") return;
  const auto choose = [&](const char* mode, const char* reason) {
    settings.batch_norm = mode;
    if (kind.statistics != edit::Statistics::None)
      context.note(format_message("Chose --batch-norm {}: {}", mode, reason));
  };
  if (*settings.head_only) {
    choose("frozen", "only the head learns");
  } else if (kind.statistics == edit::Statistics::Untrained) {
    choose("train", "the model has no statistics yet");
  } else if (*settings.batch_size / context.replicas.size() < kBatchForStatistics) {
    choose("frozen", "the batches are too small to give good statistics");
  } else if (samples < kSamplesForStatistics) {
    choose("frozen", "with this little data, the model's own statistics are the safer ones");
  } else {
    choose("train", "there is enough data for new statistics");
  }
}

TrainerOptions with_given_settings(TrainerOptions loss, const LossOptions& given) {
  loss.class_weights.assign(given.class_weights.begin(), given.class_weights.end());
  loss.loss_settings = given.settings;
  return loss;
}

}  // namespace burnish::tasks
