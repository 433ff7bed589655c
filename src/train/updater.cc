#include "train/updater.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/ops.h"

namespace burnish::training {

Updater::Updater(Runtime& runtime, const std::vector<DeviceTensor>& weights, std::vector<std::string> names,
                 std::vector<std::string> all_weights, const Optimizer& optimizer, bool accumulates)
    : names_(std::move(names)),
      all_weights_(std::move(all_weights)),
      spec_(to_spec(optimizer)),
      general_(general_rule(spec_)),
      runtime_(runtime),
      coefficients_(runtime, {DType::Float32, {std::ssize(weights), kCoefficientCount}}),
      norm_scale_(runtime, {DType::Float32, {}}),
      norms_(runtime, {DType::Float32, {std::ssize(weights)}}),
      accumulation_(runtime, "the optimizer's accumulation"),
      measurement_(runtime, "the optimizer's norm"),
      update_(runtime, "the optimizer's update") {
  std::vector<Rule> rules = resolve(spec_, names_, all_weights_);
  const auto any_rule = [&](auto test) { return std::any_of(rules.begin(), rules.end(), test); };
  accumulates_in_velocity_ =
      accumulates && any_rule([](const Rule& rule) { return rule.variant() == Variant::Combined; });
  require(!accumulates_in_velocity_ || !any_rule([](const Rule& rule) { return rule.clip_group >= 0; }),
          "combined state cannot clip under accumulation, because it never holds the whole gradient; use the separate "
          "state, or turn off clipping or accumulation");

  for (size_t i = 0; i < weights.size(); ++i) {
    const WeightUpdate& weight =
        weights_.emplace_back(runtime, weights[i], std::move(rules[i]), accumulates, coefficients_, i);
    if (accumulates) weight.add_accumulation(accumulation_, !accumulates_in_velocity_);
    weight.add_update(update_);
    const DeviceTensor measured = accumulates && !accumulates_in_velocity_ ? weight.accumulator() : weight.gradient();
    const Value scaled = measurement_.read(norm_scale_) * cast(measurement_.read(measured), DType::Float32);
    measurement_.write(norms_.element(i), sum(scaled * scaled, {0}));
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

void Updater::compile() {
  for (BoundProgram* program : {&accumulation_, &measurement_, &update_}) program->compile();
}

void Updater::run(BoundProgram& program, const std::vector<Coefficients>& table, const RunHooks& hooks) {
  runtime_.device().write(coefficients_.address(), table.data(), coefficients_.bytes());
  runtime_.device().finish();
  program.run(hooks);
}

void Updater::accumulate(const Blend& blend, double loss_scaling, const RunHooks& hooks) {
  std::vector<Coefficients> table;
  for (const WeightUpdate& weight : weights_) table.push_back(weight.accumulation_coefficients(blend, loss_scaling));
  run(accumulation_, table, hooks);
}

std::vector<double> Updater::measure(float scale, const RunHooks& hooks) {
  norm_scale_.write(Tensor(Shape{}, std::vector{scale}));
  measurement_.run(hooks);
  const Tensor sums = norms_.read();
  std::vector<double> norms;
  for (const double sum : sums.values<float>()) norms.push_back(sum / scale / scale);
  return norms;
}

std::vector<double> Updater::squared_norms(const RunHooks& hooks) {
  std::vector<double> norms = measure(1, hooks);
  if (std::none_of(norms.begin(), norms.end(), [](double norm) { return std::isinf(norm); })) return norms;
  // The squares of a finite gradient can overflow. At this scale they cannot, in a tensor of any size.
  const std::vector<double> large = measure(0x1p-85F, hooks);
  for (size_t i = 0; i < norms.size(); ++i) {
    if (std::isinf(norms[i])) norms[i] = large[i];
  }
  return norms;
}

void Updater::update(const Update& update, const RunHooks& hooks) {
  std::map<int, double> group_squares;
  for (size_t i = 0; i < weights_.size(); ++i) group_squares[weights_[i].rule().clip_group] += update.squared_norms[i];

  std::vector<Coefficients> table(weights_.size(), WeightUpdate::idle_coefficients());
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (!update.reached[i]) continue;
    const Rule& rule = weights_[i].rule();
    double scale = 1 / update.loss_scaling;
    if (rule.clip_group >= 0) {
      const double norm = std::sqrt(group_squares[rule.clip_group]) * scale;
      scale *= rule["clip_norm"] / std::max(rule["clip_norm"], norm);
    }
    table[i] = weights_[i].update_coefficients(scale, update.rate_factor, update.number);
  }
  run(update_, table, hooks);
}

}  // namespace burnish::training
