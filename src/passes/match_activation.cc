// All of these are c·x·gate, where the gate is a function of a polynomial in x. Comparing coefficients makes the order
// in which an exporter multiplied and added irrelevant.
#include <array>
#include <cmath>
#include <numbers>

#include "graph/ops.h"
#include "passes/patterns.h"

namespace burnish::passes {
namespace {

using Kind = Activation::Kind;
/// Coefficients of 1, x, x² and x³.
using Cubic = std::array<double, 4>;

std::optional<Cubic> as_cubic(Value value, Value x, int depth = 0) {
  constexpr int kDeepest = 6;
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> number = value.uniform()) return Cubic{*number};
  const bool is_arithmetic = value.is(Fn::Add) || value.is(Fn::Mul) || value.is(Fn::Div);
  if (!is_arithmetic || depth == kDeepest) return std::nullopt;
  const std::optional<Cubic> a = as_cubic(value.operand(0), x, depth + 1);
  std::optional<Cubic> b = a ? as_cubic(value.operand(1), x, depth + 1) : std::nullopt;
  if (!b || (value.is(Fn::Div) && !value.operand(1).uniform())) return std::nullopt;
  if (value.is(Fn::Div)) b = Cubic{1 / (*b)[0]};

  Cubic result{};
  for (size_t i = 0; i < result.size(); ++i) {
    if (value.is(Fn::Add)) {
      result[i] = (*a)[i] + (*b)[i];
      continue;
    }
    for (size_t j = 0; j < result.size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (term != 0 && i + j >= result.size()) return std::nullopt;
      if (term != 0) result[i + j] += term;
    }
  }
  return result;
}

bool is_cubic(Value value, Value x, const Cubic& wanted) {
  const std::optional<Cubic> found = as_cubic(value, x);
  return found && std::equal(found->begin(), found->end(), wanted.begin(), is_about);
}

Activation applied_activation(Value value) {
  return value.is(Fn::Activate) ? value.node().attrs<MapAttrs>().activation : Activation();
}

/// The f of 1 + f.
Value one_plus(Value value) {
  if (!value.is(Fn::Add)) return {};
  return value.operand(1).uniform() == 1.0   ? value.operand(0)
         : value.operand(0).uniform() == 1.0 ? value.operand(1)
                                             : Value();
}

/// The activation that factor·x·gate is.
Kind classify(double factor, Value x, Value gate) {
  const Activation outer = applied_activation(gate);
  if (outer.kind == Kind::Sigmoid) return is_about(factor, 1) && gate.operand(0) == x ? Kind::Silu : Kind::None;
  if (outer.kind == Kind::Clamp) {
    const double top = outer.beta;
    const bool fits = outer.alpha == 0 && std::isfinite(top) && is_about(factor * top, 1) &&
                      is_cubic(gate.operand(0), x, {top / 2, top / 6});
    return fits ? Kind::HardSwish : Kind::None;
  }
  const Value curve = one_plus(gate);
  if (!curve || !is_about(factor, 0.5)) return Kind::None;
  if (curve.is(Fn::Erf) && is_cubic(curve.operand(0), x, {0, 1 / std::numbers::sqrt2})) return Kind::Gelu;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const bool is_tanh = applied_activation(curve).kind == Kind::Tanh;
  return is_tanh && is_cubic(curve.operand(0), x, {0, slope, 0, slope * 0.044715}) ? Kind::GeluTanh : Kind::None;
}

}  // namespace

Value match_activation(Value value) {
  const Scaled product = peel_factors(value);
  if (!product.base.is(Fn::Mul)) return {};
  for (const size_t slot : {0, 1}) {
    const Scaled gate = peel_factors(product.base.operand(1 - slot));
    // The half of a Gelu may sit on x, but x may also be a product in its own right.
    double factor = product.factor * gate.factor;
    for (std::optional<Scaled> x = Scaled{product.base.operand(slot)}; x; x = peel_factor(x->base)) {
      factor *= x->factor;
      const Kind kind = x->base.shape() == value.shape() ? classify(factor, x->base, gate.base) : Kind::None;
      if (kind != Kind::None) return activate(x->base, {kind});
    }
  }
  return {};
}

}  // namespace burnish::passes
