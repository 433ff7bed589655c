#pragma once

#include "burnish/trainer.h"
#include "recipe/samples.h"
#include "recipe/task.h"

namespace burnish::recipe {

/// A few samples of all classes, on which to try weights before training starts. All ranks get the same answers.
class Trial {
 public:
  /// `train` must have one class for each sample.
  Trial(Trainer& trainer, const Samples& train, const Task& task, int batch_size,
        const data::Augmentation& augmentation, Job& job);

  double loss() const;
  /// The loss's second derivative along its gradient, over a few steps' length. The weights end as they were.
  double curvature();

 private:
  Trainer& trainer_;
  Replicas replicas_;
  Batch batch_;
};

}  // namespace burnish::recipe
