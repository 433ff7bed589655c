#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "lower/lower.h"
#include "lower/resolved_model.h"

namespace burnish::lower {

/// Loops that cannot be scans are unrolled, up to this many primitives in one graph.
constexpr size_t kMaxPrimitives = 2'000'000;

/// Thrown out of the body of a scan that turns out to need the values, or the shapes, of single iterations.
struct NeedsUnrolling {};

/// One lowering of a model: holds what each slot has become, and calls the operators in order.
class Walker {
 public:
  /// `needed` marks the slots to compute.
  Walker(const ResolvedModel& resolved, const std::vector<bool>& needed, Graph& graph, ConstantEvaluator& evaluator,
         const Options& options);

  /// The main graph, or the body of the scan that is being built.
  Graph& graph() const { return *graph_; }
  bool needs(int slot) const { return slot != kNoSlot && needed_[slot]; }
  void bind(int slot, Item item) { items_[slot] = std::move(item); }
  Item read(int slot);

  /// Lowers the block's calls with its inputs as they are bound, and returns what `results` became.
  Items run(const Block& block, const std::vector<int>& results);
  /// Lowers a subgraph once.
  Items call(const Block& block, const Items& arguments);

  /// Returns the next carries, then the results to stack.
  using Iteration = FunctionRef<Values(const Values& carries, const Values& entries)>;
  /// A scan whose `iteration` may call `block`; nothing if it throws NeedsUnrolling or changes a carry's type.
  std::optional<Values> try_scan(const Block& block, Dim length, const Values& carries, const Values& sequences,
                                 Iteration iteration);

  Tensor host(Value value);
  /// The elements of a tensor that serve as sizes. They stay open where they can.
  Dims host_sizes(Value value);
  /// Tells the evaluator that these will be read again. That holds until the next `hold`, or until this node is
  /// lowered.
  void hold(Items items) { active_.back().held = std::move(items); }

  /// Whether Dropout drops.
  bool drops() const { return options_.drops; }
  /// Uniform in [0, 1), independent of all earlier ones. A node's own seed fixes the numbers, unless Dropout drops.
  Value random(Dims shape, std::optional<uint32_t> own_seed = std::nullopt);

  /// Whether the options ask for the batch's statistics in place of these running ones; nothing if they do not say.
  std::optional<bool> uses_batch_statistics(int running_mean, int running_variance) const;
  void report_statistics(int running_mean, int running_variance, Value mean, Value variance, float momentum);
  std::vector<BatchStatistics> take_statistics() { return std::move(statistics_); }

 private:
  struct ActiveBlock {
    const Block* block;
    const std::vector<int>* results;
    size_t position = 0;
    Items held;
  };
  class BodyScope;

  bool in_scan() const { return graph_ != &main_graph_; }
  Value load(const Slot& slot);
  void lower(const OperatorCall& call);
  std::string describe_inputs(const OperatorCall& call) const;
  Values live_values() const;
  Dims fold_or_evaluate_sizes(Value value);

  const ResolvedModel& resolved_;
  const std::vector<bool>& needed_;
  Graph& main_graph_;
  Graph* graph_;
  ConstantEvaluator& evaluator_;
  const Options& options_;
  Items items_;
  std::vector<ActiveBlock> active_;
  std::vector<BatchStatistics> statistics_;
  /// What `host_sizes` has found in the main graph, by key.
  std::unordered_map<uint64_t, Dims> sizes_;
  uint64_t random_streams_ = 0;
};

/// The subgraph in an attribute of the node.
const Block& subgraph(const NodeInfo& node, std::string_view attribute);

}  // namespace burnish::lower
