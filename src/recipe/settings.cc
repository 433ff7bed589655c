#include "recipe/settings.h"

#include <algorithm>

#include "base/error.h"
#include "options/rows.h"
#include "recipe/stored.h"
#include "recipe/trainer_options.h"
#include "tasks/choices.h"

namespace burnish::recipe {
namespace {

constexpr double kAdamWDecay = 1e-2;

/// A setting that only SGD has, or a rate that only SGD would bear.
bool implies_sgd(const TrainOptions& given, double adamw_rate) {
  return given.momentum || given.nesterov == true || given.dampening || given.state || given.velocity_scaling ||
         !given.per_weight.empty() || given.lr > 5 * adamw_rate;
}

template <typename T>
void set_default(std::optional<T>& option, const std::type_identity_t<T>& value) {
  if (!option) option = value;
}

bool schedule_spans_run(const TrainOptions& settings) {
  return settings.schedule != "constant" && settings.schedule != "exponential" && settings.milestones.empty() &&
         !settings.decay_epochs;
}

}  // namespace

TrainOptions with_plain_defaults(TrainOptions options) {
  set_default(options.optimizer, "sgd");
  const options::Table table = options::table_of(options);
  options::fill_defaults(table);
  options::check(table);
  require(options.balance_classes != true || options.loss.class_weights.empty(),
          "--balance-classes sets the class weights; leave out one of the two");
  require(options.loss.settings.label_smoothing.value_or(0) == 0 ||
              options.loss.name.value_or("cross_entropy") == "cross_entropy",
          "--label-smoothing applies to cross_entropy only; leave it out");

  const bool is_sgd = options.optimizer == "sgd";
  set_default(options.lr, is_sgd ? 0.01 : 1e-3);
  set_default(options.weight_decay, is_sgd ? 0 : kAdamWDecay);
  // Features are computed once only for images that stay as they are.
  set_default(options.augment, !*options.head_only);
  check_optimizer_and_schedule(options);
  return options;
}

std::string choose_optimizer(TrainOptions& settings, const TrainOptions& given, const tasks::OptimizerChoice& choice) {
  const bool switches = !given.optimizer && !choice.reason_for_adamw.empty() && !implies_sgd(given, choice.adamw_rate);
  if (switches) {
    settings.optimizer = "adamw";
    settings.weight_decay = given.weight_decay.value_or(kAdamWDecay);
    settings.momentum = settings.dampening = settings.velocity_scaling = std::nullopt;
    settings.nesterov.reset();
    settings.state.reset();
  }
  if (settings.optimizer == "adamw") settings.lr = given.lr.value_or(choice.adamw_rate);
  return switches ? format_message("Chose --optimizer adamw: {}", choice.reason_for_adamw) : "";
}

void choose_duration(TrainOptions& settings, int64_t samples, int planned_epochs) {
  set_default(settings.epochs, planned_epochs);
  // A decaying rate brings its gains late, so a long run gets longer to show them.
  set_default(settings.patience, std::max(5, *settings.epochs / 4));
  // It does not depend on the epochs, so that a resumed run may have more of them.
  const int64_t updates = tasks::updates_per_epoch(samples, settings);
  set_default(settings.warmup, std::min<int>(100, ceil_div(updates, 3)));
}

TrainOptions resumed_settings(TrainOptions stored, const TrainOptions& given) {
  if (given.patience) stored.patience = given.patience;
  if (given.epochs && !schedule_spans_run(stored)) stored.epochs = given.epochs;
  // Older checkpoints name no task. Their loss, which the task must accept, implies it.
  if (!stored.task) stored.task = given.task;
  const options::Table table = options::table_of(stored);
  std::map<std::string, std::string> before = stored_as_text(table), left_out = settings_as_text({});
  for (const auto& [name, value] : settings_as_text(given)) {
    if (value == before[name] || value == left_out[name] || value == "auto") continue;
    fail("cannot resume with {}: the run in {} has {}{}; leave the option out, or start again without --resume",
         table[name].as_given(value), given.checkpoint.string(), before[name].empty() ? "none" : before[name],
         name == "epochs" ? ", which its schedule spans" : "");
  }
  return stored;
}

}  // namespace burnish::recipe
