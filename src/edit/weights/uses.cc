// A value is "static" if stored tensors and shapes decide it, and otherwise "data". One pass forwards notes where each
// value of the data comes from. One pass backwards notes where it leads, and hands the uses of each static value on to
// those that it is made of.
#include "edit/weights/uses.h"

#include <algorithm>
#include <map>

#include "edit/nodes.h"

namespace burnish::edit {
namespace {

using lower::kNoSlot;
using lower::OperatorCall;

/// The last thing that was done to a data value, not counting reshapes, transposes and the like.
enum class Stage { Other, Product, Biased, Rescaled, Centered, Standardized, Scores, Shares, Decoded };

/// Where a value leads.
enum Lead : uint32_t {
  kToLayer = 1 << 0,    ///< by any path
  kToSoftmax = 1 << 1,  ///< by arithmetic only
  kToOutput = 1 << 2,   ///< by moves only, like the rest
  kToScaling = 1 << 3,
  kToShift = 1 << 4,
  kToLastShift = 1 << 5,
  kToRoot = 1 << 6,
  kToSine = 1 << 7,
  kToSubtrahend = 1 << 8,
};

struct Trace {
  bool is_data = false;
  /// An input that no layer, activation or normalization has worked on yet.
  bool is_raw = false;
  bool follows_layer = false;
  /// A static value that is computed from a root, as a batch norm's factor is.
  bool has_root = false;
  Stage stage = Stage::Other;
  /// The slot that it is a copy or a Cast of, or its own.
  int origin = kNoSlot;
  uint32_t leads = 0;
};

bool copies(const onnx::Node& node) { return is(node, {"Identity", "Cast", "CastLike", "Dropout"}); }

bool moves_elements(const onnx::Node& node) {
  return copies(node) || is_reshaping(node) ||
         is(node, {"Transpose", "Expand", "Tile", "Slice", "Split", "Concat", "Gather"});
}

bool is_product(const onnx::Node& node) { return is(node, {"MatMul", "Gemm", "Einsum"}); }
bool is_convolution(const onnx::Node& node) { return is(node, {"Conv", "ConvTranspose", "DeformConv"}); }
bool is_recurrent(const onnx::Node& node) { return is(node, {"RNN", "GRU", "LSTM"}); }
bool is_norm(const onnx::Node& node) { return node.in_default_domain() && node.op_type.ends_with("Normalization"); }

/// ONNX Runtime's operators that hold a layer's weights, or its bias. The set has the inputs that do.
uint32_t fused_weight_inputs(const onnx::Node& node) {
  using lower::inputs_at;
  static const std::map<std::string_view, uint32_t> kInputs = {
      {"Attention", inputs_at(1, 2)},
      {"MultiHeadAttention", inputs_at(3)},
      {"DecoderMaskedMultiHeadAttention", inputs_at(10)},
      {"GroupQueryAttention", inputs_at(11, 14, 15)},
      {"RelativePositionBias", inputs_at(0)},
      {"FusedConv", inputs_at(1, 2)},
      {"NhwcConv", inputs_at(1, 2)},
      {"NhwcFusedConv", inputs_at(1, 2)},
      {"CausalConvWithState", inputs_at(1, 2)},
      {"FusedGemm", inputs_at(0, 1, 2)},
      {"FusedMatMul", inputs_at(0, 1)},
      {"TransposeMatMul", inputs_at(0, 1)},
      {"GemmFastGelu", inputs_at(1, 2)},
      {"MatMulNBits", inputs_at(1, 5)},
      {"MatMulBnb4", inputs_at(1)},
      {"MoE", inputs_at(2, 3, 4, 5, 6, 7)},
      {"QMoE", inputs_at(2, 4, 5, 7, 8, 10)},
      {"BiasGelu", inputs_at(1)},
      {"FastGelu", inputs_at(1)},
      {"BiasSplitGelu", inputs_at(1)},
      {"BiasAdd", inputs_at(1)},
      {"LinearAttentionGate", inputs_at(1, 2)},
      {"EmbedLayerNormalization", inputs_at(2, 3, 4, 5, 6)},
      {"SkipLayerNormalization", inputs_at(2, 3, 4)},
      {"SkipSimplifiedLayerNormalization", inputs_at(2, 3)},
      {"GroupNorm", inputs_at(1, 2)},
      {"SkipGroupNorm", inputs_at(1, 2, 4)},
      {"GatedRMSNorm", inputs_at(1)},
  };
  const auto found = node.domain == "com.microsoft" ? kInputs.find(node.op_type) : kInputs.end();
  return found != kInputs.end() ? found->second : 0;
}

bool adds(const onnx::Node& node) { return is(node, {"Add", "Sub", "Sum"}); }
bool scales(const onnx::Node& node) { return is(node, {"Mul", "Div"}); }

bool activates(const onnx::Node& node) {
  return is(node, {"Relu", "LeakyRelu", "PRelu", "Gelu", "Sigmoid", "Tanh", "Softmax", "LogSoftmax"});
}

int operand(const OperatorCall& call, size_t index) {
  return index < call.inputs.size() ? call.inputs[index] : kNoSlot;
}

bool reads_elements(const OperatorCall& call, size_t index) {
  return call.op == nullptr || !lower::is_among(index, call.op->traits.shape_only);
}

class UseFinder {
 public:
  explicit UseFinder(const lower::ResolvedModel& resolved) : resolved_(resolved), traces_(resolved.slots.size()) {
    found_.of_slot.resize(resolved.slots.size());
    for (int slot = 0; slot < std::ssize(traces_); ++slot) traces_[slot].origin = slot;
  }

