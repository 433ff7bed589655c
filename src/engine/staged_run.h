#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/trace.h"
#include "lower/lower.h"

namespace burnish::engine {

/// Runs parts of a graph while it is still being lowered, keeps the results for the later parts, and records all that
/// as a Trace.
class StagedRun final : public lower::ConstantEvaluator {
 public:
  /// `feed` gives the tensor of one of the graph's inputs. It is asked only for those that a wanted value needs.
  StagedRun(Runtime& runtime, PlanCache& plans, std::function<Tensor(Value input)> feed);

  /// Lets sizes that come from the data become symbols, and starts the trace. `feeds` are the graph's inputs so far;
  /// one that is added later is the seed. What is `known` is not computed again.
  void record(Symbols& symbols, const Values& feeds, KnownTensors known, const RunHooks& hooks);
  /// After `finish`. Nothing if no other call is likely to fit it.
  std::optional<Trace> take_trace();

  Tensor evaluate(Value wanted, FunctionRef<Values()> live) override;
  Dims evaluate_sizes(Value wanted, FunctionRef<Values()> live) override;
  /// Computes what is still missing of `wanted`.
  std::vector<Tensor> finish(const Values& wanted);

 private:
  Tensor compute(Value wanted, FunctionRef<Values()> live);
  void run_stage(const Values& wanted);
  void forget_all_but(const Values& live);
  bool is_ready(Value value) const { return value.is(Op::Input) || ready_.contains(value.key()); }
  Tensor tensor_of(Value value) const;

  size_t slot_of(Value value);
  /// With the guards that have been met since the last one.
  Trace::Step& add_step();
  void add_question(Value asked, const Tensor& answer, bool gives_sizes);

  Runtime& runtime_;
  PlanCache& plans_;
  std::function<Tensor(Value)> feed_;
  RunHooks hooks_;
  /// The results of this run's stages, and those that were computed before it.
  KnownTensors ready_;
  KnownTensors inherited_;
  /// The keys in `ready_` whose tensors are large enough to be worth freeing.
  std::vector<uint64_t> large_;
  /// The values that `has_read_data_` has taken into account.
  std::unordered_set<uint64_t> examined_;
  /// Whether a wanted value has depended on more than settings, which are inputs as small as a flag or a shape. Inputs
  /// that pass through a network's layers are data, however small they are: a sentence's tokens, say.
  bool has_read_data_ = false;
  /// The stages that were run for anything but sizes, such as conditions.
  int decisions_ = 0;

  Symbols* symbols_ = nullptr;
  std::optional<Trace> trace_;
  std::unordered_map<uint64_t, size_t> slots_;
};

}  // namespace burnish::engine
