#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "train/step_graph.h"
#include "train/transfers.h"

namespace burnish::training {

/// A StepGraph, compiled.
struct StepPlan {
  std::shared_ptr<const Program> program;
  Shape scores;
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

/// Its tensors are filled by the next wait.
struct Outcome {
  Tensor loss;
  /// The gradients of the named inputs, or the model's output.
  std::vector<Tensor> tensors;
};

/// Lowers, differentiates and compiles the model for each kind of batch, and keeps the latest few.
class StepPrograms {
 public:
  explicit StepPrograms(Trainee trainee);

  /// Throws Error for a batch that does not fit the model, or the memory that `resident_bytes` leave.
  Job prepare(const Request& request, size_t resident_bytes);

  /// Does not wait. In training, proposes statistics, writes `factor` times each weight's gradient to `gradients`, and
  /// calls `on_gradient`, if it is set, with a weight's index as soon as its last kernel has been started.
  Outcome start(const Job& job, const std::vector<DeviceTensor>& gradients, double factor, Transfers& transfers,
                std::vector<KernelProfile>* profile = nullptr,
                const std::function<void(size_t)>& on_gradient = {}) const;

 private:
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

  Trainee trainee_;
  DeviceTensor loss_;
  std::optional<Plans> training_;
  std::optional<Plans> inference_;
  engine::ProgramCache stages_;
};

}  // namespace burnish::training