  Uses find() && {
    for (const int input : resolved_.main.inputs) traces_[input].is_raw = true;
    forwards(resolved_.main);
    for (const int output : resolved_.main.outputs) lead(output, kToOutput);
    backwards(resolved_.main);
    return std::move(found_);
  }

 private:
  Trace trace(int slot) const { return slot == kNoSlot ? Trace() : traces_[slot]; }
  bool is_static(int slot) const { return slot != kNoSlot && !traces_[slot].is_data; }
  bool is_one_number(int slot) const {
    return slot != kNoSlot && resolved_.slots[traces_[slot].origin].stored.size() == 1;
  }
  void lead(int slot, uint32_t leads) {
    if (slot != kNoSlot) traces_[slot].leads |= leads;
  }
  void use(int slot, uint32_t uses) {
    if (is_static(slot)) found_.of_slot[slot].uses |= uses;
  }

  bool takes_root(const OperatorCall& call) const {
    if (!is(*call.node, "Pow") || !is_one_number(operand(call, 1))) return is(*call.node, "Sqrt");
    return std::abs(resolved_.slots[traces_[call.inputs[1]].origin].stored.as(DType::Float64).values<double>()[0]) ==
           0.5;
  }

  /// The operands that are data, and whose elements the call reads.
  std::vector<int> data_of(const OperatorCall& call) const {
    std::vector<int> data;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (trace(call.inputs[i]).is_data && reads_elements(call, i)) data.push_back(call.inputs[i]);
    }
    return data;
  }

  /// For a call that reads data. An operator that burnish does not know may be a layer too.
  bool is_layer(const OperatorCall& call) const {
    const onnx::Node& node = *call.node;
    if (is_convolution(node) || is_recurrent(node) || call.op == nullptr) return true;
    if (is(node, "Gather")) return is_static(operand(call, 0));
    for (uint32_t i = 0, inputs = fused_weight_inputs(node); inputs >> i != 0; ++i) {
      if (lower::is_among(i, inputs) && is_static(operand(call, i))) return true;
    }
    return is_product(node) && (is_static(operand(call, 0)) || is_static(operand(call, 1)));
  }

  void forwards(const lower::Block& block) {
    for (const int input : block.inputs) traces_[input].is_data = true;
    for (const OperatorCall& call : block.calls) {
      for (const lower::Block& inner : call.blocks) forwards(inner);
      const Trace result = call.blocks.empty() ? result_of(call) : Trace{.is_data = true, .follows_layer = true};
      for (const int output : call.outputs) {
        if (output == kNoSlot) continue;
        traces_[output] = result;
        traces_[output].origin =
            copies(*call.node) && operand(call, 0) != kNoSlot ? trace(call.inputs[0]).origin : output;
      }
    }
  }

