#include "recipe/loop.h"

#include <algorithm>
#include <cmath>

#include "api/trainer_access.h"
#include "base/error.h"
#include "base/hash.h"

namespace burnish::recipe {
namespace {

/// A run has diverged when so many batches in a row have so many times the first loss, or 1 if that is more.
constexpr int kRunawayBatches = 8;
constexpr double kRunawayFactor = 25;
constexpr int64_t kTracePointsPerEpoch = 20;
constexpr int64_t kAveragedPerEpoch = 32;

/// Puts the average of the weights in their place, for as long as this lives.
class AverageInUse {
 public:
  explicit AverageInUse(Trainer& trainer) : trainer_(trainer) { learner_of(trainer_)->swap_with_average(); }
  ~AverageInUse() {
    try {
      learner_of(trainer_)->swap_with_average();
    } catch (const Error&) {
      // The device has failed, which its next use will tell.
    }
  }
  AverageInUse(const AverageInUse&) = delete;
  AverageInUse& operator=(const AverageInUse&) = delete;

 private:
  Trainer& trainer_;
};

bool is_runaway(double loss, const LoopState& state) {
  // A fitted head may know the first batch by heart.
  const double unseen = state.before ? state.before->val_loss.value_or(0) : 0;
  return !std::isfinite(loss) ||
         loss > kRunawayFactor * std::max({1.0, unseen, std::abs(state.first_loss.value_or(loss))});
}

void copy_scores(const Evaluation& scores, EpochResult& epoch) {
  epoch.val_loss = scores.loss;
  epoch.val_accuracy = scores.accuracy;
  epoch.metrics = scores.metrics;
}

}  // namespace

Loop::Loop(Trainer& trainer, const data::TrainingData& data, const OpenTask& task, LoopSettings settings,
           LoopState state, RunContext& context)
    : trainer_(trainer),
      train_(data.train),
      validation_(data.validation),
      task_(task),
      encode_targets_(task->target_encoder(data.train, tasks::Split::Training)),
      settings_(std::move(settings)),
      state_(std::move(state)),
      context_(context) {}

bool Loop::is_finished() const {
  const int since_best = epoch() - 1 - state_.best_epoch();
  return epoch() > settings_.epochs || (settings_.patience > 0 && since_best >= settings_.patience);
}

void Loop::run() {
  try {
    if (state_.history.empty() && state_.batches == 0) start();
    for (bool go_on = true; go_on && !is_finished();) {
      train_epoch();
      const EpochResult result = finish_epoch();
      if (settings_.save) settings_.save(state_);
      go_on = context_.report(result);
    }
  } catch (const Interrupted&) {
    if (settings_.save && context_.all_are_interrupted()) settings_.save(state_);
    throw;
  }
  if (settings_.keep_best && (state_.averaging || state_.best_epoch() < std::ssize(state_.history)))
    learner_of(trainer_)->restore_snapshot();
}

void Loop::start() {
  if (settings_.scores_start && validation_) score_start();
  if (state_.averaging) learner_of(trainer_)->add_to_average(1);
  if (!settings_.weights_to_train.empty()) trainer_.set_weights(settings_.weights_to_train);
}

void Loop::score_start() {
  tasks::Scores scores = final_scores();
  if (!std::isfinite(scores.evaluation.loss)) return;
  EpochResult& start = state_.before.emplace(EpochResult{.task = task_.type->name});
  copy_scores(scores.evaluation, start);
  kept_scores_ = std::move(scores);
  learner_of(trainer_)->take_snapshot();
  const auto criterion = start.metrics.find(task_.type->criterion_among(start.metrics));
  if (criterion != start.metrics.end())
    context_.note(fmt::format("Before the first epoch, {} is {:.4g}", criterion->first, criterion->second));
}

void Loop::train_epoch() {
  data::Augmentation augmentation = settings_.augmentation;
  augmentation.seed = hash_combine(augmentation.seed, settings_.seeds_by_updates ? trainer_.updates() : epoch());
  augmentation.least_area = state_.least_area;
  augmentation.progress = static_cast<double>(epoch() - 1) / settings_.epochs;
  std::optional<data::DataSource> focused;
  if (state_.focus) focused = in_focus(*samples_of(train_), *state_.focus, epoch() - 1, settings_.augmentation.seed);
  data::Loader loader(focused ? *focused : train_,
                      {settings_.batch_size, settings_.shuffle, augmentation, state_.batches, encode_targets_,
                       sample_counter(trainer_)},
                      context_);
  const int64_t group = int64_t{learner_of(trainer_)->options().accumulate} * settings_.batch_size;
  while (true) {
    const Stopwatch clock;
    const int64_t before = loader.done();
    const std::optional<data::Shard> shard = loader.next();
    if (!shard) break;
    if (loader.total() > 0 && learner_of(trainer_)->counters().group.steps == 0)
      learner_of(trainer_)->announce_group(std::min(group, loader.total() - before));
    state_.lr = trainer_.rate();
    const double loss = trainer_.step(shard->inputs, shard->targets);
    if (state_.averaging) average_weights(loader);
    count_step(loss, loader.done() - before, loader);
    training_pace_ = {training_pace_.seconds + clock.seconds(), training_pace_.samples + loader.done() - before};
    state_.seconds += clock.seconds();
    report("training", loader.done(), loader.total());
    context_.poll_interrupt();
  }
  require(state_.batches > 0, "epoch {} has no batches; pass data that can be read again in every epoch", epoch());
  trainer_.flush();
}

// Polynomial-decay averaging (Shamir and Zhang, 2013), which needs no length of the run.
void Loop::average_weights(const data::Loader& loader) {
  const int64_t batches = ceil_div(loader.total(), settings_.batch_size), stride = ceil_div(batches, kAveragedPerEpoch);
  if (state_.batches % stride != 0) return;
  const int64_t earlier = (epoch() - 1) * ceil_div(batches, stride) + state_.batches / stride;
  const auto [recency, first_updates] = *state_.averaging;
  const double count = static_cast<double>(earlier) + first_updates / static_cast<double>(stride);
  learner_of(trainer_)->add_to_average((recency + 1) / (count + recency + 1));
}

void Loop::count_step(double loss, int64_t samples, const data::Loader& loader) {
  ++state_.batches;
  state_.runaway_batches = is_runaway(loss, state_) ? state_.runaway_batches + 1 : 0;
  if (state_.runaway_batches >= kRunawayBatches) fail_as_diverged(loss);
  if (!std::isfinite(loss)) return;
  state_.loss_sum += loss * samples;
  state_.loss_samples += samples;
  if (loader.total() == 0) {
    state_.first_loss = state_.first_loss.value_or(loss);
    return;
  }
  const int64_t stride = ceil_div(ceil_div(loader.total(), settings_.batch_size), kTracePointsPerEpoch);
  const double newness = state_.first_loss ? std::min(0.3, 2.0 / stride) * samples / settings_.batch_size : 1;
  state_.recent_loss += newness * (loss - state_.recent_loss);
  if (!state_.first_loss || state_.batches % stride == 0) {
    state_.trace.push_back(
        {epoch() - 1 + static_cast<double>(loader.done()) / loader.total(), state_.recent_loss, state_.lr});
  }
  state_.first_loss = state_.first_loss.value_or(loss);
}

EpochResult Loop::finish_epoch() {
  const Stopwatch clock;
  EpochResult result{
      .epoch = epoch(), .loss = state_.loss_sum / state_.loss_samples, .lr = state_.lr, .task = task_.type->name};
  // An epoch may have too few batches for a long run of bad ones.
  if (state_.runaway_batches > 0 && is_runaway(result.loss, state_)) fail_as_diverged(result.loss);
  if (!std::isfinite(result.loss)) result.loss = 0;  // batches without samples
  const AverageInUse average(trainer_);
  if (validation_) {
    tasks::Scores scores = validate();
    check_last_update(scores);
    copy_scores(scores.evaluation, result);
    result.best = state_.best() == nullptr || task_.type->prefers(result, *state_.best());
    if (result.best || !settings_.keep_best) kept_scores_ = std::move(scores);
  } else if (settings_.keep_best && epoch() == settings_.epochs && sample_count(train_) > 0) {
    data::Samples few = *samples_of(train_);
    few.indices.resize(std::min<int64_t>(few.size(), settings_.batch_size));
    check_last_update(score(trainer_, few, task_, settings_.batch_size, context_, [](int64_t /*done*/) {}));
  }
  // Without validation, the last whole epoch is the one to fall back on.
  if (settings_.keep_best && (result.best || !validation_)) learner_of(trainer_)->take_snapshot();
  result.seconds = state_.seconds + clock.seconds();
  state_.history.push_back(result);
  state_.batches = state_.loss_samples = 0;
  state_.loss_sum = state_.seconds = 0;
  return result;
}

// No step's loss shows what the last update did. The margin is wide, since validation data may be much harder.
void Loop::check_last_update(const tasks::Scores& scores) const {
  if (is_runaway(scores.evaluation.loss / 1000, state_)) fail_as_diverged(scores.evaluation.loss);
}

tasks::Scores Loop::validate() {
  const Stopwatch clock;
  return score(trainer_, *validation_, task_, settings_.batch_size, context_, [&](int64_t done) {
    validation_pace_ = {clock.seconds(), done};
    report("validating", done, sample_count(*validation_));
    // Ready batches need not come in equal numbers on all ranks.
    samples_of(validation_) != nullptr ? context_.poll_interrupt() : poll_interrupt();
  });
}

tasks::Scores Loop::final_scores() {
  return kept_scores_ ? *kept_scores_ : score(trainer_, *validation_, task_, settings_.batch_size, context_);
}

void Loop::report(const char* phase, int64_t done, int64_t total) {
  const bool is_training = phase == std::string_view("training");
  const Pace& pace = is_training ? training_pace_ : validation_pace_;
  Progress progress{phase, epoch(), settings_.epochs, done, total};
  if (is_training && state_.loss_samples > 0) progress.loss = state_.loss_sum / state_.loss_samples;
  progress.samples_per_second = pace.samples / pace.seconds;
  if (sample_count(train_) > 0 && training_pace_.samples > 0) {
    const double per_trained = training_pace_.seconds / training_pace_.samples;
    // Until it has been measured: a forward pass is about a third of a step.
    const double per_validated =
        validation_pace_.samples > 0 ? validation_pace_.seconds / validation_pace_.samples : per_trained / 3;
    const double training = per_trained * (state_.focus ? state_.focus->epoch_size() : sample_count(train_));
    const double whole = training + (validation_ ? per_validated * sample_count(*validation_) : 0);
    const double spent = is_training ? per_trained * done : training + per_validated * done;
    progress.seconds_left = std::max(0.0, whole * (settings_.epochs - epoch() + 1) - spent);
  }
  context_.report(progress);
}

void Loop::fail_as_diverged(double loss) const {
  require(state_.first_loss.has_value(),
          "the loss is {} from the first batch on; check the scaling of the inputs, and the model's weights", loss);
  fail(
      "training diverged in epoch {}: the loss went from {:.3g} to {:.3g}; lower the learning rate (try --lr {:.1g}), "
      "clip the gradient (--clip-norm 1), or scale inputs and targets to about 1",
      epoch(), *state_.first_loss, loss, std::min(state_.lr / 10, 0.01));
}

}  // namespace burnish::recipe
