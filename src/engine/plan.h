#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/bounded_cache.h"
#include "runtime/schedule.h"

namespace burnish::engine {

/// A graph that has been through the passes and the schedule, with its sizes still open. Safe from many threads.
class Plan {
 public:
  /// `symbols` stand behind the graph's open sizes, if it has any. The plan takes the guards that it meets from them.
  Plan(const Graph& lowered, Runtime& runtime, Symbols* symbols);

  /// The program for these values of the symbols; null if the plan does not hold for them.
  std::shared_ptr<const Program> bind(std::span<const int64_t> symbols) const;
  /// Whether it has one program, whatever the symbols are.
  bool is_fixed() const { return graph_ == nullptr; }

 private:
  Runtime& runtime_;
  /// A key that holds the address of a tensor is only good while that tensor lives, even if the passes drop it.
  std::vector<Tensor> large_constants_;
  Conditions conditions_;
  /// These two are dropped if no size is open.
  GraphPtr graph_;
  GraphSchedule schedule_;
  std::vector<int64_t> examples_;
  /// It keeps the packed weights alive, and lends the others the kernels that do not depend on the sizes.
  std::shared_ptr<const Program> for_examples_;
};

using PlanPtr = std::shared_ptr<const Plan>;
/// Plans by the key of their graph.
using PlanCache = BoundedCache<PlanPtr>;

struct BoundPlan {
  PlanPtr plan;
  std::shared_ptr<const Program> program;
};

/// Plans a lowered graph, unless the cache has a plan that holds for the symbols' examples.
BoundPlan find_or_plan(const Graph& lowered, Runtime& runtime, PlanCache& plans, Symbols* symbols);
/// The same for a graph without open sizes.
std::shared_ptr<const Program> find_or_compile(const Graph& lowered, Runtime& runtime, PlanCache& plans);

}  // namespace burnish::engine
