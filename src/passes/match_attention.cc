#include <cmath>
#include <limits>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "passes/patterns.h"

namespace burnish::passes {
namespace {

/// scores = scale·product + mask
struct Scores {
  Value product;
  double scale = 1;
  Value mask;
};

/// The product of the numbers that the scores are multiplied by.
struct Factors {
  double known = 1;
  /// Of those that are learned or computed; a scalar, or absent.
  Value variable;
};

/// Looks through views too, since the factor on q or k has often been moved before a transpose.
Value without_factors(Value x, Factors& factors) {
  const auto [base, known] = peel_factors(x);
  factors.known *= known;
  if (base.is(Op::Transpose) || base.is(Op::Reshape)) {
    return rebuild(x.graph(), base.node(), {without_factors(base.operand(0), factors)})[0];
  }
  for (const size_t slot : {1, 0}) {
    if (!base.is(Fn::Mul) || base.operand(slot).size() != 1 || base.operand(1 - slot).shape() != base.shape()) continue;
    const Value number = reshape(base.operand(slot), {});
    factors.variable = factors.variable ? factors.variable * number : number;
    return without_factors(base.operand(1 - slot), factors);
  }
  return base;
}

/// Whether this number is so low that adding any score to it changes nothing.
bool swallows_scores(Value fill) { return fill.uniform().value_or(0) <= -1e30; }

std::optional<Scores> parse_scores(Value value, int depth = 0) {
  constexpr int kMaxMasks = 3;
  if (const Scaled scaled = peel_factors(value); scaled.base.is(Op::MatMul)) return Scores{scaled.base, scaled.factor};
  if (depth == kMaxMasks || (!value.is(Fn::Add) && !value.is(Fn::Select))) return std::nullopt;

  const size_t first = value.is(Fn::Select) ? 1 : 0;
  for (const size_t side : {0, 1}) {
    const Value inner = value.operand(first + side);
    Value mask = value.operand(first + 1 - side);
    if (inner.shape() != value.shape() || (value.is(Fn::Select) && !swallows_scores(mask))) continue;
    std::optional<Scores> scores = parse_scores(inner, depth + 1);
    if (!scores) continue;
    const Value earlier = scores->mask ? scores->mask : scalar_like(mask, 0);
    scores->mask = value.is(Fn::Add) ? earlier + mask
                   : side == 0       ? select(value.operand(0), earlier, mask)
                                     : select(value.operand(0), mask, earlier);
    return scores;
  }
  return std::nullopt;
}

/// The p of select(p is NaN, 0, p), by which exporters give zeros for a row that is wholly masked.
Value without_nan_guard(Value value) {
  if (!value.is(Fn::Select) || value.operand(1).uniform() != 0.0 || !value.operand(0).is(Fn::Not)) return value;
  const Value p = value.operand(2);
  const Value is_number = value.operand(0).operand(0);
  return is_number.is(Fn::Equal) && is_number.operand(0) == p && is_number.operand(1) == p ? p : value;
}

/// [..., rows, columns] as [B, H, rows, columns]; `leading` is what the axes before the rows broadcast to.
Value with_four_axes(Value x, const Dims& leading, bool may_stay_small) {
  Dims shape = x.shape();
  shape.insert(shape.begin(), std::max<size_t>(leading.size(), 2) + 2 - shape.size(), 1);
  if (shape.size() == 4 && may_stay_small) return reshape(x, shape);
  Dims whole = shape;
  std::copy(leading.begin(), leading.end(), whole.end() - 2 - static_cast<int64_t>(leading.size()));
  const size_t heads = whole.size() - 3;
  return reshape(broadcast_to(x, whole),
                 {element_count(whole, 0, heads), whole[heads], whole[heads + 1], whole[heads + 2]});
}

}  // namespace

Value match_attention(Value value) {
  if (!value.is(Op::MatMul)) return {};
  const Value weights = without_nan_guard(value.operand(0));
  if (!weights.is(Op::Softmax) || weights.node().attrs<SoftmaxAttrs>().log) return {};
  std::optional<Scores> scores = parse_scores(weights.operand(0));
  // A MatMul whose B is a single matrix is a linear layer, and is faster as a GEMM with packed weights.
  if (!scores || scores->product.operand(1).rank() == 2 || value.operand(1).rank() == 2) return {};

  const Dims leading(value.shape().begin(), value.shape().end() - 2);
  const Axes swap_heads = {0, 2, 1, 3};
  const auto by_position = [&](Value x) { return transpose(with_four_axes(x, leading, false), swap_heads); };
  Factors factors{scores->scale};
  const Value q = by_position(without_factors(scores->product.operand(0), factors));
  const Value k = by_position(transposed(without_factors(scores->product.operand(1), factors)));
  const Values operands = {factors.variable ? q * factors.variable : q, k, by_position(value.operand(1)),
                           scores->mask ? with_four_axes(scores->mask, leading, true) : Value()};
  const Values results = value.graph().add(Op::Attention, AttentionAttrs{static_cast<float>(factors.known)}, operands);

  Value y = results[0];
  if (weights != value.operand(0)) {
    const Value log_sums = unsqueeze(transposed(results[1]), -1);
    y = select(less(abs(log_sums), std::numeric_limits<double>::infinity()), y, 0);
  }
  return reshape(transpose(y, swap_heads), value.shape());
}

}  // namespace burnish::passes
