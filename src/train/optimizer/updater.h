#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "train/optimizer/update_guard.h"
#include "train/optimizer/update_rules.h"
#include "train/parameters.h"

namespace burnish::training {

/// Holds every weight's gradient and optimizer state, and the programs that accumulate and update. Each is compiled
/// once.
class Updater {
 public:
  /// Gradients that are about to be added to those of the accumulation group.
  struct NewGradients {
    Blend blend;
    double loss_scaling = 1;
    /// Whether they are a batch's, which has also proposed statistics.
    bool is_batch = true;
    bool starts_group = false;
  };

  /// The gradient of a whole group.
  struct Total {
    /// Which weights the loss depended on, or empty for none. As in PyTorch, the others do not even decay.
    std::vector<bool> reached;
    double loss_scaling = 1;
  };

  struct Update {
    Total total;
    /// The total without the newest micro-batch, for the optimizer state that can drop one by itself.
    Total without_new;
    double rate_factor = 1;
    /// Counts from 0.
    int64_t number = 0;
  };

  Updater(Runtime& runtime, const Parameters& parameters, const Optimizer& optimizer, bool accumulates);

  const OptimizerSpec& spec() const { return spec_; }
  const Rule& general() const { return general_; }
  /// See Trainer::set_optimizer.
  void replace(const Optimizer& optimizer);

  const std::vector<WeightUpdate>& weights() const { return weights_; }
  /// The device memory of gradients and state.
  size_t bytes() const;
  /// Whether each micro-batch goes straight into a velocity, so that it must be checked by itself.
  bool accumulates_in_velocity() const { return accumulates_in_velocity_; }
  bool clips() const;
  const UpdateGuard& guard() const { return *guard_; }

  /// Compiling can be interrupted or fail, so a step has it done before it changes anything.
  void compile();

  /// Starts all that comes before an update: the checks, the accumulation and the statistics. Neither of these waits.
  void prepare(const std::optional<NewGradients>& incoming, const std::optional<Update>& update, Transfers& transfers,
               const RunHooks& hooks);
  /// Starts the update that was prepared, for those weights that the guard lets move.
  void update(const RunHooks& hooks) { update_.run(hooks); }

 private:
  std::vector<UpdateGuard::Terms> terms_of(const Update& update) const;

  std::vector<std::string> names_;
  std::vector<std::string> all_weights_;
  OptimizerSpec spec_;
  Rule general_;
  bool accumulates_;
  bool accumulates_in_velocity_ = false;
  DeviceTensor coefficients_;
  /// Whether each weight's kKeep is not 0. Comparing on the device would take a launch for each weight.
  DeviceTensor keeps_;
  std::vector<WeightUpdate> weights_;
  std::unique_ptr<UpdateGuard> guard_;
  BoundProgram accumulation_;
  BoundProgram update_;
};

}  // namespace burnish::training
