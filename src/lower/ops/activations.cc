#include "lower/ops/activations.h"

#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {

Value leaky_relu(Value x, float alpha) {
  return alpha >= 0 ? activate(x, {Activation::Kind::LeakyRelu, alpha}) : select(greater(x, 0.0), x, x * alpha);
}

Value thresholded_relu(Value x, float alpha) { return select(greater(x, alpha), x, 0.0); }
Value hard_sigmoid(Value x, float alpha, float beta) { return clamp(x * alpha + beta, 0, 1); }
Value swish(Value x, float alpha) {
  return alpha == 1 ? activate(x, {Activation::Kind::Silu}) : x * sigmoid(x * alpha);
}

Value softsign(Value x) { return x / (abs(x) + 1.0); }

// Here and in softplus, the branch that is not taken is kept finite: its gradient is multiplied by 0, not skipped.
Value elu(Value x, float alpha) {
  const Value is_positive = greater(x, 0.0);
  return select(is_positive, x, map(Fn::Expm1, {select(is_positive, 0.0, x)}) * alpha);
}

Value softplus(Value x) {
  const Value is_large = greater(x, 40.0);
  return select(is_large, x, map(Fn::Log1p, {exp(select(is_large, 0.0, x))}));
}

namespace {

using Kind = Activation::Kind;

template <Value (*Function)(Value)>
Value plain(const Context& node) {
  return Function(node.input(0));
}

Value hard_swish(Value x) { return activate(x, {Kind::HardSwish}); }
Value mish(Value x) { return x * tanh(softplus(x)); }

Value lower_leaky_relu(const Context& node) { return leaky_relu(node.input(0), node.real("alpha", 0.01F)); }
Value lower_thresholded_relu(const Context& node) { return thresholded_relu(node.input(0), node.real("alpha", 1)); }
Value lower_elu(const Context& node) { return elu(node.input(0), node.real("alpha", 1)); }

Value lower_hard_sigmoid(const Context& node) {
  return hard_sigmoid(node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value lower_selu(const Context& node) {
  const bool is_old = node.opset() < 6;
  return elu(node.input(0), node.real("alpha", is_old ? 1.6732F : 1.67326319F)) *
         node.real("gamma", is_old ? 1.0507F : 1.05070102F);
}

Value lower_celu(const Context& node) {
  const Value x = node.input(0);
  const float alpha = node.real("alpha", 1);
  const Value is_positive = greater(x, 0.0);
  return select(is_positive, x, map(Fn::Expm1, {select(is_positive, 0.0, x) / alpha}) * alpha);
}

Value lower_prelu(const Context& node) {
  const Value x = node.input(0);
  Value slope = node.input(1);
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = along_axis(slope, 1, x.rank());
  return select(greater(x, 0.0), x, x * slope);
}

Value lower_gelu(const Context& node) {
  return activate(node.input(0), {node.choice("approximate", {"none", "tanh"}) == 0 ? Kind::Gelu : Kind::GeluTanh});
}

Value lower_swish(const Context& node) { return swish(node.input(0), node.real("alpha", 1)); }

/// The first input, activated, times the second.
template <Value (*Gate)(const Context&)>
Value gated(const Context& node) {
  require(node.input(0).shape() == node.input(1).shape(), "its inputs must have the same shape");
  return Gate(node) * node.input(1);
}

Value lower_shrink(const Context& node) {
  const Value given = node.input(0);
  const Value x = is_float(given.dtype()) ? given : cast(given, DType::Float64);
  const float bias = node.real("bias", 0);
  const float limit = node.real("lambd", 0.5F);
  return cast(select(less(x, -limit), x + bias, select(greater(x, limit), x - bias, 0.0)), given.dtype());
}

Value lower_clip(const Context& node) {
  Value x = node.input(0);
  const Value low = node.optional_input(1);
  const Value high = node.optional_input(2);
  const auto is_fixed = [](Value bound) { return !bound || bound.is_constant(); };
  if (node.opset() < 11 || (is_float(x.dtype()) && is_fixed(low) && is_fixed(high))) {
    const double least = low ? node.host_real(1) : node.real("min", -kInfinity);
    const double most = high ? node.host_real(2) : node.real("max", kInfinity);
    return clamp(x, least, most);
  }
  if (low) x = maximum(x, as_scalar(low));
  return high ? minimum(x, as_scalar(high)) : x;
}

Value hardmax(Value x, int64_t axis) {
  if (x.size() == 0) return x;
  return cast(equal(positions(x.graph(), x.shape(), axis), arg_extreme(x, axis, true)), x.dtype());
}

/// Before opset 13 these work on all axes from `axis` on, as if they were one.
template <Value (*Function)(Value, int64_t)>
Value over_axis(const Context& node) {
  const Value x = node.input(0);
  if (node.opset() >= 13) return Function(x, node.integer("axis", -1));
  const int64_t axis = normalize_axis(node.integer("axis", std::min<int64_t>(1, x.rank() - 1)), x.rank());
  return reshape(Function(merge_axes(x, axis, x.rank()), -1), x.shape());
}

const Family kActivationsFamily("Activations", {
                                                   {"Relu", plain<relu>},
                                                   {"LeakyRelu", lower_leaky_relu},
                                                   {"PRelu", lower_prelu},
                                                   {"ThresholdedRelu", lower_thresholded_relu},
                                                   {"Clip", lower_clip, {.settings = inputs_at(1, 2)}},
                                                   {"Elu", lower_elu},
                                                   {"Selu", lower_selu},
                                                   {"Celu", lower_celu},
                                                   {"Gelu", lower_gelu},
                                                   {"Sigmoid", plain<sigmoid>},
                                                   {"HardSigmoid", lower_hard_sigmoid},
                                                   {"Swish", lower_swish},
                                                   {"GeGLU", gated<lower_gelu>},
                                                   {"SwiGLU", gated<lower_swish>},
                                                   {"HardSwish", plain<hard_swish>},
                                                   {"Tanh", plain<tanh>},
                                                   {"Softsign", plain<softsign>},
                                                   {"Softplus", plain<softplus>},
                                                   {"Mish", plain<mish>},
                                                   {"Shrink", lower_shrink},
                                                   {"Softmax", over_axis<softmax>},
                                                   {"LogSoftmax", over_axis<log_softmax>},
                                                   {"Hardmax", over_axis<hardmax>, {.differentiable = false}},
                                               });

}  // namespace
}  // namespace burnish::lower
