// The graph that one batch runs through: the model, the loss and the backward pass.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/staged_run.h"
#include "train/losses/objective.h"
#include "train/parameters.h"

namespace burnish::training {

/// What is being trained, and where.
struct TrainingContext {
  /// Counted on a target where one shows them, else on the feeds.
  int64_t count_samples(const TensorMap& feeds, const TensorMap& targets) const;

  Runtime& runtime;
  const Parameters& parameters;
  const Objective& objective;
  /// What a caller must feed.
  std::vector<TensorInfo> inputs;
  /// The inputs and outputs that have their samples on the second axis.
  std::set<std::string> time_major;
  bool dropout;
};

/// What is asked of the model for one batch.
struct BatchRequest {
  enum class Mode {
    /// The loss and the backward pass, with batch statistics and dropout.
    Train,
    /// The loss and the outputs, as the exported model would give them.
    Evaluate,
    /// Those outputs alone.
    Forward,
  };

  bool is_training() const { return mode == Mode::Train; }
  bool has_loss() const { return mode != Mode::Forward; }
  Tensor seed() const { return Tensor(Shape{}, std::vector{static_cast<int64_t>(dropout_seed)}); }

  TensorMap feeds;
  TensorMap targets;
  /// See TrainingContext::count_samples.
  int64_t samples = 0;
  Mode mode = Mode::Train;
  /// In training, the model's inputs whose gradients are wanted too. Otherwise the outputs that are wanted.
  std::vector<std::string> results;
  uint64_t dropout_seed = 0;
};

struct BatchGraph {
  /// Inputs: the feeds, the weights that learn, the dropout seed, the prepared targets, the factor on the gradients,
  /// and the live statistics.
  /// Outputs: the loss, or 0 for none; in training the proposed statistics and the weights' gradients; then the
  /// request's results.
  GraphPtr graph;
  /// For each of the objective's inputs.
  std::vector<Shape> scores;
  /// For each weight, whether the loss depends on it. The others get a gradient of zeros.
  std::vector<bool> reached;
  /// Whether lowering read the batch's values, so that the next batch may need another graph.
  bool depends_on_data = false;
};

/// `stages` keeps the programs that lowering runs.
BatchGraph make_batch_graph(const TrainingContext& context, const BatchRequest& request, const lower::Lowerer& lowerer,
                            engine::PlanCache& stages);

}  // namespace burnish::training
