#include "engine/plan.h"

#include <algorithm>

#include "base/hash.h"
#include "engine/compile.h"
#include "graph/keys.h"
#include "passes/passes.h"

namespace burnish::engine {

Plan::Plan(const Graph& lowered, Runtime& runtime, Symbols* symbols)
    : runtime_(runtime),
      large_constants_(large_constants(lowered)),
      graph_(fuse_for(*passes::simplify(lowered), runtime.device())),
      schedule_(make_schedule(*graph_, runtime.device(), {})),
      for_examples_(std::make_shared<Program>(schedule_, Sizes(), runtime, nullptr)) {
  if (lowered.has_open_sizes()) {
    conditions_ = symbols->take_conditions();
    examples_ = symbols->examples();
    passes::dump("guards of the plan", [this] { return conditions_.describe(); });
  } else {
    schedule_ = {};
    graph_ = nullptr;
  }
}

std::shared_ptr<const Program> Plan::bind(std::span<const int64_t> symbols) const {
  if (is_fixed() || std::ranges::equal(symbols, examples_)) return for_examples_;
  const std::optional<Sizes> sizes = conditions_.check(symbols);
  if (!sizes || !can_write_all(schedule_, *sizes, runtime_.device())) return nullptr;
  return std::make_shared<Program>(schedule_, *sizes, runtime_, for_examples_.get());
}

BoundPlan find_or_plan(const Graph& lowered, Runtime& runtime, PlanCache& plans, Symbols* symbols) {
  const std::span<const int64_t> examples = symbols != nullptr ? symbols->examples() : std::span<const int64_t>();
  // The plans of one graph, which differ in their guards, are a chain of keys.
  for (uint64_t key = lowered.key();; key = mix_bits(key + 1)) {
    std::optional<PlanPtr> plan = plans.find(key);
    if (!plan) plans.insert(key, plan.emplace(std::make_shared<Plan>(lowered, runtime, symbols)));
    if (std::shared_ptr<const Program> program = (*plan)->bind(examples)) return {std::move(*plan), std::move(program)};
  }
}

std::shared_ptr<const Program> find_or_compile(const Graph& lowered, Runtime& runtime, PlanCache& plans) {
  return find_or_plan(lowered, runtime, plans, nullptr).program;
}

}  // namespace burnish::engine
