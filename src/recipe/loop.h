#pragma once

#include <functional>
#include <optional>

#include "burnish/trainer.h"
#include "recipe/loop_state.h"
#include "recipe/scoring.h"

namespace burnish::recipe {

struct LoopSettings {
  int epochs = 1;
  int batch_size = 1;
  int patience = 0;
  bool keep_best = false;
  /// Whether the weights that it starts from compete with the epochs.
  bool scores_start = false;
  /// See tasks::Start.
  TensorMap weights_to_train;
  bool shuffle = true;
  /// Each epoch draws its own seed from this one's.
  data::Augmentation augmentation;
  /// Whether it does so by the trainer's updates, and not by its number, so that one run equals several short ones.
  bool seeds_by_updates = false;
  /// If set, called after each epoch and on an interrupt.
  std::function<void(const LoopState&)> save;
};

/// Runs epochs of training and validation, from wherever its state stands.
class Loop {
 public:
  Loop(Trainer& trainer, const data::TrainingData& data, const OpenTask& task, LoopSettings settings, LoopState state,
       RunContext& context);

  void run();

  const LoopState& state() const { return state_; }
  /// Of the weights that the trainer was left with. There must be validation data.
  tasks::Scores final_scores();

 private:
  bool is_finished() const;
  void start();
  void score_start();
  void train_epoch();
  void average_weights(const data::Loader& loader);
  void count_step(double loss, int64_t samples, const data::Loader& loader);
  EpochResult finish_epoch();
  void check_last_update(const tasks::Scores& scores) const;
  tasks::Scores validate();
  void report(const char* phase, int64_t done, int64_t total);
  [[noreturn]] void fail_as_diverged(double loss) const;
  int epoch() const { return static_cast<int>(state_.history.size()) + 1; }

  Trainer& trainer_;
  const data::DataSource& train_;
  const std::optional<data::DataSource>& validation_;
  const OpenTask& task_;
  data::TargetEncoder encode_targets_;
  LoopSettings settings_;
  LoopState state_;
  RunContext& context_;
  std::optional<tasks::Scores> kept_scores_;

  /// For the speed and the time left, measured in this process.
  struct Pace {
    double seconds = 0;
    int64_t samples = 0;
  };
  Pace training_pace_;
  Pace validation_pace_;
};

}  // namespace burnish::recipe
