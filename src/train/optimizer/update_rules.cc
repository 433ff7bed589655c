#include "train/optimizer/update_rules.h"

#include <cmath>
#include <limits>

#include "graph/ops.h"

namespace burnish::training {
namespace {

constexpr double kLargestFloat16 = 65504;

Value read_float(BoundProgram& program, const DeviceTensor& tensor) {
  return cast(program.read(tensor), DType::Float32);
}

/// For float16 state that nothing checks, where an infinity would ruin the weight at the next update.
Value saturated(Value value, const DeviceTensor& target) {
  return target.type().dtype == DType::Float16 ? clamp(value, -kLargestFloat16, kLargestFloat16) : value;
}

/// target ← target + factor·source, where the source is finite
void add_scaled(Tensor& target, double factor, const Tensor& source) {
  const Tensor floats = source.as(DType::Float32);
  const float* next = floats.values<float>().data();
  for (float& element : target.values<float>()) {
    if (std::isfinite(*next)) element += static_cast<float>(factor * *next);
    ++next;
  }
}

std::map<std::string, DType> state_types(const Rule& rule, bool accumulates) {
  std::map<std::string, DType> types;
  const Variant variant = rule.variant();
  if (accumulates && (variant != Variant::Combined || rule.flag("nesterov"))) {
    types["accumulator"] = rule.dtype("accumulator_type");
  }
  if (variant == Variant::AdamW) {
    types["exp_avg"] = types["exp_avg_sq"] = DType::Float32;
    if (rule.flag("amsgrad")) types["max_exp_avg_sq"] = DType::Float32;
  } else if (variant != Variant::Stateless) {
    types["velocity"] = rule.dtype("velocity_type");
  }
  return types;
}

}  // namespace

std::vector<Type> WeightUpdate::own_types(const DeviceTensor& weight, const Rule& rule, bool accumulates) {
  std::vector<Type> types = {{DType::Float32, weight.type().shape}};
  for (const auto& [name, dtype] : state_types(rule, accumulates)) types.push_back({dtype, weight.type().shape});
  return types;
}

WeightUpdate::WeightUpdate(DeviceTensor weight, bool has_infinities, Rule rule, bool accumulates,
                           std::span<const DeviceTensor> own, DeviceTensor coefficients)
    : weight_(std::move(weight)),
      has_infinities_(has_infinities),
      gradient_(own[0]),
      rule_(std::move(rule)),
      accumulates_(accumulates),
      coefficients_(std::move(coefficients)) {
  for (size_t next = 1; const auto& [name, dtype] : state_types(rule_, accumulates)) {
    states_.emplace(name, own[next++]).first->second.clear();
  }
  if (holds_weight_decay()) follow_weight(Tensor(DType::Float32, weight_.type().shape));
}

DeviceTensor WeightUpdate::state(const std::string& name) const {
  const auto found = states_.find(name);
  return found == states_.end() ? DeviceTensor() : found->second;
}

Value WeightUpdate::coefficient(BoundProgram& program, Coefficient which) const {
  return program.read(coefficients_.part(which));
}

double WeightUpdate::decay_into_velocity() const {
  if (rule_.variant() != Variant::Combined) return 0;
  return (1 - rule_["dampening"]) * rule_["velocity_scaling"] * rule_["weight_decay"];
}

void WeightUpdate::follow_weight(const Tensor& old) const {
  Tensor velocity = state("velocity").read().as(DType::Float32);
  add_scaled(velocity, -decay_into_velocity(), old);
  add_scaled(velocity, decay_into_velocity(), weight_.read());
  state("velocity").write(velocity);
}

void WeightUpdate::add_accumulation(BoundProgram& program, Value happens, Value keeps, bool is_checked) const {
  const Value gradient = program.read(gradient_);
  if (accumulator()) {
    const Value kept = select(keeps, coefficient(program, kKeep) * read_float(program, accumulator()), 0);
    const Value total = kept + coefficient(program, kTake) * gradient;
    program.write_if(happens, accumulator(), is_checked ? total : saturated(total, accumulator()));
  }
  if (rule_.variant() == Variant::Combined) {
    write_velocity(program, happens,
                   read_float(program, state("velocity")) + coefficient(program, kTakeIntoVelocity) * gradient);
  }
}

void WeightUpdate::set_accumulation(Coefficients numbers, const Blend& blend, double loss_scaling) const {
  const bool combined = rule_.variant() == Variant::Combined;
  numbers[kKeep] = combined ? blend.combined_keep : blend.keep;
  numbers[kTake] = combined ? blend.combined_take : blend.take;
  if (!combined) return;
  numbers[kTakeIntoVelocity] = (1 - rule_["dampening"]) * rule_["velocity_scaling"] * numbers[kTake] / loss_scaling;
}

Value WeightUpdate::decaying(Value weight) const {
  return has_infinities_ ? select(less(abs(weight), std::numeric_limits<double>::infinity()), weight, 0) : weight;
}

void WeightUpdate::add_update(BoundProgram& program, Value happens, Value scale) const {
  const Value weight = decaying(read_float(program, weight_));
  const Value total = read_float(program, accumulator() ? accumulator() : gradient_);
  const Value gradient = scale * total;
  if (rule_.variant() == Variant::AdamW) {
    add_adamw(program, happens, weight, gradient);
  } else {
    add_sgd(program, happens, weight, gradient);
  }
}

void WeightUpdate::add_sgd(BoundProgram& program, Value happens, Value weight, Value gradient) const {
  const auto number = [&](Coefficient which) { return coefficient(program, which); };
  const bool decays = !rule_.is_always_zero("weight_decay");
  const Value decayed = decays ? gradient + number(kDecay) * weight : gradient;
  if (rule_.variant() == Variant::Stateless) {
    descend(program, happens, number(kRate) * decayed);
    return;
  }
  const bool combined = rule_.variant() == Variant::Combined;
  Value velocity = read_float(program, state("velocity"));
  if (!combined) {
    velocity = number(kMomentum) * velocity + number(kBlend) * decayed;
  } else if (!accumulates_) {
    velocity = velocity + number(kBlend) * gradient;
  }
  const Value direction =
      rule_.flag("nesterov") ? number(kLookahead) * decayed + number(kMomentum) * velocity : velocity;
  const Value moved = descend(program, happens, number(kRate) * direction);
  if (combined) {
    velocity = number(kMomentum) * velocity;
    if (decays) velocity = velocity + number(kBlend) * (number(kDecay) * decaying(moved));
  }
  write_velocity(program, happens, velocity);
}

void WeightUpdate::add_adamw(BoundProgram& program, Value happens, Value weight, Value gradient) const {
  const auto number = [&](Coefficient which) { return coefficient(program, which); };
  const Value first = number(kMomentum) * program.read(state("exp_avg")) + number(kBlend) * gradient;
  Value second =
      number(kSecondMomentum) * program.read(state("exp_avg_sq")) + number(kSecondBlend) * gradient * gradient;
  program.write_if(happens, state("exp_avg"), first);
  program.write_if(happens, state("exp_avg_sq"), second);
  if (const DeviceTensor largest = state("max_exp_avg_sq")) {
    second = maximum(second, program.read(largest));
    program.write_if(happens, largest, second);
  }
  const Value step = number(kRate) * first / (sqrt(second) * number(kSecondCorrection) + number(kEpsilon));
  descend(program, happens, rule_.is_always_zero("weight_decay") ? step : step + number(kDecay) * weight);
}

/// Subtracts in the weight's own type, which may be float64. Returns the new weight as float32.
Value WeightUpdate::descend(BoundProgram& program, Value happens, Value step) const {
  const Value weight = program.read(weight_);
  const Value moved = weight - cast(step, weight.dtype());
  program.write_if(happens, weight_, moved);
  return cast(moved, DType::Float32);
}

void WeightUpdate::write_velocity(BoundProgram& program, Value happens, Value velocity) const {
  program.write_if(happens, state("velocity"), saturated(velocity, state("velocity")));
}

void WeightUpdate::set_update(Coefficients numbers, double rate_factor, int64_t update) const {
  const double rate = rule_["lr"] * rate_factor;
  if (rule_.variant() == Variant::AdamW) {
    const auto count = static_cast<double>(update + 1);
    numbers[kRate] = rate / (1 - std::pow(rule_["beta1"], count));
    numbers[kDecay] = rate * rule_["weight_decay"];
    numbers[kMomentum] = rule_["beta1"];
    numbers[kBlend] = 1 - rule_["beta1"];
    numbers[kSecondMomentum] = rule_["beta2"];
    numbers[kSecondBlend] = 1 - rule_["beta2"];
    numbers[kSecondCorrection] = 1 / std::sqrt(1 - std::pow(rule_["beta2"], count));
    numbers[kEpsilon] = rule_["eps"];
    return;
  }
  const double undamped = 1 - rule_["dampening"];
  const double scaling = rule_["velocity_scaling"];
  numbers[kRate] = rule_.variant() == Variant::Stateless ? rate * undamped : rate / scaling;
  numbers[kDecay] = rule_["weight_decay"];
  numbers[kMomentum] = rule_["momentum"];
  numbers[kBlend] = undamped * scaling;
  numbers[kLookahead] = scaling;
}

}  // namespace burnish::training
