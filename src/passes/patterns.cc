#include "passes/patterns.h"

#include <cmath>
#include <unordered_set>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {

std::optional<Scaled> peel_factor(Value value) {
  if (!value.is(Fn::Mul) && !value.is(Fn::Div)) return std::nullopt;
  for (const size_t slot : {1, 0}) {
    const std::optional<double> number = value.operand(slot).uniform();
    const Value base = value.operand(1 - slot);
    if (!number || !std::isnormal(*number) || base.shape() != value.shape()) continue;
    if (value.is(Fn::Mul)) return Scaled{base, *number};
    if (slot == 1) return Scaled{base, 1 / *number};
  }
  return std::nullopt;
}

Scaled peel_factors(Value value) {
  Scaled result{value};
  while (const std::optional<Scaled> inner = peel_factor(result.base)) {
    result = {inner->base, result.factor * inner->factor};
  }
  return result;
}

bool is_about(double value, double wanted) { return std::abs(value - wanted) <= 2e-6 * std::abs(wanted); }

Value as_channel_vector(Value value, Value like) {
  const bool fits = value.rank() >= 1 && value.rank() <= like.rank() && is_surely_equal(value.size(), like.dim(-1)) &&
                    value.dim(-1) == value.size();
  return fits ? reshape(value, {value.size()}) : Value();
}

bool is_parameter(Value vector) {
  constexpr size_t kLongestHistory = 24;
  Values history = {vector};
  for (size_t next = 0; next < history.size() && history.size() <= kLongestHistory; ++next) {
    const Value value = history[next];
    // An input that holds samples has a batch axis of 1 here, if `vectorize` is to follow.
    if (value.is_constant() || (value.is(Op::Input) && value.rank() > 0 && value.dim(0) > 1)) continue;
    if (!value.is(Op::Map) && !value.is(Op::Reshape)) return false;
    history.insert(history.end(), value.node().inputs.begin(), value.node().inputs.end());
  }
  return history.size() <= kLongestHistory;
}

GraphPtr recognize_patterns(const Graph& graph) {
  const Readers readers(graph);
  std::unordered_set<int> shared;
  const auto is_shared = [&shared](Value value) { return shared.contains(value.id()); };
  const auto improve = [&](Value value) {
    for (const auto match : {match_activation, match_norm, match_attention, match_padded_conv}) {
      if (const Value better = match(value)) return better;
    }
    const Value folded = match_weight_scale(value, is_shared);
    return folded ? folded : value;
  };
  return rewrite(graph, [&](Graph& target, const Node& node, const Values& operands) {
    Values results = rebuild(target, node, operands);
    const Value first = results[0];
    if (first.dtype() == DType::Float32 && !first.is_constant() && first.size() > 0 && results.size() == 1) {
      results[0] = improve(first);
    }
    if (readers.sole(node.outputs[0]) == nullptr) shared.insert(results[0].id());
    return results;
  });
}

}  // namespace burnish::passes
