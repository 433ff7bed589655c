// How a HeadTask's training starts: the fitted head, the optimizer and the length of the run.
#include <algorithm>
#include <cmath>

#include "tasks/choices.h"
#include "tasks/encoders.h"
#include "tasks/head/head_task.h"
#include "tasks/head/trial.h"

namespace burnish::tasks {
namespace {

/// Between the layer and the output there may be more than the fit knows of, so it must prove itself.
bool install(const HeadFit& fit, Trainer& trainer, const Trial& trial) {
  const double before = trial.loss();
  trainer.set_weights(fit.after);
  if (trial.loss() <= 1.1 * before + 0.05) return true;
  trainer.set_weights(fit.before);
  return false;
}

/// A fitted head is sure of its own samples, so only a few odd ones would drive the other layers. One that is less sure
/// has them learn from all.
/// Beyond the `largest_norm` of a class's weights, the small steps of fine-tuning would change the logits wildly.
TensorMap softened(const TensorMap& head, int64_t classes, double most_share, double largest_norm) {
  double squares = 0;
  for (const auto& [name, tensor] : head)
    squares += tensor.size() > classes ? sum_of_squares(tensor.values<float>()) : 0;
  const double share = std::min(most_share, largest_norm / std::sqrt(squares / static_cast<double>(classes)));
  TensorMap result;
  for (const auto& [name, tensor] : head) {
    result[name] = Tensor(DType::Float32, tensor.shape());
    add_scaled(tensor.values<float>(), share, result[name].values<float>());
  }
  return result;
}

}  // namespace

bool HeadTask::statistics_will_change(const TrainOptions& settings) const {
  return kind_.statistics == edit::Statistics::Untrained && settings.batch_norm == "train";
}

OptimizerChoice HeadTask::choose_optimizer(const TrainOptions& settings) const {
  if (*settings.head_only) return {};
  if (kind_.is_untrained) return {"the model is untrained", 1e-3};
  if (kind_.is_recurrent) return {"the model is recurrent", 1e-3};
  if (is_pretrained_encoder()) return {"the model is a text encoder", encoder_rate(encoder_width_)};
  if (kind_.is_transformer) return {"the model has a transformer's attention or layer norms", 3e-5};
  return {"", has_images() ? 1e-4 : 1e-3};
}

void HeadTask::study(const Problem& problem, const TrainOptions& settings) {
  has_studied_ = true;
  const bool may_be_frozen = !head_.is_new && !settings.freeze.empty();
  if (may_be_frozen || statistics_will_change(settings) || !has_features(model_) || output_.width < 1) return;
  // Images whose classes have only numbers may be of other classes than the model's, as clothes are for one of digits.
  const data::Samples& train = problem.samples();
  const bool may_be_others = has_images() && train.dataset->targets_are_classes && train.class_names.empty();
  HeadFitOptions options{std::vector<bool>(output_.width, !head_.is_new), request_.has_own_rate && !may_be_others,
                         augmentation_of(settings), has_texts()};
  for (const int64_t row : head_.new_rows) options.is_known[row] = false;
  fit_ = fit_head(model_, extractor(settings), train, output_, options, context_);
}

int HeadTask::plan_epochs(const Problem& problem, const TrainOptions& settings) {
  study(problem, settings);
  const int64_t samples = problem.samples().size();
  const int64_t updates = updates_per_epoch(samples, settings);
  const auto epochs_for = [&](int64_t wanted, int least, int most) {
    return static_cast<int>(std::clamp<int64_t>(ceil_div(wanted, updates), least, most));
  };
  if (*settings.head_only) return epochs_for(500, 10, 40);
  // Small models on arrays learn fast, and may have far to go. Early stopping ends the run of one that learns sooner.
  if (!has_images() && !(fit_ && kind_.is_transformer && !kind_.is_untrained)) return epochs_for(1500, 5, 50);
  if (has_texts()) return epochs_for(600, (focus() ? 3 : 2) - (samples > 100'000 ? 1 : 0), 5);
  // The better the frozen model does, the less is left to learn: 2 epochs from 85% up, 10 from 73% down.
  const double skill = fit_ ? fit_->skill : 0;
  const auto by_difficulty = static_cast<int>(std::lround(std::clamp(2 + 65 * (0.85 - skill), 2.0, 10.0)));
  const int by_size = std::max(3, static_cast<int>(300'000 / samples));
  return std::max(std::min(by_difficulty, by_size), epochs_for(40, 1, 15));
}

Start HeadTask::warm_start(Trainer& trainer, const Problem& problem, const TrainOptions& settings, bool rate_is_open) {
  const bool tries_rate = rate_is_open && (has_images() || fit_) && !statistics_will_change(settings);
  if (!fit_ && !tries_rate) return {};
  Trial trial(trainer, problem.samples(), target_encoder(problem.data.train, Split::Validation), *settings.batch_size,
              augmentation_of(settings), context_);
  const bool is_fitted = fit_ && install(*fit_, trainer, trial);
  // A pretrained model that starts near its goal gains little from each step, and has much to lose.
  const bool is_near_goal =
      is_fitted && !kind_.is_untrained && !*settings.head_only && (has_images() || kind_.is_transformer);
  Start start;
  if (is_near_goal && !request_.has_own_rate && !has_texts())
    start = {.averaging = Averaging{.recency = 0.5, .first_updates = 20}, .least_area = fit_->least_area};
  if (is_fitted && head_.is_new && fit_->form.goal != Goal::Numbers && !*settings.head_only)
    start.weights_to_train =
        has_texts() ? softened(fit_->after, output_.width, 0.6, 0.85) : softened(fit_->after, output_.width, 0.4, 5);
  if (!tries_rate) return start;
  trainer.set_weights(start.weights_to_train);
  const double caution = is_near_goal ? std::clamp((1 - fit_->skill) / 0.3, 0.3, 1.0) : 1;
  start.rate = stable_rate(trial.curvature() / caution, *settings.lr, *settings.momentum);
  if (is_fitted) trainer.set_weights(fit_->after);
  return start;
}

}  // namespace burnish::tasks
