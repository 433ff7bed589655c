// Activations with their bias, and layers with their activation or in another layout.
#include "base/function_ref.h"
#include "lower/arrays.h"
#include "lower/ops/activations.h"
#include "lower/ops/microsoft/domain.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

using Kind = Activation::Kind;

template <Kind kKind>
Value lower_biased_gelu(const Context& node) {
  return activate(plus_vector(node, 1, node.input(0)), {kKind});
}

Value lower_quick_gelu(const Context& node) { return swish(node.input(0), node.real("alpha", 1.702F)); }

Value lower_bias_split_gelu(const Context& node) {
  const Value x = plus_vector(node, 1, node.input(0));
  const Values halves = split(x, -1, Dims(2, x.dim(-1) / 2));
  return halves[0] * activate(halves[1], {Kind::Gelu});
}

Value lower_bias_add(const Context& node) {
  require(node.input(2).shape() == node.input(0).shape(), "input 2 must have the shape of input 0");
  return plus_vector(node, 1, node.input(0)) + node.input(2);
}

Value lower_gated_add(const Context& node) { return node.input(0) + node.input(1) * node.input(2); }

std::string unsupported_in_gated_add(const NodeInfo& node) { return unsupported_among(node, {{3, "gate_weight"}}); }

Values lower_linear_attention_gate(const Context& node) {
  return {softplus(plus_vector(node, 1, node.input(0))) * node.input(2, 1),
          node.has_input(3) ? sigmoid(node.input(3)) : Value()};
}

/// The standard operator that the attribute `activation` names. `parameter` gives its attributes in their order.
Value fused_activation(const Context& node, Value x, FunctionRef<float(size_t index)> parameter) {
  const std::string name = node.text("activation", "");
  if (name.empty()) return x;
  if (name == "Relu") return relu(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return softsign(x);
  if (name == "Silu") return activate(x, {Kind::Silu});
  if (name == "HardSwish") return activate(x, {Kind::HardSwish});
  if (name == "LeakyRelu") return leaky_relu(x, parameter(0));
  if (name == "ThresholdedRelu") return thresholded_relu(x, parameter(0));
  if (name == "Elu") return elu(x, parameter(0));
  if (name == "Selu") return elu(x, parameter(0)) * node.real("activation_gamma");
  if (name == "Clip") return clamp(x, parameter(0), parameter(1));
  if (name == "HardSigmoid") return hard_sigmoid(x, parameter(0), parameter(1));
  if (name == "ScaledTanh") return tanh(x * parameter(1)) * parameter(0);
  require(name == "ParametricSoftplus", "attribute activation cannot be \"{}\"", name);
  return softplus(x * parameter(1)) * parameter(0);
}

/// With the channels last, the filters have theirs last too.
template <bool kChannelsLast>
Value lower_fused_conv(const Context& node) {
  const auto operand = [&](size_t index) {
    return kChannelsLast ? channels_first(node.input(index)) : node.input(index);
  };
  Value y = convolve(node, operand(0), operand(1), node.optional_input(2));
  if (node.has_input(3)) {
    require(operand(3).shape() == y.shape(), "input 3 must have the result's shape");
    y = y + operand(3);
  }
  const std::vector<float>& parameters = node.reals("activation_params");
  y = fused_activation(node, y, [&](size_t index) {
    require(index < parameters.size(), "activation_params has too few numbers");
    return parameters[index];
  });
  return kChannelsLast ? channels_last(y) : y;
}

Value lower_fused_gemm(const Context& node) {
  return fused_activation(node, standard_operator("Gemm").to_value(node),
                          [&](size_t index) { return node.real(index == 0 ? "activation_alpha" : "activation_beta"); });
}

Value lower_fused_matmul(const Context& node) {
  const auto operand = [&](size_t index, std::string_view batch_flag, std::string_view flag) {
    Value x = node.input(index);
    // The rows then come before the batch axes.
    if (node.flag(batch_flag)) x = move_axis(x, 0, -2);
    return node.flag(flag) && x.rank() > 1 ? transposed(x) : x;
  };
  return numpy_matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) * node.real("alpha", 1);
}

Value lower_gemm_fast_gelu(const Context& node) {
  return activate(plus_vector(node, 2, numpy_matmul(node.input(0), node.input(1, 2))), {Kind::GeluTanh});
}

Value lower_nhwc_max_pool(const Context& node) { return channels_last(max_pool(node, channels_first(node.input(0)))); }

Values lower_causal_conv(const Context& node) { return standard_operator("CausalConvWithState").to_values(node); }

std::string unsupported_in_causal_conv(const NodeInfo& node) {
  return unsupported_among(node, {},
                           {{"ndim", 1},
                            {"channels_last"},
                            {"state_channels_last", -1},
                            {"state_window"},
                            {"state_length"},
                            {"state_update_capacity"},
                            {"input_channels"},
                            {"input_channel_offset"}});
}

constexpr std::string_view kFusedConvAttributes =
    "activation activation_params auto_pad dilations group kernel_shape pads strides";

const Family kFusedActivationsFamily(
    "Activations",
    {
        {"Gelu", lower_biased_gelu<Kind::Gelu>, {.max_inputs = 1}},
        {"BiasGelu", lower_biased_gelu<Kind::Gelu>, {.max_inputs = 2}},
        {"FastGelu", lower_biased_gelu<Kind::GeluTanh>, {.max_inputs = 2}},
        {"QuickGelu", lower_quick_gelu, {.max_inputs = 1, .attributes = "alpha"}},
        {"BiasSplitGelu", lower_bias_split_gelu, {.max_inputs = 2}},
        {"BiasAdd", lower_bias_add, {.max_inputs = 3}},
        {"GatedAdd",
         lower_gated_add,
         {.unsupported_form = unsupported_in_gated_add, .note = "`gate_weight` is refused.", .max_inputs = 4}},
        {"LinearAttentionGate", lower_linear_attention_gate, {.max_inputs = 4}},
    },
    kMicrosoftDomain);

const Family kFusedLayersFamily(
    "Layers",
    {
        {"FusedConv", lower_fused_conv<false>, {.max_inputs = 4, .attributes = kFusedConvAttributes}},
        {"NhwcFusedConv", lower_fused_conv<true>, {.max_inputs = 4, .attributes = kFusedConvAttributes}},
        {"NhwcConv",
         lower_fused_conv<true>,
         {.max_inputs = 3, .attributes = "auto_pad dilations group kernel_shape pads strides"}},
        {"NhwcMaxPool",
         lower_nhwc_max_pool,
         {.max_inputs = 1, .attributes = "auto_pad ceil_mode dilations kernel_shape pads strides"}},
        {"FusedGemm",
         lower_fused_gemm,
         {.max_inputs = 3,
          .attributes = "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"}},
        {"FusedMatMul",
         lower_fused_matmul,
         {.max_inputs = 2, .attributes = "alpha transA transB transBatchA transBatchB"}},
        {"TransposeMatMul", lower_fused_matmul, {.max_inputs = 2, .attributes = "alpha transA transB"}},
        {"GemmFastGelu", lower_gemm_fast_gelu, {.max_inputs = 3}},
        {"CausalConvWithState",
         lower_causal_conv,
         {.unsupported_form = unsupported_in_causal_conv,
          .note = "The form that ONNX has. The attributes that only ONNX Runtime has must keep their defaults.",
          .max_inputs = 4,
          .attributes = "activation channels_last dilation input_channel_offset input_channels ndim "
                        "state_channels_last state_length state_update_capacity state_window"}},
    },
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
