#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/plan.h"

namespace burnish::engine {

/// Results of stages, by the key of their value.
using KnownTensors = std::unordered_map<uint64_t, Tensor>;

/// What one call did, in a form that later calls can follow without lowering the model. They may have other sizes and
/// other data, as long as every guard and every question comes out the same. It never changes once it is recorded.
///
/// It refers to tensors by slots. The first ones are the call's feeds, in their order.
struct Trace {
  /// Contents that lowering asked for.
  struct Question {
    size_t slot = 0;
    Tensor answer;
    /// Whether they served as sizes. Then those that `may_be_symbol` have become the next symbols, and may differ.
    bool gives_sizes = false;
  };

  struct Step {
    /// The guards that lowering met since the step before.
    Conditions conditions;
    /// Null if the step only asks its question.
    PlanPtr plan;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
    std::optional<Question> question;
    /// The slots that nothing reads afterwards.
    std::vector<size_t> dropped;
  };

  struct Slot {
    /// Of a stage's result.
    uint64_t key = 0;
    /// The same in every call.
    Tensor constant;
    bool is_seed = false;
  };

  /// Tells its programs from those of other traces.
  uint64_t id = 0;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<size_t> results;

  /// Fills in each step's `dropped`.
  void find_last_uses();
};

/// Programs by their trace, their step and the values of the symbols.
using BindingCache = BoundedCache<std::shared_ptr<const Program>>;

/// One call on its way through the traces that may fit it.
struct Replay {
  const TensorMap& feeds;
  /// The open sizes of the feeds.
  const std::vector<int64_t>& symbols;
  const RunHooks& hooks;
  BindingCache& bindings;
  /// What a trace has computed before it turned out not to fit, so that it is not computed again.
  KnownTensors known{};
  Tensor drawn_seed{};

  /// The results, or nothing if the call leaves the trace.
  std::optional<std::vector<Tensor>> follow(const Trace& trace);
  /// Random, and the same throughout the call.
  const Tensor& seed();
};

}  // namespace burnish::engine
