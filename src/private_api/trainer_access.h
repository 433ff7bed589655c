#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "burnish/trainer.h"
#include "private_api/profile.h"
#include "private_api/replicas.h"

namespace burnish {

/// What the model makes of one batch.
struct BatchResult {
  /// The output that the loss reads, as the model gives it: a final Softmax is applied.
  Tensor output;
  double loss = 0;
  /// What the loss is a mean over, and so its weight beside other batches' losses.
  double weight = 0;
};

/// What burnish's own loops need of a Trainer beyond its public members.
class TrainerAccess {
 public:
  explicit TrainerAccess(const Trainer& trainer) : impl_(*trainer.impl_) {}

  /// As they are now, the optimizer's replacements included.
  TrainerOptions options() const;
  Replicas replicas() const;
  /// Sets `steps_per_epoch` from the micro-batches of an epoch, unless the options gave it.
  void expect_batches_per_epoch(std::int64_t batches);
  /// The micro-batches that wait for the next update.
  int pending_steps() const;
  /// Says how many samples, over all replicas, the next group of micro-batches will have. Only Sgd::State::Combined
  /// needs that for an exact mean; it otherwise counts each micro-batch as 1/accumulate.
  void announce_group(std::int64_t samples);

  /// A `step` in which each kernel is timed.
  std::vector<KernelProfile> profile(const TensorMap& feeds, const Tensor& target);
  /// Runs the current weights as the exported model would: stored statistics, no dropout.
  BatchResult evaluate(const TensorMap& feeds, const Tensor& target) const;

  /// The weights of the classifier's head; none if the model has no such head.
  std::vector<std::string> head_weights() const;
  /// Remembers the weights and statistics, such as the best epoch's. Checkpoints hold the snapshot too.
  void take_snapshot();
  /// Returns to the snapshot, if there is one.
  void restore_snapshot();

  /// Adds to, or replaces entries of, the metadata of exported models and checkpoints.
  void set_metadata(const std::map<std::string, std::string>& entries);
  /// Whatever the loop needs to go on after `resume`, such as its place in the data. Checkpoints hold it.
  std::string loop_state() const;
  void set_loop_state(std::string state);

 private:
  Trainer::Impl& impl_;
};

}  // namespace burnish
