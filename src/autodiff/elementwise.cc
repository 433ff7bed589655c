#include <numbers>

#include "autodiff/rules.h"

namespace burnish::autodiff {
namespace {

Value unary_gradient(const MapAttrs& attrs, Value x, Value y, Value dy) {
  switch (attrs.fn) {
    case Fn::Cast: return cast(dy, gradient_dtype(x.dtype()));
    case Fn::Neg: return -dy;
    case Fn::Abs: return dy * map(Fn::Sign, {x});
    case Fn::Sqrt: return dy * 0.5 / y;
    case Fn::Exp: return dy * y;
    case Fn::Expm1: return dy * exp(x);
    case Fn::Log: return dy / x;
    case Fn::Log1p: return dy / (x + 1);
    case Fn::Erf: return dy * exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi);
    case Fn::Sin: return dy * map(Fn::Cos, {x});
    case Fn::Cos: return -dy * map(Fn::Sin, {x});
    case Fn::Tan: return dy * (1 + y * y);
    case Fn::Asin: return dy / sqrt(1 - x * x);
    case Fn::Acos: return -dy / sqrt(1 - x * x);
    case Fn::Atan: return dy / (1 + x * x);
    case Fn::Sinh: return dy * map(Fn::Cosh, {x});
    case Fn::Cosh: return dy * map(Fn::Sinh, {x});
    case Fn::Asinh: return dy / sqrt(x * x + 1);
    case Fn::Acosh: return dy / sqrt(x * x - 1);
    case Fn::Atanh: return dy / (1 - x * x);
    default: return activate_grad(dy, attrs.activation.slope_from_result() ? y : x, attrs.activation);
  }
}

/// 0·∞ counts as 0 where the power does not change: at b = 0 for the base, and at a = 0 for the exponent.
Value power_gradient(size_t slot, Value a, Value b, Value y, Value dy) {
  if (slot == 1) return dy * y * log(select(equal(a, 0), 1, a));
  const std::optional<double> exponent = b.uniform();
  if (exponent && *exponent != 0) return dy * *exponent * power(a, *exponent - 1);
  return dy * b * power(a, select(equal(b, 0), 0, b - 1));
}

Value binary_gradient(Fn fn, size_t slot, Value a, Value b, Value y, Value dy) {
  const bool left = slot == 0;
  switch (fn) {
    case Fn::Add: return dy;
    case Fn::Sub: return left ? dy : -sum_to(dy, b.shape());
    case Fn::Mul: return dy * (left ? b : a);
    case Fn::Div: return left ? dy / b : -sum_to(dy * y, b.shape()) / b;
    case Fn::Rem: return left ? dy : -dy * map(Fn::Round, {(a - y) / b});
    case Fn::Pow: return power_gradient(slot, a, b, y, dy);
    default:  // Min and Max, whose operands share the gradient at a tie
      return select(equal(left ? a : b, y), select(equal(a, b), dy * 0.5, dy), 0);
  }
}

}  // namespace

void map_gradient(const Backward& at) {
  const auto& attrs = at.attrs<MapAttrs>();
  if (arity(attrs.fn) == 1) return at.give(0, unary_gradient(attrs, at.x(), at.y(), at.dy()));
  if (attrs.fn == Fn::Select) {
    if (at.wants(1)) at.give(1, select(at.x(0), at.dy(), 0));
    if (at.wants(2)) at.give(2, select(at.x(0), 0, at.dy()));
    return;
  }
  // The second operand is usually the smaller one, a bias or a scale. Summing for it first lets the other overwrite dy.
  for (const size_t slot : {1, 0}) {
    if (at.wants(slot)) at.give(slot, binary_gradient(attrs.fn, slot, at.x(0), at.x(1), at.y(), at.dy()));
  }
}

}  // namespace burnish::autodiff
