#include "graph/ops.h"
#include "passes/patterns.h"

namespace burnish::passes {
namespace {

/// The x that `value` reduces along the last axis alone.
Value reduced_rows(Value value, Combine combine) {
  if (!value.is(Op::Reduce)) return {};
  const auto& attrs = value.node().attrs<CombineAttrs>();
  return attrs.combine == combine && attrs.axes == Axes{value.rank() - 1} ? value.operand(0) : Value();
}

Value averaged_rows(Value value) {
  const Scaled total = peel_factors(value);
  const Value x = reduced_rows(total.base, Combine::Sum);
  return x && !x.dim(-1).is_open() && is_about(total.factor * static_cast<double>(x.dim(-1)), 1) ? x : Value();
}

/// x / divisor, where the divisor may be sqrt(mean(x²) + ε).
Value match_normalization(Value x, Value divisor) {
  if (!divisor.is(Fn::Sqrt) || !divisor.operand(0).is(Fn::Add)) return {};
  for (const size_t slot : {0, 1}) {
    const std::optional<double> epsilon = divisor.operand(0).operand(1 - slot).uniform();
    const Value squares = averaged_rows(divisor.operand(0).operand(slot));
    if (!epsilon || !squares.is(Fn::Mul) || squares.operand(0) != x || squares.operand(1) != x) continue;
    const bool centered = x.is(Fn::Sub) && averaged_rows(x.operand(1)) == x.operand(0);
    return layer_norm(centered ? x.operand(0) : x, {}, {}, static_cast<float>(*epsilon), centered);
  }
  return {};
}

/// Matches only if the maximum was subtracted first. Otherwise the model overflows where Softmax would not, and its
/// results would change.
Value match_softmax(Value exponentials, Value total) {
  if (!exponentials.is(Fn::Exp) || reduced_rows(total, Combine::Sum) != exponentials) return {};
  const Value shifted = exponentials.operand(0);
  const bool fits = shifted.is(Fn::Sub) && reduced_rows(shifted.operand(1), Combine::Max) == shifted.operand(0);
  return fits ? softmax(shifted.operand(0), -1) : Value();
}

Value match_quotient(Value x, Value divisor) {
  const Value normalized = match_normalization(x, divisor);
  return normalized ? normalized : match_softmax(x, divisor);
}

/// A scale comes before a bias, and each only once. At batch 1 a value computed from the data may look like one, so
/// only stored vectors count.
Value match_affine(Value norm, Value other, bool is_scale) {
  if (!norm.is(Op::LayerNorm) || norm.operand(2) || (is_scale && norm.operand(1))) return {};
  const Value vector = as_channel_vector(other, norm);
  if (!vector || !is_parameter(vector)) return {};
  const Values operands = {norm.operand(0), is_scale ? vector : norm.operand(1), is_scale ? Value() : vector};
  return norm.graph().add(Op::LayerNorm, norm.node().attributes, operands)[0];
}

Value match_any(Value value) {
  if (value.is(Fn::Div)) return match_quotient(value.operand(0), value.operand(1));
  if (!value.is(Fn::Mul) && !value.is(Fn::Add)) return {};
  for (const size_t slot : {0, 1}) {
    const Value x = value.operand(slot);
    const Value other = value.operand(1 - slot);
    const bool divides = value.is(Fn::Mul) && other.is(Fn::Div) && other.operand(0).uniform() == 1.0;
    if (const Value found = divides ? match_quotient(x, other.operand(1)) : match_affine(x, other, value.is(Fn::Mul))) {
      return found;
    }
  }
  return {};
}

}  // namespace

Value match_norm(Value value) {
  const Value found = match_any(value);
  return found ? broadcast_to(found, value.shape()) : found;
}

}  // namespace burnish::passes
