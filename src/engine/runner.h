#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "burnish/compute.h"
#include "burnish/model.h"
#include "engine/staged_run.h"

namespace burnish::engine {

/// Runs a model. It lowers it with the sizes left open that the model leaves open, so that a call with new sizes only
/// has to bind them. Safe from many threads.
class Runner {
 public:
  /// `inputs` are those that every call must feed. Throws ModelError for a model that cannot run.
  Runner(std::shared_ptr<const onnx::Model> model, std::vector<TensorInfo> inputs, const ComputeOptions& options);

  std::vector<Tensor> run(const TensorMap& feeds, const std::vector<std::string>& outputs, RunHooks hooks = {});

  /// How many calls have had to lower the model.
  uint64_t lowerings() const { return lowerings_; }

 private:
  /// A call's feeds and outputs, as far as they are not open.
  struct Signature {
    uint64_t key = 0;
    /// The open sizes. Axes of equal size share one.
    std::vector<int64_t> symbols;
  };
  /// The newest first.
  using Traces = std::shared_ptr<const std::vector<std::shared_ptr<const Trace>>>;

  void check(const TensorMap& feeds, const std::vector<std::string>& outputs) const;
  /// A bit for each axis of the feed whose size is left open.
  uint64_t open_axes(const std::string& name, const Tensor& feed) const;
  Signature signature_of(const TensorMap& feeds, const std::vector<std::string>& outputs) const;
  std::vector<Tensor> lower_and_run(Replay& call, const std::vector<std::string>& outputs, uint64_t signature);
  void move_to_front(std::shared_ptr<const Trace> trace, uint64_t signature);

  lower::Lowerer lowerer_;
  std::vector<TensorInfo> inputs_;
  /// By input: a bit for each axis whose size the model fixes.
  std::unordered_map<std::string, uint64_t> fixed_axes_;
  std::shared_ptr<Runtime> runtime_;
  PlanCache plans_;
  BoundedCache<Traces> traces_;
  BindingCache bindings_;
  std::atomic<uint64_t> lowerings_ = 0;
};

}  // namespace burnish::engine
