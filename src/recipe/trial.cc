#include "recipe/trial.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "private_api/trainer_access.h"
#include "recipe/linear_probe.h"

namespace burnish::recipe {

Trial::Trial(Trainer& trainer, const Samples& train, const Task& task, int batch_size,
             const data::Augmentation& augmentation, Job& job)
    : trainer_(trainer), replicas_(job.replicas) {
  constexpr int kMostSamples = 16;
  const Samples sample = balanced_sample(train, std::min(batch_size, kMostSamples), SIZE_MAX, augmentation.seed);
  batch_ = {sample.dataset->feeds(sample.indices, augmentation, job.pool), task.for_loss(sample.targets())};
}

double Trial::loss() const {
  double mean = TrainerAccess(trainer_).evaluate(batch_.feeds, batch_.target).loss / replicas_.size();
  replicas_.sum({&mean, 1});  // machines may round differently
  return mean;
}

double Trial::curvature() {
  constexpr double kLength = 0.03;
  const TensorMap start = trainer_.weights();
  TensorMap gradients = trainer_.gradients(batch_.feeds, batch_.target);
  double squared_norm = 0;
  for (auto& [name, gradient] : gradients) {
    gradient = gradient.as(DType::Float32);
    squared_norm += sum_of_squares(gradient.values<float>());
  }
  const double scale = squared_norm > 0 ? kLength / std::sqrt(squared_norm) : 0;
  const auto loss_after = [&](double factor) {
    TensorMap moved;
    for (const auto& [name, gradient] : std::as_const(gradients)) {
      moved[name] = start.at(name).as(DType::Float32).clone();
      add_scaled(gradient.values<float>(), factor, moved[name].values<float>());
    }
    trainer_.set_weights(moved);
    return loss();
  };
  const double uphill = loss_after(scale);
  const double downhill = loss_after(-scale);
  trainer_.set_weights(start);
  return (uphill + downhill - 2 * loss()) / (kLength * kLength);
}

}  // namespace burnish::recipe
