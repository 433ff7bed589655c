#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "train/batch_graph.h"
#include "train/transfers.h"

namespace burnish::training {

/// A BatchGraph, compiled.
struct CompiledGraph {
  std::shared_ptr<const Program> program;
  std::vector<Shape> scores;
  std::vector<bool> reached;
  /// The graph's key holds the addresses of these, so they must live as long as the program.
  std::vector<Tensor> constants;
};

/// A batch that has passed all checks, with its program.
struct PreparedBatch {
  const BatchRequest& request;
  std::shared_ptr<const CompiledGraph> compiled;
  Objective::Targets targets;
};

/// Its tensors are filled by the next wait.
struct PendingResult {
  Tensor loss;
  /// The request's results.
  std::vector<Tensor> tensors;
};

/// Lowers, differentiates and compiles the model for each kind of batch, and keeps the latest few.
class BatchPrograms {
 public:
  explicit BatchPrograms(TrainingContext context);

  const TrainingContext& context() const { return context_; }

  /// Throws Error for a batch that does not fit the model, or the memory that `resident_bytes` leave.
  PreparedBatch prepare(const BatchRequest& request, size_t resident_bytes);

  /// Does not wait. In training, proposes statistics, writes `factor` times each weight's gradient to `gradients`, and
  /// calls `on_gradient`, if it is set, with a weight's index as soon as its last kernel has been started.
  PendingResult start(const PreparedBatch& prepared, const std::vector<DeviceTensor>& gradients, double factor,
                      Transfers& transfers, std::vector<KernelProfile>* profile = nullptr,
                      const std::function<void(size_t)>& on_gradient = {}) const;

 private:
  /// The programs of one Lowerer.
  struct Cache {
    explicit Cache(std::shared_ptr<const lower::Lowerer> source);

    std::shared_ptr<const lower::Lowerer> lowerer;
    BoundedCache<std::shared_ptr<const CompiledGraph>> by_signature;
    /// For models whose lowering depends on the data, which are lowered again for every batch.
    BoundedCache<std::shared_ptr<const CompiledGraph>> by_graph;
  };

  Cache& current_cache(bool is_training);
  std::shared_ptr<const CompiledGraph> find_or_make(const BatchRequest& request, size_t resident_bytes);

  TrainingContext context_;
  DeviceTensor loss_;
  std::optional<Cache> training_;
  std::optional<Cache> inference_;
  engine::PlanCache stages_;
};

}  // namespace burnish::training