  Trace result_of(const OperatorCall& call) {
    const onnx::Node& node = *call.node;
    const std::vector<int> data = data_of(call);
    const auto any = [&](const std::vector<int>& slots, bool Trace::*fact) {
      return std::ranges::any_of(slots, [&](int slot) { return trace(slot).*fact; });
    };
    if (data.empty()) return {.has_root = takes_root(call) || any(call.inputs, &Trace::has_root)};
    if (is_layer(call)) {
      found_.has_layers = true;
      const bool is_linear = is_product(node) || is_convolution(node);
      const Stage stage = operand(call, is(node, "DeformConv") ? 3 : 2) == kNoSlot ? Stage::Product : Stage::Biased;
      return {.is_data = true, .follows_layer = true, .stage = is_linear ? stage : Stage::Other};
    }
    const bool normalizes =
        is_norm(node) || (scales(node) && (data.size() > 1 || trace(data[0]).stage == Stage::Centered));
    return {.is_data = true,
            .is_raw = !normalizes && !activates(node) &&
                      std::ranges::all_of(data, [&](int slot) { return trace(slot).is_raw; }),
            .follows_layer = any(data, &Trace::follows_layer),
            .stage = stage_after(call, data)};
  }

  Stage stage_after(const OperatorCall& call, const std::vector<int>& data) const {
    const onnx::Node& node = *call.node;
    const Stage before = trace(data[0]).stage;
    if (moves_elements(node)) return before;
    if (is_product(node)) return Stage::Scores;
    if (is(node, "Softmax")) return Stage::Shares;
    if (is(node, {"Sigmoid", "Exp"})) return Stage::Decoded;
    if (!adds(node) && !scales(node) && !is(node, "Pow")) return Stage::Other;
    if (before == Stage::Scores) return before;
    if (data.front() != data.back()) return Stage::Other;
    if (before == Stage::Decoded || before == Stage::Shares) return Stage::Decoded;
    if (is(node, "Sub") && is_static(operand(call, 1)) && !is_one_number(call.inputs[1])) return Stage::Centered;
    if (before == Stage::Centered && scales(node)) return Stage::Standardized;
    if (before == Stage::Product && is(node, "Add")) return Stage::Biased;
    return before == Stage::Biased && is(node, "Mul") ? Stage::Rescaled : Stage::Other;
  }

  void backwards(const lower::Block& block) {
    for (auto call = block.calls.rbegin(); call != block.calls.rend(); ++call) {
      uint32_t leads = 0;
      uint32_t uses = 0;
      for (const int output : call->outputs) {
        if (output == kNoSlot) continue;
        leads |= traces_[output].leads;
        uses |= found_.of_slot[output].uses;
      }
      const std::vector<int> data = data_of(*call);
      if (!call->blocks.empty()) {
        note_control_flow(*call);
        continue;
      }
      note_operator(*call, leads);
      if (data.empty()) {
        propagate_to_operands(*call, uses, leads);
      } else if (is_layer(*call)) {
        note_layer(*call, trace(data[0]), leads);
      } else {
        note_elementwise_use(*call, data[0], leads);
      }
      note_leads(*call, !data.empty(), leads);
    }
  }

  void note_control_flow(const OperatorCall& call) {
    for (const lower::Block& inner : call.blocks) {
      for (const int output : inner.outputs) lead(output, kToLayer);
      backwards(inner);
    }
    for (const int input : call.inputs) lead(input, kToLayer);
    if (!is(*call.node, {"Loop", "Scan"})) return;
    const lower::Block& body = call.blocks[0];
    const size_t shift = is(*call.node, "Loop") ? 1 : 0;
    const int64_t carried = std::ssize(body.inputs) - integer_attribute(*call.node, "num_scan_inputs", 0);
    for (size_t i = shift; std::cmp_less(i, carried) && i < std::min(body.inputs.size(), body.outputs.size() + shift);
         ++i) {
      // Some exporters pass a loop its weights as a state that it hands on unchanged.
      use(operand(call, i), trace(body.outputs[i - shift]).origin == body.inputs[i] ? kLayerWeight : kInitialState);
    }
  }

