#include "recipe/trainer_options.h"

#include "base/error.h"
#include "base/wording.h"
#include "tasks/choices.h"
#include "train/optimizer/optimizer_spec.h"

namespace burnish::recipe {
namespace {

/// Hands out the values of a map by name, and objects to those that nobody asked for.
class NamedValues {
 public:
  explicit NamedValues(std::map<std::string, double> values) : values_(std::move(values)) {}

  template <typename T>
  NamedValues& take(const std::string& name, T& target) {
    known_.push_back(name);
    if (const auto entry = values_.extract(name)) target = entry.mapped();
    return *this;
  }

  void finish(const std::string& owner) const {
    if (values_.empty()) return;
    fail("{} has no setting \"{}\"; it has {}", owner, values_.begin()->first, listed(known_, 10));
  }

 private:
  std::map<std::string, double> values_;
  std::vector<std::string> known_;
};

void take_overrides(NamedValues& values, Sgd::Overrides& own) {
  values.take("lr", own.lr).take("momentum", own.momentum).take("dampening", own.dampening);
  values.take("weight_decay", own.weight_decay)
      .take("velocity_scaling", own.velocity_scaling)
      .take("nesterov", own.nesterov);
}

void take_overrides(NamedValues& values, AdamW::Overrides& own) {
  values.take("lr", own.lr).take("beta1", own.beta1).take("beta2", own.beta2).take("eps", own.eps);
  values.take("weight_decay", own.weight_decay);
}

template <typename Kind>
Kind with_shared_settings(Kind optimizer, const TrainOptions& settings) {
  optimizer.lr = *settings.lr;
  optimizer.weight_decay = *settings.weight_decay;
  optimizer.loss_scaling = *settings.loss_scaling;
  optimizer.accumulator_type = settings.state_type == "float16" ? DType::Float16 : DType::Float32;
  if (settings.clip_norm != 0) optimizer.clip_norm = *settings.clip_norm;
  for (const auto& [glob, given] : settings.per_weight) {
    NamedValues values(given);
    std::optional<double> clip_norm;
    take_overrides(values, optimizer.per_weight.emplace_back(glob, typename Kind::Overrides()).second);
    values.take("clip_norm", clip_norm).finish(fmt::format("under {}, a weight", *settings.optimizer));
    if (clip_norm) optimizer.clip_groups.push_back({{glob}, *clip_norm});
  }
  return optimizer;
}

Optimizer make_optimizer(const TrainOptions& settings) {
  if (settings.optimizer == "adamw") return with_shared_settings(AdamW(), settings);
  Sgd sgd = with_shared_settings(Sgd(), settings);
  if (settings.momentum != 0) sgd.momentum = *settings.momentum;  // a constant 0 needs no velocity
  sgd.dampening = *settings.dampening;
  sgd.nesterov = settings.nesterov;
  sgd.velocity_scaling = *settings.velocity_scaling;
  sgd.state = settings.state == "combined" ? Sgd::State::Combined : Sgd::State::Separate;
  sgd.velocity_type = sgd.accumulator_type;
  return sgd;
}

/// Unless it is told otherwise, a schedule that ends spans the run.
std::optional<Schedule> make_schedule(const TrainOptions& settings, double run_epochs) {
  const double epochs = settings.decay_epochs.value_or(run_epochs);
  if (settings.schedule == "cosine") return CosineDecay{epochs, settings.end_lr.value_or(0)};
  if (settings.schedule == "polynomial") {
    const PolynomialDecay usual;
    return PolynomialDecay{epochs, settings.end_lr.value_or(*settings.lr > usual.end ? usual.end : 0),
                           settings.power.value_or(usual.power), settings.cycle.value_or(usual.cycle)};
  }
  if (settings.schedule == "exponential") {
    const ExponentialDecay usual;
    return ExponentialDecay{settings.decay_epochs.value_or(usual.epochs), settings.decay_factor.value_or(usual.factor),
                            settings.staircase.value_or(usual.staircase)};
  }
  if (settings.schedule != "step") return std::nullopt;
  StepDecay step{settings.milestones, settings.rate_batch_size.value_or(0)};
  if (step.milestones.empty()) step.milestones = {{0.5 * epochs, 0.1}, {0.75 * epochs, 0.01}};
  return step;
}

}  // namespace

void check_optimizer_and_schedule(const TrainOptions& settings) {
  training::check_ranges(training::to_spec(make_optimizer(settings)));
  if (const std::optional<Schedule> schedule = make_schedule(settings, 1)) {
    std::visit([&](const auto& kind) { kind.rate(*settings.lr, 0, 1); }, *schedule);
  }
}

TrainerOptions trainer_options(const TrainOptions& settings, TrainerOptions options, int64_t samples) {
  options.optimizer = make_optimizer(settings);
  options.schedule = make_schedule(settings, *settings.epochs);
  options.steps_per_epoch = tasks::updates_per_epoch(samples, settings);
  options.warmup = *settings.warmup;
  options.freeze = settings.freeze;
  options.unfreeze = settings.unfreeze;
  options.head_only = *settings.head_only;
  options.accumulate = *settings.accumulate;
  options.reduction = settings.reduction == "sum" ? Reduction::Sum : Reduction::Mean;
  options.batch_norm = settings.batch_norm == "frozen" ? BatchNormMode::Frozen : BatchNormMode::Train;
  options.seed = *settings.seed;
  options.compute = settings.compute;
  options.distributed = settings.distributed;
  return options;
}

}  // namespace burnish::recipe
