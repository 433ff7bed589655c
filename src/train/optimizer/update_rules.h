// The optimizers' equations, for one weight. docs/reference/training.md states them in the users' terms.
#pragma once

#include <map>
#include <span>
#include <string>

#include "train/bound_program.h"
#include "train/optimizer/optimizer_spec.h"

namespace burnish::training {

/// The numbers that a weight's equations take as inputs, so that changing one compiles nothing.
enum Coefficient {
  kRate,
  kDecay,
  kMomentum,
  kBlend,      ///< of the gradient into the velocity or the first moment
  kLookahead,  ///< of the gradient into Nesterov's step
  kSecondMomentum,
  kSecondBlend,
  kSecondCorrection,
  kEpsilon,
  kKeep,  ///< of the accumulator, when a micro-batch arrives
  kTake,  ///< of that micro-batch
  kTakeIntoVelocity,
  kCoefficientCount
};

using Coefficients = std::span<float, kCoefficientCount>;

/// How one micro-batch's gradient joins those before it.
struct Blend {
  /// accumulator ← keep·accumulator + take·gradient. With `keep` 0, the accumulator may hold anything.
  double keep = 0;
  double take = 1;
  /// In place of those, for Combined weights, which cannot weigh earlier micro-batches again.
  double combined_keep = 0;
  double combined_take = 1;
};

/// A weight with its gradient and its optimizer's state.
class WeightUpdate {
 public:
  /// The types of a weight's gradient, and then of its states.
  static std::vector<Type> own_types(const DeviceTensor& weight, const Rule& rule, bool accumulates);

  /// `has_infinities` says that some elements are not finite. Those do not decay, and so stay what they are. `own`
  /// starts with tensors of the `own_types`.
  WeightUpdate(DeviceTensor weight, bool has_infinities, Rule rule, bool accumulates, std::span<const DeviceTensor> own,
               DeviceTensor coefficients);

  const Rule& rule() const { return rule_; }
  void set_rule(Rule rule) { rule_ = std::move(rule); }
  /// Of the latest micro-batch, times the loss scaling.
  const DeviceTensor& gradient() const { return gradient_; }
  /// Absent where there is none.
  DeviceTensor accumulator() const { return state("accumulator"); }
  const std::map<std::string, DeviceTensor>& states() const { return states_; }

  /// A Combined velocity holds the next step's weight decay, and must follow when the weight has been replaced.
  bool holds_weight_decay() const { return decay_into_velocity() != 0; }
  void follow_weight(const Tensor& old) const;

  /// Unless `happens`, these change nothing. `keeps` says whether kKeep is not 0, and `is_checked` that an accumulator
  /// that overflows will be noticed before the update. `scale` undoes the loss scaling, and clips.
  void add_accumulation(BoundProgram& program, Value happens, Value keeps, bool is_checked) const;
  void add_update(BoundProgram& program, Value happens, Value scale) const;

  /// Each sets the coefficients that its program reads. `update` counts from 0.
  void set_accumulation(Coefficients numbers, const Blend& blend, double loss_scaling) const;
  void set_update(Coefficients numbers, double rate_factor, int64_t update) const;

 private:
  DeviceTensor state(const std::string& name) const;
  Value coefficient(BoundProgram& program, Coefficient which) const;
  /// What one unit of the weight adds to a Combined velocity.
  double decay_into_velocity() const;
  /// The weight as far as it decays.
  Value decaying(Value weight) const;
  void add_sgd(BoundProgram& program, Value happens, Value weight, Value gradient) const;
  void add_adamw(BoundProgram& program, Value happens, Value weight, Value gradient) const;
  Value descend(BoundProgram& program, Value happens, Value step) const;
  void write_velocity(BoundProgram& program, Value happens, Value velocity) const;

  DeviceTensor weight_;
  bool has_infinities_;
  DeviceTensor gradient_;
  std::map<std::string, DeviceTensor> states_;
  Rule rule_;
  bool accumulates_;
  DeviceTensor coefficients_;
};

}  // namespace burnish::training
