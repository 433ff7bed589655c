// docs/reference/training.md has the equations.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "burnish/tensor.h"

namespace burnish {

/// One of an optimizer's numbers. A plain number is changeable: `Trainer::set_optimizer` may replace it.
struct Setting {
  Setting(double number) : value(number) {}
  bool operator==(const Setting&) const = default;

  double value;
  bool is_constant = false;
};

/// A number that may be compiled in, and never changes. A schedule scales a constant rate all the same.
inline Setting constant(double number) {
  Setting setting(number);
  setting.is_constant = true;
  return setting;
}

/// Weights whose gradients are scaled together by max_norm / max(max_norm, their joint L2 norm).
struct ClipGroup {
  /// Globs over weight names. No weight may be in two groups.
  std::vector<std::string> weights;
  Setting max_norm = 1;
};

/// Stochastic gradient descent, as PopART defines it.
///
/// In every optimizer, a field that is left empty is a constant with the default that its comment gives; in a
/// replacement it keeps its earlier setting.
struct Sgd {
  enum class State {
    Separate,  ///< a velocity beside the gradient accumulator
    Combined,  ///< the velocity is also the accumulator, which saves a copy of the weights
  };
  /// What some weights may have of their own; they inherit the rest.
  struct Overrides {
    std::optional<Setting> lr, momentum, dampening, weight_decay, velocity_scaling;
    std::optional<bool> nesterov;
  };

  std::optional<Setting> lr;                ///< 0.1
  std::optional<Setting> momentum;          ///< 0. While it is constant 0, a weight has no velocity.
  std::optional<Setting> dampening;         ///< 0
  std::optional<Setting> weight_decay;      ///< 0
  std::optional<bool> nesterov;             ///< false
  std::optional<Setting> velocity_scaling;  ///< 1
  std::optional<Setting> loss_scaling;      ///< 1
  std::optional<State> state;               ///< Separate
  std::optional<DType> velocity_type;       ///< Float32, or Float16
  std::optional<DType> accumulator_type;    ///< Float32, or Float16
  /// Clips, as one group, all weights that are in none of `clip_groups`. By default nothing is clipped.
  std::optional<Setting> clip_norm;
  std::vector<ClipGroup> clip_groups;
  /// By glob over weight names. Where several set one value, the last wins.
  std::vector<std::pair<std::string, Overrides>> per_weight;
};

/// PyTorch's AdamW. The fields that it shares with Sgd mean the same.
struct AdamW {
  struct Overrides {
    std::optional<Setting> lr, beta1, beta2, eps, weight_decay;
  };

  std::optional<Setting> lr;              ///< 1e-3
  std::optional<Setting> beta1;           ///< 0.9
  std::optional<Setting> beta2;           ///< 0.999
  std::optional<Setting> eps;             ///< 1e-8
  std::optional<Setting> weight_decay;    ///< 1e-2
  std::optional<bool> amsgrad;            ///< false
  std::optional<Setting> loss_scaling;    ///< 1
  std::optional<DType> accumulator_type;  ///< Float32, or Float16
  std::optional<Setting> clip_norm;
  std::vector<ClipGroup> clip_groups;
  std::vector<std::pair<std::string, Overrides>> per_weight;
};

using Optimizer = std::variant<Sgd, AdamW>;

}  // namespace burnish
