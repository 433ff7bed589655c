#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/ops.h"
#include "graph/type_rules.h"

namespace burnish {
namespace {

Value binary(Fn fn, const Operand& a, const Operand& b) {
  require(a.value() || b.value(), "{} lacks an operand", name_of(fn));
  return map(fn, {a.beside(b.value()), b.beside(a.value())});
}

/// Applies identities such as x·1 = x. Returns an existing or a cheaper value, or an absent one if no identity applies.
Value algebraic_identity(Fn fn, const Values& in) {
  if (fn == Fn::Select && in[0].uniform()) return *in[0].uniform() != 0 ? in[1] : in[2];
  if (fn == Fn::Not && in[0].is(Fn::Not)) return in[0].operand(0);
  if (arity(fn) != 2) return {};
  const std::optional<double> left = in[0].uniform();
  const std::optional<double> right = in[1].uniform();
  if (((fn == Fn::Add || fn == Fn::Sub) && right == 0.0) || ((fn == Fn::Mul || fn == Fn::Div) && right == 1.0)) {
    return in[0];
  }
  if ((fn == Fn::Add && left == 0.0) || (fn == Fn::Mul && left == 1.0)) return in[1];
  if (fn != Fn::Pow) return {};
  if (right == 1.0) return in[0];
  if (right == 2.0) return in[0] * in[0];
  if (right == 3.0) return in[0] * in[0] * in[0];
  if (right == 0.5) return sqrt(in[0]);
  if (right == -0.5) return 1 / sqrt(in[0]);
  return {};
}

Value add_map(const MapAttrs& attrs, Values operands) {
  const Dims shape = infer_types(Op::Map, attrs, operands)[0].shape;
  if (const Value result = algebraic_identity(attrs.fn, operands)) return broadcast_to(result, shape);
  // Map broadcasts by itself, so it computes each distinct element once.
  for (Value& operand : operands) {
    if (operand.is(Op::Broadcast)) operand = operand.operand(0);
  }
  Graph& graph = operands[0].graph();
  return broadcast_to(graph.add(Op::Map, attrs, std::move(operands))[0], shape);
}

}  // namespace

Value map(Fn fn, const Values& operands) {
  require(!operands.empty() && operands.back(), "{} lacks an operand", name_of(fn));
  const bool compares = fn == Fn::Equal || fn == Fn::Less || fn == Fn::LessEqual;
  // Float16 is only stored, but choosing between two stored values is exact in float32.
  if (fn == Fn::Select && operands.back().dtype() == DType::Float16 && operands.size() == 3) {
    return cast(select(operands[0], cast(operands[1], DType::Float32), cast(operands[2], DType::Float32)),
                DType::Float16);
  }
  if (fn == Fn::Dequantize) return add_map({fn, DType::Float32}, operands);
  return add_map({fn, compares ? DType::Bool : operands.back().dtype()}, operands);
}

Value cast(Value x, DType dtype) { return x.dtype() == dtype ? x : add_map({Fn::Cast, dtype}, {x}); }

Value bit_cast(Value x, DType dtype) { return x.dtype() == dtype ? x : add_map({Fn::BitCast, dtype}, {x}); }

Value activate(Value x, Activation activation) {
  return activation ? add_map({Fn::Activate, x.dtype(), activation}, {x}) : x;
}

Value activate_grad(Value dy, Value saved_activation, Activation activation) {
  return activation ? add_map({Fn::ActivateGrad, dy.dtype(), activation}, {dy, saved_activation}) : dy;
}

Value operator-(Value x) { return map(Fn::Neg, {x}); }
Value operator+(Operand a, Operand b) { return binary(Fn::Add, a, b); }
Value operator-(Operand a, Operand b) { return binary(Fn::Sub, a, b); }
Value operator*(Operand a, Operand b) { return binary(Fn::Mul, a, b); }
Value operator/(Operand a, Operand b) { return binary(Fn::Div, a, b); }
Value minimum(Operand a, Operand b) { return binary(Fn::Min, a, b); }
Value maximum(Operand a, Operand b) { return binary(Fn::Max, a, b); }
Value power(Operand a, Operand b) { return binary(Fn::Pow, a, b); }
Value equal(Operand a, Operand b) { return binary(Fn::Equal, a, b); }
Value less(Operand a, Operand b) { return binary(Fn::Less, a, b); }
Value less_equal(Operand a, Operand b) { return binary(Fn::LessEqual, a, b); }

Value select(Value condition, Operand a, Operand b) {
  require(a.value() || b.value(), "Select lacks an operand");
  return map(Fn::Select, {condition, a.beside(b.value()), b.beside(a.value())});
}

Value clamp(Value x, double low, double high) {
  const auto narrow_low = static_cast<float>(low);
  const auto narrow_high = static_cast<float>(high);
  const bool bounds_fit =
      x.dtype() == DType::Float32 || (is_float(x.dtype()) && narrow_low == low && narrow_high == high);
  if (bounds_fit && low <= high) return activate(x, {Activation::Kind::Clamp, narrow_low, narrow_high});
  if (!std::isinf(low)) x = maximum(x, low);
  return std::isinf(high) ? x : minimum(x, high);
}

Value relu(Value x) { return clamp(x, 0, std::numeric_limits<double>::infinity()); }

}  // namespace burnish