  /// The uses that an operand has by its place alone, whatever the other operands are.
  void note_operator(const OperatorCall& call, uint32_t leads) {
    const onnx::Node& node = *call.node;
    const auto use_at = [&](std::initializer_list<size_t> indices, uint32_t uses) {
      for (const size_t index : indices) use(operand(call, index), uses);
    };
    if (is_norm(node)) {
      // A group norm is spelled as an instance norm by ones and zeros, and then the real scale.
      const bool is_spelled = is(node, "InstanceNormalization") && (leads & kToScaling) != 0 &&
                              operand(call, 0) != kNoSlot && resolved_.slots[call.inputs[0]].producer == "Reshape";
      use_at({1}, is_spelled ? kInFormula : kLayerWeight | kFactor);
      use_at({2}, is_spelled ? kInFormula : kLayerWeight);
    }
    if (is(node, {"PRelu", "CausalConvWithState"})) use_at({1, 2}, kLayerWeight);
    if (is(node, "CausalConvWithState")) use_at({3}, kInitialState);
    if (is(node, "Attention")) use_at({3}, kOnScores);
    if (node.domain == "com.microsoft" && (node.op_type == "Attention" || node.op_type == "MultiHeadAttention"))
      use_at({5}, kOnScores);
    if (is(node, "RotaryEmbedding")) use_at({1, 2}, kRotates);
    if (is(node, "Where")) use_at({1, 2}, (leads & kToSoftmax) != 0 ? kFills | kOnScores : kFills);
    if (is(node, "Pow")) use_at({1}, kInFormula);
    if (is(node, {"Min", "Max"}) || (is(node, "Add") && (leads & kToRoot) != 0)) use_at({0, 1}, kInFormula);
  }

  void note_layer(const OperatorCall& call, const Trace& data, uint32_t leads) {
    const onnx::Node& node = *call.node;
    const uint32_t context = (data.stage == Stage::Shares ? kAveraged : 0U) | ((leads & kToSine) != 0 ? kAngles : 0U);
    const uint32_t fused = fused_weight_inputs(node);
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (fused != 0) {
        // Its other inputs, such as a mask or a table of positions in the place of a residual, go by their values.
        const bool is_table = node.op_type == "EmbedLayerNormalization" && i < 5;
        if (lower::is_among(i, fused)) use(call.inputs[i], is_table ? kLookedUp : kLayerWeight);
      } else if (is(node, "Gather")) {
        use(call.inputs[i], kLookedUp);
      } else if (is_recurrent(node) && (i == 5 || i == 6)) {
        use(call.inputs[i], kInitialState);
      } else if (is(node, "Gemm") && i == 2) {
        use(call.inputs[i], kLayerBias | kAddend);
        note_partner(call.inputs[i], call.outputs[0]);
      } else {
        use(call.inputs[i], kLayerWeight | (i < 2 ? context : 0));
      }
    }
  }

  void note_partner(int slot, int partner) {
    if (is_static(slot)) found_.of_slot[traces_[slot].origin].partners.push_back(resolved_.slots[partner].name);
  }

