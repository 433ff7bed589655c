#include "burnish/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace burnish {
namespace {

void require_at_least_zero(double value, const char* name) {
  require(std::isfinite(value) && value >= 0, "the schedule's {} is {}; it must be finite and at least 0", name, value);
}

void check_arguments(double lr, int64_t step, int64_t steps_per_epoch) {
  require_at_least_zero(lr, "lr");
  require(step >= 0, "the schedule's step is {}; steps count from 0", step);
  require(steps_per_epoch >= 1, "steps_per_epoch is {}; it must be at least 1", steps_per_epoch);
}

/// T, in updates.
double period(double epochs, int64_t steps_per_epoch) {
  require_at_least_zero(epochs, "epochs");
  return std::max(1.0, std::floor(static_cast<double>(steps_per_epoch) * epochs));
}

}  // namespace

double PolynomialDecay::rate(double lr, int64_t step, int64_t steps_per_epoch) const {
  check_arguments(lr, step, steps_per_epoch);
  require_at_least_zero(end, "end");
  require_at_least_zero(power, "power");
  const double length = period(epochs, steps_per_epoch);
  const auto t = static_cast<double>(step);
  const double fraction = cycle && t > length ? t / (length * std::ceil(t / length)) : std::min(t, length) / length;
  return (lr - end) * std::pow(1 - fraction, power) + end;
}

double ExponentialDecay::rate(double lr, int64_t step, int64_t steps_per_epoch) const {
  check_arguments(lr, step, steps_per_epoch);
  require_at_least_zero(factor, "factor");
  const double periods = static_cast<double>(step) / period(epochs, steps_per_epoch);
  return lr * std::pow(factor, staircase ? std::floor(periods) : periods);
}

double StepDecay::rate(double lr, int64_t step, int64_t steps_per_epoch) const {
  constexpr double kReferenceBatchSize = 128;
  check_arguments(lr, step, steps_per_epoch);
  require_at_least_zero(static_cast<double>(batch_size), "batch_size");
  const double now = static_cast<double>(step) / static_cast<double>(steps_per_epoch);
  double reached = 1;
  double previous = -1;
  for (const auto& [epoch, multiplier] : milestones) {
    require_at_least_zero(epoch, "epoch");
    require_at_least_zero(multiplier, "multiplier");
    require(epoch > previous, "the schedule's epoch {} follows {}; list the milestones in ascending order", epoch,
            previous);
    previous = epoch;
    if (now >= epoch) reached = multiplier;
  }
  return lr * reached * (batch_size == 0 ? 1 : static_cast<double>(batch_size) / kReferenceBatchSize);
}

double CosineDecay::rate(double lr, int64_t step, int64_t steps_per_epoch) const {
  check_arguments(lr, step, steps_per_epoch);
  require_at_least_zero(end, "end");
  const double length = period(epochs, steps_per_epoch);
  const double fraction = std::min(static_cast<double>(step), length) / length;
  return end + (lr - end) * (1 + std::cos(std::numbers::pi * fraction)) / 2;
}

}  // namespace burnish
