// Mixtures of experts: each token goes through the few small networks that a router scores highest.
#include "graph/low_bit.h"
#include "lower/arrays.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

/// An expert is fc2(activation(fc1(x))), or fc2(activation(fc1(x))·fc3(x)).
enum class ExpertLayer : size_t { First, Second, Third };

/// Multiplies x [tokens, k, depth] with one layer of the experts that `choices` [tokens, k] names, without its bias.
using ExpertProduct = Value (*)(const Context& node, ExpertLayer layer, Value x, Value choices);

Value swiglu(const Context& node, Value hidden, Value third) {
  enum { kApart, kInterleaved, kHalves };
  const int64_t fusion = node.integer("swiglu_fusion", kApart);
  require(fusion >= kApart && fusion <= kHalves && (fusion == kApart) == static_cast<bool>(third),
          "swiglu needs either a swiglu_fusion of 1 or 2, or fc3");
  const Dim width = hidden.dim(-1) / 2;
  const int64_t axis = fusion == kInterleaved ? 3 : 2;
  const Value pairs =
      third ? stack({hidden, third}, 2) : split_axis(hidden, 2, axis == 3 ? Dims{width, 2} : Dims{2, width});
  const float limit = node.real("swiglu_limit", kInfinity);
  const Value gate = clamp(entry(pairs, axis, 0), -kInfinity, limit);
  return gate * sigmoid(gate * node.real("activation_alpha", 1)) *
         (clamp(entry(pairs, axis, 1), -limit, limit) + node.real("activation_beta", 0));
}

Value expert_activation(const Context& node, Value hidden, Value third) {
  const size_t kind = node.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  const Activation plain[] = {{Activation::Kind::Clamp, 0, static_cast<float>(kInfinity)},
                              {Activation::Kind::GeluTanh},
                              {Activation::Kind::Silu},
                              {}};
  if (kind == std::size(plain)) return swiglu(node, hidden, third);
  return third ? activate(hidden, plain[kind]) * third : activate(hidden, plain[kind]);
}

/// Each layer has `inputs_of_layer` inputs from input 2 on, of which the first is its weights and the last its bias.
Value mix_experts(const Context& node, size_t inputs_of_layer, ExpertProduct product, Value given_shares) {
  const Value tokens = merge_axes(node.input(0), 0, node.input(0).rank() - 1);
  const Value scores = node.input(1, 2);
  require(scores.dim(0) == tokens.dim(0), "the router must score each of {} tokens", tokens.dim(0));
  const Value choices = top_k(scores, node.count("k", 1), 1, true)[1];
  Value shares = gather_elements(given_shares ? given_shares : softmax(scores, 1), choices, 1);
  if (node.flag("normalize_routing_weights")) shares = shares / sum(shares, {1});

  const auto through = [&](ExpertLayer layer, Value x) {
    const size_t weights = 2 + inputs_of_layer * static_cast<size_t>(layer);
    if (layer == ExpertLayer::Third && !node.has_input(weights)) return Value();
    require(node.input(weights, 3).dim(0) == scores.dim(1), "input {} must have {} experts", weights, scores.dim(1));
    const Value y = product(node, layer, x, choices);
    const size_t bias = weights + inputs_of_layer - 1;
    return node.has_input(bias) ? y + gather(node.input(bias, 2), choices, 0) : y;
  };
  const Value x = repeat_on_new_axis(tokens, 1, choices.dim(1));
  const Value hidden = expert_activation(node, through(ExpertLayer::First, x), through(ExpertLayer::Third, x));
  return reshape(sum(through(ExpertLayer::Second, hidden) * unsqueeze(shares, 2), {1}), node.input(0).shape());
}

Value float_expert_product(const Context& node, ExpertLayer layer, Value x, Value choices) {
  return chosen_matmul(x, transposed(node.input(2 + 2 * static_cast<size_t>(layer))), choices);
}

Value low_bit_expert_product(const Context& node, ExpertLayer layer, Value x, Value choices) {
  const auto number = static_cast<size_t>(layer);
  const int64_t bits =
      node.integer(fmt::format("fc{}_expert_weight_bits", number + 1), node.integer("expert_weight_bits", 4));
  require(bits == 2 || bits == 4 || bits == 8, "its weights cannot have {} bits", bits);
  const Value levels = node.input(2 + 3 * number);
  const int64_t depth = x.dim(2);
  require(levels.dim(2) * 8 == depth * bits, "the weights of fc{} do not fit {} features", number + 1, depth);

  // A scale for a whole row is repeated, for blocks as large as leave nothing over.
  const bool has_blocks = node.input(3 + 3 * number).rank() == 3;
  const int64_t block = has_blocks ? node.count("block_size") : std::max<int64_t>(depth & -depth, 16);
  const Dims blocks{levels.dim(0), levels.dim(1), ceil_div(depth, block)};
  const auto by_block = [&](Value given) { return has_blocks ? given : broadcast_to(unsqueeze(given, 2), blocks); };
  const int64_t block_bytes = block / 8 * bits;
  LowBitWeights weights{
      split_axis(pad_axis(levels, 2, 0, blocks[2] * block_bytes - levels.dim(2), 0), 2, {blocks[2], block_bytes}),
      by_block(node.input(3 + 3 * number))};
  if (const Value zeros = node.optional_input(11 + number))
    weights.zeros = by_block(slice(unpack_levels(zeros, static_cast<int>(bits)), -1, 0, blocks[has_blocks ? 2 : 1]));
  return low_bit_matmul(x, weights, {static_cast<int>(bits), block, node.integer("accuracy_level", 0) == 4}, choices);
}

Value lower_experts(const Context& node) { return mix_experts(node, 2, float_expert_product, {}); }

Value lower_quantized_experts(const Context& node) {
  const Value shares = node.optional_input(14);
  require(!shares || shares.shape() == node.input(1).shape(), "router_weights must have the shape of router_probs");
  return mix_experts(node, 3, low_bit_expert_product, shares);
}

std::string unsupported_in_experts(const NodeInfo& node) {
  if (node.text("quant_type", "int") != "int") return "attribute quant_type of com.microsoft.QMoE, other than int";
  if (node.integer("weights_prepacked", 0) > 0) return "attribute weights_prepacked of com.microsoft.QMoE";
  return unsupported_among(node,
                           {{15, "fc1_global_scale"},
                            {16, "fc2_global_scale"},
                            {17, "fc1_act_scale"},
                            {18, "fc2_act_scale"},
                            {19, "fc1_act_block_scale"},
                            {20, "fc2_act_block_scale"}},
                           {{"use_sparse_mixer"}, {"swiglu_limit_after_activation"}});
}

const Family kExpertsFamily(
    "Mixtures of experts",
    {
        {"MoE",
         lower_experts,
         {.unsupported_form = unsupported_in_experts,
          .note = "With more choices than experts, it takes the time of every choice in every expert. "
                  "`use_sparse_mixer` is refused.",
          .max_inputs = 8,
          .attributes = "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
                        "swiglu_limit swiglu_limit_after_activation use_sparse_mixer"}},
        {"QMoE",
         lower_quantized_experts,
         {.settings = inputs_at(3, 6, 9),
          .unsupported_form = unsupported_in_experts,
          .note = "Integer weights of 2, 4 or 8 bits, in the layout for the CPU. `use_sparse_mixer` is refused.",
          .max_inputs = 21,
          .attributes = "accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits "
                        "fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k "
                        "normalize_routing_weights quant_type swiglu_fusion swiglu_limit swiglu_limit_after_activation "
                        "use_sparse_mixer weights_prepacked"}},
    },
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
