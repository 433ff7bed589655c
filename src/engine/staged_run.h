#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "base/bounded_cache.h"
#include "lower/lower.h"
#include "runtime/program.h"

namespace burnish::engine {

/// Programs by the key of their graph.
using ProgramCache = BoundedCache<uint64_t, std::shared_ptr<const Program>>;

/// Runs parts of a graph while it is still being lowered, and keeps the results for the later parts.
class StagedRun final : public lower::Oracle {
 public:
  /// `feed` gives the tensor of one of the graph's inputs. It is asked only for those that a wanted value needs.
  StagedRun(Runtime& runtime, ProgramCache& programs, std::function<Tensor(Value input)> feed);

  Tensor evaluate(Value wanted, FunctionRef<Values()> live) override;
  /// Computes what is still missing of `wanted`.
  std::vector<Tensor> finish(const Values& wanted, const RunHooks& hooks = {});

  /// The inputs whose contents lowering has depended on. The graph holds for any call that agrees on these.
  const Values& consulted_inputs() const { return consulted_; }

 private:
  void run_stage(const Values& wanted, const Values& live, const RunHooks& hooks);
  Tensor evaluate_constant(Value wanted);

  Runtime& runtime_;
  ProgramCache& programs_;
  std::function<Tensor(Value)> feed_;
  std::unordered_map<uint64_t, Tensor> known_;
  Values consulted_;
};

}  // namespace burnish::engine
