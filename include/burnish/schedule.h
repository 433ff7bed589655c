// Learning-rate schedules. In each `rate`, `step` counts updates from 0, and so does `steps_per_epoch`.
// Below, T = max(1, ⌊steps_per_epoch·epochs⌋). Values that make no sense throw Error.
#pragma once

#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

namespace burnish {

/// (lr − end)·(1 − f)^power + end, with f = min(step, T)/T; when cycling past T, f = step/(T·⌈step/T⌉).
struct PolynomialDecay {
  double epochs = 2;
  double end = 1e-4;
  double power = 1;
  bool cycle = false;

  double rate(double lr, std::int64_t step, std::int64_t steps_per_epoch) const;
};

/// lr·factor^(step/T), the exponent floored under `staircase`.
struct ExponentialDecay {
  double epochs = 2;
  double factor = 0.94;
  bool staircase = true;

  double rate(double lr, std::int64_t step, std::int64_t steps_per_epoch) const;
};

/// lr times the multiplier of the last milestone reached. With a batch size it is ML.NET's LsrDecay.
struct StepDecay {
  /// (epoch, multiplier), by ascending epoch.
  std::vector<std::pair<double, double>> milestones = {{91, 0.1}, {136, 0.01}, {182, 0.0001}};
  /// Unless it is 0, the rate is also multiplied by batch_size/128.
  std::int64_t batch_size = 0;

  double rate(double lr, std::int64_t step, std::int64_t steps_per_epoch) const;
};

/// end + (lr − end)·(1 + cos(π·min(step, T)/T))/2.
struct CosineDecay {
  double epochs = 2;
  double end = 0;

  double rate(double lr, std::int64_t step, std::int64_t steps_per_epoch) const;
};

using Schedule = std::variant<PolynomialDecay, ExponentialDecay, StepDecay, CosineDecay>;

}  // namespace burnish
