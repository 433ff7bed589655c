// Operators on single elements, other than activations.
#include "lower/arrays.h"
#include "lower/operator.h"
#include "onnx/old_type_names.h"

namespace burnish::lower {
namespace {

/// Before opset 7, `axis` says where the second operand's axes begin among those of the first.
Value second_operand(const Context& node) {
  const Value b = node.input(1);
  if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis") || b.size() == 1) return b;
  const int64_t rank = node.input(0).rank();
  const int64_t axes = rank - normalize_axis(node.integer("axis"), rank);
  require(b.rank() <= axes, "the second input does not fit the first from that axis on");
  Dims shape = b.shape();
  shape.resize(axes, 1);
  return reshape(b, shape);
}

template <Fn F>
Value unary(const Context& node) {
  return map(F, {node.input(0)});
}

template <Fn F>
Value binary(const Context& node) {
  return map(F, {node.input(0), second_operand(node)});
}

template <Fn F>
Value swapped(const Context& node) {
  return map(F, {second_operand(node), node.input(0)});
}

template <Fn F>
Value variadic(const Context& node) {
  Value result;
  for (const Value x : node.inputs()) result = result ? map(F, {result, x}) : x;
  return result;
}

Value lower_mean(const Context& node) { return variadic<Fn::Add>(node) / node.input_count(); }
Value lower_reciprocal(const Context& node) { return 1.0 / node.input(0); }

Value lower_erf(const Context& node) {
  const Value x = node.input(0);
  return cast(map(Fn::Erf, {is_float(x.dtype()) ? x : cast(x, DType::Float64)}), x.dtype());
}

Value lower_pow(const Context& node) {
  const Value base = node.input(0);
  const Value exponent = second_operand(node);
  const DType dtype = is_integer(base.dtype()) && is_float(exponent.dtype()) ? DType::Float64 : base.dtype();
  return cast(power(cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

Value lower_mod(const Context& node) {
  const Value divisor = node.input(1);
  const Value rest = map(Fn::Rem, {node.input(0), divisor});
  if (node.flag("fmod")) return rest;
  const Value signs_differ = map(Fn::Xor, {less(rest, 0.0), less(divisor, 0.0)});
  return select(logical_and(signs_differ, logical_not(equal(rest, 0.0))), rest + divisor, rest);
}

Value lower_bit_shift(const Context& node) {
  require(node.has("direction"), "it has no direction");
  if (node.choice("direction", {"LEFT", "RIGHT"}) == 0) return binary<Fn::ShiftLeft>(node);
  if (node.opset() < 28) return binary<Fn::ShiftRight>(node);
  // The primitive gives 0 for a shift that is out of range, where a negative number must become -1.
  const Value x = node.input(0);
  const Value is_negative = less(x, 0.0);
  const auto flipped = [&](Value bits) { return select(is_negative, map(Fn::Not, {bits}), bits); };
  return flipped(map(Fn::ShiftRight, {flipped(x), node.input(1)}));
}

Value lower_is_nan(const Context& node) { return is_nan(node.input(0)); }

Value lower_is_inf(const Context& node) {
  const Value x = node.input(0);
  require(is_float(x.dtype()), "it takes floats");
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return full(node.graph(), DType::Bool, x.shape(), 0);
  return equal(positive && negative ? abs(x) : x, positive ? kInfinity : -kInfinity);
}

Value lower_where(const Context& node) { return select(node.input(0), node.input(1), node.input(2)); }

ElementType cast_target(const NodeInfo& node, size_t /*output*/) {
  if (node.opset() >= 6) return static_cast<ElementType>(node.count("to"));
  return static_cast<ElementType>(node.choice("to", onnx::kOldTypeNames));
}

Value convert_input(const Context& node, ElementType type) {
  return node.input_type(0) == type ? node.input(0) : cast_to(node.input(0), type);
}

Value lower_cast(const Context& node) { return convert_input(node, cast_target(node, 0)); }

Value lower_cast_like(const Context& node) {
  const ElementType type = node.input_type(1);
  return type == ElementType::Undefined ? cast(node.input(0), node.input(1).dtype()) : convert_input(node, type);
}

Value lower_bit_cast(const Context& node) {
  const ElementType target = cast_target(node, 0);
  const std::optional<DType> from = onnx::to_dtype(node.input_type(0));
  const std::optional<DType> to = onnx::to_dtype(target);
  require(from && to, "it takes only the types that NumPy has");
  return cast(bit_cast(cast(node.input(0), *from), *to), working_type(target));
}

constexpr Traits kToBool{.types = always<ElementType::Bool>, .differentiable = false};
constexpr Traits kFlat{.differentiable = false};

const Family kArithmetic("Arithmetic", {
                                           {"Add", binary<Fn::Add>},
                                           {"Sub", binary<Fn::Sub>},
                                           {"Mul", binary<Fn::Mul>},
                                           {"Div", binary<Fn::Div>},
                                           {"Pow", lower_pow},
                                           {"Mod", lower_mod},
                                           {"Sum", variadic<Fn::Add>},
                                           {"Mean", lower_mean},
                                           {"Min", variadic<Fn::Min>},
                                           {"Max", variadic<Fn::Max>},
                                           {"Neg", unary<Fn::Neg>},
                                           {"Abs", unary<Fn::Abs>},
                                           {"Sign", unary<Fn::Sign>, kFlat},
                                           {"Floor", unary<Fn::Floor>, kFlat},
                                           {"Ceil", unary<Fn::Ceil>, kFlat},
                                           {"Round", unary<Fn::Round>, kFlat},
                                           {"Reciprocal", lower_reciprocal},
                                           {"Sqrt", unary<Fn::Sqrt>},
                                           {"Exp", unary<Fn::Exp>},
                                           {"Expm1", unary<Fn::Expm1>},
                                           {"Log", unary<Fn::Log>},
                                           {"Log1p", unary<Fn::Log1p>},
                                           {"Erf", lower_erf},
                                           {"Sin", unary<Fn::Sin>},
                                           {"Cos", unary<Fn::Cos>},
                                           {"Tan", unary<Fn::Tan>},
                                           {"Asin", unary<Fn::Asin>},
                                           {"Acos", unary<Fn::Acos>},
                                           {"Atan", unary<Fn::Atan>},
                                           {"Sinh", unary<Fn::Sinh>},
                                           {"Cosh", unary<Fn::Cosh>},
                                           {"Asinh", unary<Fn::Asinh>},
                                           {"Acosh", unary<Fn::Acosh>},
                                           {"Atanh", unary<Fn::Atanh>},
                                       });

const Family kLogic("Comparisons, logic and bits", {
                                                       {"Equal", binary<Fn::Equal>, kToBool},
                                                       {"Less", binary<Fn::Less>, kToBool},
                                                       {"LessOrEqual", binary<Fn::LessEqual>, kToBool},
                                                       {"Greater", swapped<Fn::Less>, kToBool},
                                                       {"GreaterOrEqual", swapped<Fn::LessEqual>, kToBool},
                                                       {"IsNaN", lower_is_nan, kToBool},
                                                       {"IsInf", lower_is_inf, kToBool},
                                                       {"Not", unary<Fn::Not>, kFlat},
                                                       {"And", binary<Fn::And>, kFlat},
                                                       {"Or", binary<Fn::Or>, kFlat},
                                                       {"Xor", binary<Fn::Xor>, kFlat},
                                                       {"BitwiseNot", unary<Fn::Not>, kFlat},
                                                       {"BitwiseAnd", binary<Fn::And>, kFlat},
                                                       {"BitwiseOr", binary<Fn::Or>, kFlat},
                                                       {"BitwiseXor", binary<Fn::Xor>, kFlat},
                                                       {"BitShift", lower_bit_shift, kFlat},
                                                       {"Where", lower_where, {.types = like_input<1>}},
                                                   });

const Family kCasts("Casts", {
                                 {"Cast", lower_cast, {.types = cast_target}},
                                 {"CastLike", lower_cast_like, {.types = like_input<1>, .shape_only = inputs_at(1)}},
                                 {"BitCast", lower_bit_cast, {.types = cast_target, .differentiable = false}},
                             });

}  // namespace
}  // namespace burnish::lower
