#include "recipe/settings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/wording.h"
#include "edit/weights.h"
#include "recipe/arrays.h"
#include "recipe/loop.h"
#include "recipe/stored.h"
#include "recipe/trainer_options.h"

namespace burnish::recipe {
namespace {

/// Below either, a batch norm's stored statistics are better than any that the data could give.
constexpr int64_t kSamplesForStatistics = 5000;
constexpr int kBatchForStatistics = 8;
constexpr double kLowestChosenRate = 3e-4;

template <typename T>
void set_default(std::optional<T>& option, const std::type_identity_t<T>& value) {
  if (!option) option = value;
}

void require_choice(const std::optional<std::string>& value, const char* flag,
                    const std::vector<std::string>& choices) {
  if (!value || std::find(choices.begin(), choices.end(), *value) != choices.end()) return;
  fail("--{} is \"{}\"; give one of {}", flag, *value, listed(choices));
}

void require_at_least(const std::optional<int>& value, const char* flag, int least) {
  require(value.value_or(least) >= least, "--{} is {}; give {} or more", flag, value.value_or(least), least);
}

bool schedule_spans_run(const TrainOptions& settings) {
  return settings.schedule != "constant" && settings.schedule != "exponential" && settings.milestones.empty() &&
         !settings.decay_epochs;
}

enum class Statistics { None, Untrained, Trained };

Statistics batch_norm_statistics(const onnx::Model& model) {
  constexpr size_t kVariance = 4;
  const TensorMap stored = edit::stored_tensors(model);
  Statistics found = Statistics::None;
  for (const onnx::Node& node : model.graph.nodes) {
    if (node.op_type != "BatchNormalization" || node.inputs.size() <= kVariance) continue;
    const auto variance = stored.find(node.inputs[kVariance]);
    if (variance == stored.end()) return Statistics::Trained;
    const ArrayStatistics values = statistics_of(variance->second);
    if (values.least != 1 || values.greatest != 1) return Statistics::Trained;
    found = Statistics::Untrained;
  }
  return found;
}

int default_epochs(const TrainOptions& settings, const Samples& train, std::optional<double> head_accuracy) {
  const int64_t updates = updates_per_epoch(train.size(), *settings.batch_size, *settings.accumulate);
  const auto epochs_for = [&](int64_t wanted, int most) { return std::min<int>(most, ceil_div(wanted, updates)); };
  if (*settings.head_only) return std::max(10, epochs_for(500, 40));
  // Arrays may well meet an untrained model. Early stopping ends the run of one that learns sooner.
  if (!head_accuracy && train.images() == nullptr) return std::max(5, epochs_for(1500, 50));
  // The better the frozen model does, the less is left to learn: 3 epochs from 85% up, 10 from 75% down.
  const int by_difficulty = std::lround(std::clamp(3 + 70 * (0.85 - head_accuracy.value_or(0)), 3.0, 10.0));
  const int by_size = std::max<int>(3, 300'000 / train.size());
  return std::max(std::min(by_difficulty, by_size), epochs_for(60, 15));
}

}  // namespace

TrainOptions with_plain_defaults(TrainOptions options) {
  require_choice(options.optimizer, "optimizer", {"sgd", "adamw"});
  require_choice(options.schedule, "schedule", {"constant", "polynomial", "exponential", "step", "cosine"});
  require_choice(options.batch_norm, "batch-norm", {"auto", "train", "frozen"});
  require_choice(options.reduction, "reduction", {"mean", "sum"});
  require_choice(options.state, "state", {"separate", "combined"});
  require_choice(options.state_type, "state-type", {"float32", "float16"});
  require_at_least(options.epochs, "epochs", 1);
  require_at_least(options.batch_size, "batch-size", 1);
  require_at_least(options.accumulate, "accumulate", 1);
  require_at_least(options.warmup, "warmup", 0);
  require_at_least(options.patience, "patience", 0);
  require(options.balance_classes != true || options.loss.class_weights.empty(),
          "--balance-classes sets the class weights; leave out one of the two");

  set_default(options.optimizer, "sgd");
  const bool is_sgd = options.optimizer == "sgd";
  if (is_sgd) {
    set_default(options.momentum, 0.9);
    set_default(options.nesterov, false);
    set_default(options.dampening, 0);
    set_default(options.velocity_scaling, 1);
    set_default(options.state, "separate");
  } else if (options.momentum || options.nesterov == true || options.dampening || options.velocity_scaling ||
             options.state) {
    fail("--momentum, --nesterov, --dampening, --velocity-scaling and --state belong to SGD; leave them out for AdamW");
  }
  set_default(options.lr, is_sgd ? 0.01 : 1e-3);
  set_default(options.weight_decay, is_sgd ? 0 : 1e-2);
  set_default(options.clip_norm, 1);
  set_default(options.loss_scaling, 1);
  set_default(options.state_type, "float32");
  set_default(options.accumulate, 1);
  set_default(options.reduction, "mean");
  set_default(options.schedule, "cosine");
  set_default(options.seed, 0);
  set_default(options.balance_classes, false);
  set_default(options.head_only, false);
  set_default(options.augment,
              !*options.head_only);  // features are computed once only for images that stay as they are
  set_default(options.flip, false);
  check_optimizer_and_schedule(options);
  return options;
}

bool choose_batches(TrainOptions& settings, const onnx::Model& model, int64_t samples, const Job& job) {
  set_default(settings.batch_size, samples < 2000 ? 16 : 32);
  const Statistics statistics = batch_norm_statistics(model);
  if (settings.batch_norm.value_or("auto") == "auto") {
    const auto choose = [&](const char* mode, const char* reason) {
      settings.batch_norm = mode;
      if (statistics != Statistics::None) job.note(fmt::format("Chose --batch-norm {}: {}", mode, reason));
    };
    if (*settings.head_only) {
      choose("frozen", "only the head learns");
    } else if (statistics == Statistics::Untrained) {
      choose("train", "the model has no statistics yet");
    } else if (*settings.batch_size / job.replicas.size() < kBatchForStatistics) {
      choose("frozen", "the batches are too small to give good statistics");
    } else if (samples < kSamplesForStatistics) {
      choose("frozen", "with this little data, the model's own statistics are the safer ones");
    } else {
      choose("train", "there is enough data for new statistics");
    }
  }
  return statistics == Statistics::Untrained;
}

void choose_duration(TrainOptions& settings, const Samples& train, std::optional<double> head_accuracy) {
  set_default(settings.epochs, default_epochs(settings, train, head_accuracy));
  // A decaying rate brings its gains late, so a long run gets longer to show them.
  set_default(settings.patience, std::max(5, *settings.epochs / 4));
  // It does not depend on the epochs, so that a resumed run may have more of them.
  const int64_t updates = updates_per_epoch(train.size(), *settings.batch_size, *settings.accumulate);
  set_default(settings.warmup, std::min<int>(100, ceil_div(updates, 3)));
}

bool lower_rate_for(double curvature, TrainOptions& settings, const Job& job) {
  // Descent with momentum m is stable while rate · curvature < 2 · (1 + m). A model whose batch norms were folded
  // into its weights is often far beyond that, and would lose what it knows within an epoch.
  const double limit = 2 * (1 + *settings.momentum) / curvature;
  if (!(limit > 0 && limit < *settings.lr)) return false;
  const double rate = std::max(0.75 * limit, kLowestChosenRate);
  const double shift = std::pow(10, -std::floor(std::log10(rate)));
  const double usual = std::exchange(*settings.lr, std::round(rate * shift) / shift);  // to one digit
  job.note(
      fmt::format("Chose --lr {:g}: in a trial, the usual {:g} was too large for this model", *settings.lr, usual));
  return true;
}

TrainOptions resumed_settings(TrainOptions stored, const TrainOptions& given) {
  if (given.patience) stored.patience = given.patience;
  if (given.epochs && !schedule_spans_run(stored)) stored.epochs = given.epochs;
  std::map<std::string, std::string> before = settings_as_text(stored);
  for (const auto& [flag, value] : settings_as_text(given)) {
    if (value == before[flag] || value == "auto") continue;
    fail("cannot resume with --{} {}: the run in {} has {}{}; leave the option out, or start again without --resume",
         flag, value, given.checkpoint.string(), before[flag].empty() ? "none" : before[flag],
         flag == "epochs" ? ", which its schedule spans" : "");
  }
  return stored;
}

}  // namespace burnish::recipe