  void note_elementwise_use(const OperatorCall& call, int partner, uint32_t leads) {
    const onnx::Node& node = *call.node;
    const bool is_arithmetic = adds(node) || scales(node);
    const bool concatenates = is(node, "Concat") && integer_attribute(node, "axis", 0) != 0;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const int slot = call.inputs[i];
      if (!is_static(slot)) continue;
      if (concatenates) found_.of_slot[traces_[slot].origin].is_concatenated = true;
      if (is_arithmetic || is(node, "Where")) note_partner(slot, partner);
      if (is_arithmetic) use(slot, uses_in_arithmetic(node, i, trace(partner), leads));
    }
  }

  static uint32_t uses_in_arithmetic(const onnx::Node& node, size_t index, const Trace& data, uint32_t leads) {
    const bool takes_away = index == 1 && is(node, {"Sub", "Div"});
    const bool precedes_layer = (leads & kToLayer) != 0;
    uint32_t uses = adds(node) ? kAddend : kFactor;
    if (data.is_raw && precedes_layer) uses |= takes_away ? kInputStatistic : kOnInput;
    if (data.follows_layer && !precedes_layer && (data.stage == Stage::Decoded || data.stage == Stage::Shares)) {
      uses |= kDecodes;
    }
    if (data.stage == Stage::Scores && (leads & kToSoftmax) != 0) uses |= kOnScores;
    if (adds(node)) {
      if (data.stage == Stage::Product && is(node, "Add")) uses |= kLayerBias;
      if (takes_away && (leads & kToScaling) != 0) uses |= kStandardizes;
      if (data.stage == Stage::Rescaled && !precedes_layer && (leads & kToOutput) != 0) uses |= kOutputStatistic;
    } else {
      if (data.stage == Stage::Centered) uses |= kStandardizes;
      // Keras rescales some inputs once more. With a shift, it would be a norm's own scale.
      if (data.stage == Stage::Standardized && !data.follows_layer && (leads & kToShift) == 0) uses |= kOnInput;
      if (data.stage == Stage::Shares) uses |= kAveraged;
      if (data.stage == Stage::Biased && !precedes_layer && (leads & kToLastShift) != 0) uses |= kOutputStatistic;
    }
    return uses;
  }

  /// Passes the uses of a static result on to the operands that it is computed from.
  void propagate_to_operands(const OperatorCall& call, uint32_t uses, uint32_t leads) {
    const onnx::Node& node = *call.node;
    const uint32_t statistics = uses & (kInputStatistic | kOnInput | kStandardizes | kOutputStatistic);
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const int other = operand(call, i == 0 ? 1 : 0);
      uint32_t own = uses & (kLayerWeight | kLayerBias);
      if (is(node, "Mul") && (uses & kLayerWeight) != 0) own |= kScalesWeights;
      if (moves_elements(node)) {
        own = is(node, "Gather") ? uses & ~kOnScores : uses;  // a table of relative positions starts as zeros
      } else if (takes_root(call) && i == 0) {
        own |= kVariance;
      } else if (is(node, {"Reciprocal", "Neg"}) || (is_arithmetic(node) && is_one_number(other)) || is(node, "Max")) {
        own |= statistics | (is(node, {"Add", "Max"}) ? uses & kVariance : 0);
      } else if (is(node, "Mul") && (leads & kToSubtrahend) != 0 && trace(other).has_root) {
        own = kStandardizes;  // a batch norm's mean, in bias − mean·factor
      } else if (is_product(node) && (uses & kLayerWeight) == 0) {
        own = i == 0 ? kInitialState : kLayerWeight;  // an unrolled recurrent layer's first step
        if ((leads & kToSine) != 0) own = kAngles;
      }
      if (reads_elements(call, i)) use(call.inputs[i], own);
    }
  }

  void note_leads(const OperatorCall& call, bool reads_data, uint32_t leads) {
    const onnx::Node& node = *call.node;
    const bool has_static = is_static(operand(call, 0)) || is_static(operand(call, 1));
    uint32_t own = moves_elements(node) ? leads : leads & kToLayer;
    if (reads_data && is_layer(call)) own = kToLayer;
    if (adds(node) || scales(node) || is(node, "Where")) own |= leads & kToSoftmax;
    if (is(node, "Softmax")) own |= kToSoftmax;
    if (takes_root(call)) own |= kToRoot;
    if (is(node, {"Sin", "Cos"})) own |= kToSine;
    if (scales(node) && has_static) own |= kToScaling;
    if (is(node, "Add") && has_static) own |= (leads & kToOutput) != 0 ? kToShift | kToLastShift : kToShift;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (reads_elements(call, i)) lead(call.inputs[i], own | (is(node, "Sub") && i == 1 ? kToSubtrahend : 0U));
    }
  }

  const lower::ResolvedModel& resolved_;
  std::vector<Trace> traces_;
  Uses found_;
};

}  // namespace

Uses find_uses(const lower::ResolvedModel& resolved) { return UseFinder(resolved).find(); }

}  // namespace burnish::edit
