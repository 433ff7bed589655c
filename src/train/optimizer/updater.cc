#include "train/optimizer/updater.h"

#include <algorithm>

#include "base/error.h"

namespace burnish::training {

Updater::Updater(Runtime& runtime, const Parameters& parameters, const Optimizer& optimizer, bool accumulates)
    : names_(parameters.names()),
      all_weights_(parameters.known_names()),
      spec_(to_spec(optimizer)),
      general_(general_rule(spec_)),
      accumulates_(accumulates),
      coefficients_(runtime, {DType::Float32, Shape{std::ssize(names_), kCoefficientCount}}),
      keeps_(runtime, {DType::Bool, Shape{std::ssize(names_)}}),
      accumulation_(runtime, "the optimizer's accumulation"),
      update_(runtime, "the optimizer's update") {
  std::vector<Rule> rules = resolve(spec_, names_, all_weights_);
  const auto any_rule = [&](auto test) { return std::any_of(rules.begin(), rules.end(), test); };
  accumulates_in_velocity_ =
      accumulates && any_rule([](const Rule& rule) { return rule.variant() == Variant::Combined; });
  require(!accumulates_in_velocity_ || !any_rule([](const Rule& rule) { return rule.clip_group >= 0; }),
          "combined state cannot clip under accumulation, because it never holds the whole gradient; use the separate "
          "state, or turn off clipping or accumulation");

  std::vector<Type> types;
  std::vector<size_t> firsts;
  for (size_t i = 0; i < rules.size(); ++i) {
    firsts.push_back(types.size());
    std::ranges::move(WeightUpdate::own_types(parameters.weights()[i], rules[i], accumulates),
                      std::back_inserter(types));
  }
  const std::vector<DeviceTensor> tensors = DeviceTensor::in_shared_buffers(runtime, types);

  const bool checks_accumulators = accumulates && !accumulates_in_velocity_;
  const std::vector<bool> with_infinities = parameters.with_infinities();
  std::vector<UpdateGuard::Gradient> checked;
  for (int64_t i = 0; i < std::ssize(rules); ++i) {
    const WeightUpdate& weight = weights_.emplace_back(parameters.weights()[i], with_infinities[i], std::move(rules[i]),
                                                       accumulates, std::span(tensors).subspan(firsts[i]),
                                                       coefficients_.part(i * kCoefficientCount, {kCoefficientCount}));
    checked.push_back(
        {names_[i], checks_accumulators ? weight.accumulator() : weight.gradient(), weight.rule().clip_group});
  }
  guard_ = std::make_unique<UpdateGuard>(runtime, checked, parameters.statistics());
  for (int64_t i = 0; i < std::ssize(weights_); ++i) {
    if (accumulates) {
      weights_[i].add_accumulation(accumulation_, accumulation_.read(guard_->passed()),
                                   accumulation_.read(keeps_.part(i)), checks_accumulators);
    }
    weights_[i].add_update(update_, update_.read(guard_->moves().part(i)), update_.read(guard_->scales().part(i)));
  }
}

void Updater::replace(const Optimizer& optimizer) {
  OptimizerSpec spec = merged(spec_, to_spec(optimizer));
  std::vector<Rule> rules = resolve(spec, names_, all_weights_);
  Rule general = general_rule(spec);
  check_replaceable(general_, general, "");
  for (size_t i = 0; i < rules.size(); ++i) check_replaceable(weights_[i].rule(), rules[i], names_[i]);
  for (size_t i = 0; i < rules.size(); ++i) weights_[i].set_rule(std::move(rules[i]));
  spec_ = std::move(spec);
  general_ = std::move(general);
}

size_t Updater::bytes() const {
  size_t total = 0;
  for (const WeightUpdate& weight : weights_) {
    total += weight.gradient().bytes();
    for (const auto& [name, state] : weight.states()) total += state.bytes();
  }
  return total;
}

bool Updater::clips() const {
  return std::ranges::any_of(weights_, [](const WeightUpdate& weight) { return weight.rule().clip_group >= 0; });
}

void Updater::compile() {
  guard_->compile();
  accumulation_.compile();
  update_.compile();
}

void Updater::prepare(const std::optional<NewGradients>& incoming, const std::optional<Update>& update,
                      Transfers& transfers, const RunHooks& hooks) {
  Tensor table(DType::Float32, coefficients_.type().shape);
  Tensor keeps(DType::Bool, keeps_.type().shape);
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Coefficients row(&table.values<float>()[i * kCoefficientCount], kCoefficientCount);
    if (incoming && accumulates_) weights_[i].set_accumulation(row, incoming->blend, incoming->loss_scaling);
    if (update) weights_[i].set_update(row, update->rate_factor, update->number);
    keeps.values<bool>()[i] = row[kKeep] != 0;
  }
  transfers.write(coefficients_, table);
  if (accumulates_) transfers.write(keeps_, keeps);

  const std::vector<UpdateGuard::Terms> terms = update ? terms_of(*update) : std::vector<UpdateGuard::Terms>();
  const bool has_batch = incoming && incoming->is_batch;
  if (accumulates_ && !accumulates_in_velocity_) {
    // Only the whole group is checked, in its accumulators.
    if (incoming) {
      guard_->start({.has_batch = has_batch, .marks_statistics = incoming->starts_group}, transfers, hooks);
      accumulation_.run(hooks);
    }
    if (update) guard_->start({.checks = true, .terms = terms}, transfers, hooks);
  } else {
    guard_->start({.has_batch = has_batch, .marks_statistics = true, .checks = has_batch, .terms = terms}, transfers,
                  hooks);
    if (incoming && accumulates_) accumulation_.run(hooks);
  }
}

std::vector<UpdateGuard::Terms> Updater::terms_of(const Update& update) const {
  std::vector<UpdateGuard::Terms> terms;
  for (size_t i = 0; i < weights_.size(); ++i) {
    const auto scale = [i](const Total& total) {
      return !total.reached.empty() && total.reached[i] ? static_cast<float>(1 / total.loss_scaling) : 0.0F;
    };
    const Rule& rule = weights_[i].rule();
    UpdateGuard::Terms& own = terms.emplace_back(UpdateGuard::Terms{scale(update.total), scale(update.without_new)});
    if (rule.clip_group >= 0) own.clip_norm = static_cast<float>(rule["clip_norm"]);
  }
  return terms;
}

}  // namespace burnish::training
