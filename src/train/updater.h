#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/update_rules.h"

namespace burnish::training {

/// The optimizer at work: every weight's gradient and state, and three programs over them, each compiled once.
class Updater {
 public:
  /// `all_weights` also names the frozen ones, which the optimizer's globs may match.
  Updater(Runtime& runtime, const std::vector<DeviceTensor>& weights, std::vector<std::string> names,
          std::vector<std::string> all_weights, const Optimizer& optimizer, bool accumulates);

  const OptimizerSpec& spec() const { return spec_; }
  const Rule& general() const { return general_; }
  /// See Trainer::set_optimizer.
  void replace(const Optimizer& optimizer);

  const std::vector<WeightUpdate>& weights() const { return weights_; }
  /// The device memory of gradients and state.
  size_t bytes() const;
  /// Whether each micro-batch goes straight into a velocity, so that it must be checked by itself.
  bool accumulates_in_velocity() const { return accumulates_in_velocity_; }

  /// Compiling can be interrupted or fail, so a step has it done before it changes anything.
  void compile();

  /// Adds the gradients to the accumulators and to Combined velocities.
  void accumulate(const Blend& blend, double loss_scaling, const RunHooks& hooks);
  /// The sum of squares of each weight's accumulator, or of its gradient if there are no accumulators or they are not
  /// all there is. It is finite if every element is.
  std::vector<double> squared_norms(const RunHooks& hooks);

  struct Update {
    std::vector<double> squared_norms;
    /// Which weights the loss depended on. As in PyTorch, the others do not even decay.
    std::vector<bool> reached;
    double loss_scaling = 1;
    double rate_factor = 1;
    /// Counts from 0.
    int64_t number = 0;
  };
  void update(const Update& update, const RunHooks& hooks);

 private:
  std::vector<double> measure(float scale, const RunHooks& hooks);
  void run(BoundProgram& program, const std::vector<Coefficients>& table, const RunHooks& hooks);

  std::vector<std::string> names_;
  std::vector<std::string> all_weights_;
  OptimizerSpec spec_;
  Rule general_;
  bool accumulates_in_velocity_ = false;
  Runtime& runtime_;
  DeviceTensor coefficients_;
  DeviceTensor norm_scale_;
  DeviceTensor norms_;
  std::vector<WeightUpdate> weights_;
  BoundProgram accumulation_;
  BoundProgram measurement_;
  BoundProgram update_;
};

}  // namespace burnish::training
