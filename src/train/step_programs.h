#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/staged_run.h"
#include "train/losses.h"
#include "train/parameters.h"

namespace burnish::training {

/// What is asked of the model for one batch.
struct Request {
  const TensorMap& feeds;
  const Tensor& target;
  /// With batch statistics, dropout and a backward pass; else the output, as the exported model would give it.
  bool is_training = true;
  uint64_t dropout_seed = 0;
  /// The model's inputs whose gradients are wanted too.
  std::vector<std::string> inputs = {};
};

/// A compiled pass over one kind of batch.
///
/// Inputs: the feeds, the weights that learn, the dropout seed, the targets, the factor on the gradients.
/// Outputs: the loss with the batch statistics behind it; then in training the gradients of the weights and of the
/// named inputs, else the model's output.
struct StepPlan {
  struct Statistic {
    std::string name;
    int64_t size;
    float momentum;
  };

  std::shared_ptr<const Program> program;
  Shape scores;
  std::vector<Statistic> statistics;
  /// For each weight, whether the loss depends on it. The others get a gradient of zeros.
  std::vector<bool> reached;
  /// The graph's key holds the addresses of these, so they must live as long as the plan.
  std::vector<Tensor> constants;
};

/// A batch that has passed all checks, with its plan.
struct Job {
  const Request& request;
  std::shared_ptr<const StepPlan> plan;
  Targets targets;
};

struct Outcome {
  double loss = 0;
  /// The live statistics as this batch would leave them.
  TensorMap statistics;
  /// The gradients of the named inputs, or the model's output.
  std::vector<Tensor> tensors;
};

/// Lowers, differentiates and compiles the model for each kind of batch, and keeps the latest few.
class StepPrograms {
 public:
  StepPrograms(Runtime& runtime, const Parameters& parameters, const Objective& objective,
               std::vector<TensorInfo> inputs, bool dropout);

  /// Throws Error for a batch that does not fit the model, or the memory that `resident_bytes` leave.
  Job prepare(const Request& request, size_t resident_bytes);

  /// In training, writes `factor` times each weight's gradient to `gradients`, and calls `on_gradient`, if it is set,
  /// with a weight's index as soon as its last kernel has been started.
  Outcome run(const Job& job, const std::vector<DeviceTensor>& gradients, double factor,
              std::vector<KernelProfile>* profile = nullptr, const std::function<void(size_t)>& on_gradient = {}) const;

 private:
  class Builder;

  /// The plans of one Lowerer.
  struct Plans {
    explicit Plans(std::shared_ptr<const lower::Lowerer> source);

    std::shared_ptr<const lower::Lowerer> lowerer;
    BoundedCache<uint64_t, std::shared_ptr<const StepPlan>> by_signature;
    /// For models whose lowering depends on the data, which are lowered again for every batch.
    BoundedCache<uint64_t, std::shared_ptr<const StepPlan>> by_graph;
  };

  Plans& current_plans(bool is_training);
  std::shared_ptr<const StepPlan> find_or_make(const Request& request, size_t resident_bytes);
  TensorMap moved_statistics(const StepPlan& plan, const float* batch) const;

  Runtime& runtime_;
  const Parameters& parameters_;
  const Objective& objective_;
  std::vector<TensorInfo> inputs_;
  bool dropout_;
  std::optional<Plans> training_;
  std::optional<Plans> inference_;
  engine::ProgramCache stages_;
};

}  // namespace burnish::training
