// The optimizers' equations, for one weight. docs/training.md states them in the users' terms.
#pragma once

#include <array>
#include <map>
#include <string>

#include "train/device_tensor.h"
#include "train/optimizer_spec.h"

namespace burnish::training {

/// The numbers that a weight's equations take as inputs, so that changing one compiles nothing.
enum Coefficient {
  kGradientScale,  ///< undoes the loss scaling, and clips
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
  kCoefficientCount
};

using Coefficients = std::array<float, kCoefficientCount>;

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
  /// `coefficients` is a table of Coefficients, of which this weight has row `row`.
  WeightUpdate(Runtime& runtime, DeviceTensor weight, Rule rule, bool accumulates, DeviceTensor coefficients,
               int64_t row);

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

  /// `is_checked` says that an accumulator that overflows will be noticed before the update.
  void add_accumulation(BoundProgram& program, bool is_checked) const;
  Coefficients accumulation_coefficients(const Blend& blend, double loss_scaling) const;

  void add_update(BoundProgram& program) const;
  /// `update` counts from 0.
  Coefficients update_coefficients(double gradient_scale, double rate_factor, int64_t update) const;
  /// For an update that leaves the weight and its state as they are.
  static Coefficients idle_coefficients();

 private:
  DeviceTensor state(const std::string& name) const;
  Value coefficient(BoundProgram& program, Coefficient which) const;
  /// What one unit of the weight adds to a Combined velocity.
  double decay_into_velocity() const;
  void add_sgd(BoundProgram& program, Value weight, Value gradient) const;
  void add_adamw(BoundProgram& program, Value weight, Value gradient) const;
  Value descend(BoundProgram& program, Value step) const;
  void write_velocity(BoundProgram& program, Value velocity) const;

  DeviceTensor weight_;
  DeviceTensor gradient_;
  std::map<std::string, DeviceTensor> states_;
  Rule rule_;
  bool accumulates_;
  DeviceTensor coefficients_;
  int64_t row_;
};

}  // namespace burnish::training
