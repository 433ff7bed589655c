#include "edit/convert/dequantize.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "edit/convert/unfuse.h"
#include "edit/evaluate.h"
#include "edit/metadata/metadata.h"
#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/order.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

/// (levels − zero point) · scale. Each of those two has one element, or one for each entry of `axis`.
Tensor real_values(const Tensor& levels, const Tensor& scale, const Tensor& zero_point, int64_t axis) {
  Tensor result = levels.as(DType::Float32).clone();
  const Tensor scales = scale.as(DType::Float32);
  const Tensor zeros = zero_point ? zero_point.as(DType::Float32) : Tensor(DType::Float32, {});
  const Shape& shape = levels.shape();
  const bool is_per_axis = std::max(scales.size(), zeros.size()) > 1;
  const int64_t inner =
      is_per_axis ? element_count(shape, normalize_axis(axis, std::ssize(shape)) + 1, shape.size()) : 1;
  for (int64_t i = 0; float& value : result.values<float>()) {
    const int64_t entry = i++ / inner;
    value = (value - zeros.values<float>()[entry % zeros.size()]) * scales.values<float>()[entry % scales.size()];
  }
  return result;
}

struct Levels {
  Tensor scale;
  Tensor zero_point;
};

class Dequantizer {
 public:
  explicit Dequantizer(onnx::Model& model) : scope_(model), evaluator_(scope_), added_(scope_) {
    for (onnx::Node& node : model.graph.nodes) {
      for (const std::string& input : node.inputs) readers_[input] = &node;
    }
  }

  bool run() {
    for (onnx::Node& node : scope_.graph().nodes) {
      if (node.domain == "com.microsoft") prefer_standard_form(node);
      if (is(node, "QuantizeLinear")) {
        drop_quantization(node);
      } else if (is(node, "DequantizeLinear")) {
        drop_dequantization(node);
      } else if (is(node, {"QLinearConv", "QLinearMatMul"})) {
        widen_static_layer(node);
      } else if (is(node, {"ConvInteger", "MatMulInteger"})) {
        widen_dynamic_layer(node);
      } else if (node.domain == "com.microsoft" && !node.outputs.empty()) {
        widen_runtime_operator(node);
      } else if (holds_reals_.contains(input_of(node, 0)) && !is(node, {"Shape", "Size"})) {
        pass_reals_on(node);
      }
    }
    added_.finish();
    return has_changed_;
  }

 private:
  Tensor constant(const onnx::Node& node, size_t slot) {
    return input_of(node, slot).empty() ? Tensor() : evaluator_.value_of(node.inputs[slot]);
  }

  std::string store(std::string name, Tensor values) {
    if (name.ends_with("_quantized")) name.erase(name.rfind('_'));
    return added_.store(name, std::move(values));
  }

  void become(onnx::Node& node, const char* op, std::vector<std::string> inputs) {
    if (op != std::string_view("Conv")) node.attributes.clear();
    node.op_type = op;
    node.inputs = std::move(inputs);
    has_changed_ = true;
  }

  /// Quantizers leave out a ReLU or a ReLU6 where the range of the levels does its work. `node` takes `value` there.
  /// Without a zero point, the type of the levels is not known, and so neither is their range.
  void limit(onnx::Node& node, const std::string& value, const Tensor& scale, const Tensor& zero_point) {
    constexpr float kRelu6 = 6;
    constexpr int64_t kBoundsAsInputs = 11;
    if (scale.size() != 1 || zero_point.size() != 1) return become(node, "Identity", {value});
    const float steps = std::ldexp(1.F, 8 * static_cast<int>(zero_point.bytes())) - 1;
    const bool is_signed = zero_point.dtype() == DType::Int8 || zero_point.dtype() == DType::Int16;
    const float lowest = is_signed ? -(steps + 1) / 2 : 0;
    if (zero_point.as(DType::Float32).values<float>()[0] != lowest) return become(node, "Identity", {value});
    const bool ends_at_six = std::abs(scale.as(DType::Float32).values<float>()[0] * steps - kRelu6) < 1e-3F;
    if (!ends_at_six || opset_of(scope_.model()) < kBoundsAsInputs) return become(node, "Relu", {value});
    become(node, "Clip",
           {value, store("zero", Tensor(DType::Float32, {})), store("six", Tensor({}, std::vector{kRelu6}))});
  }

  /// Such as a MaxPool on the levels.
  void pass_reals_on(onnx::Node& node) {
    const Levels levels = holds_reals_.at(node.inputs[0]);
    if (const Tensor fill = is(node, "Pad") ? constant(node, 2) : Tensor();
        fill && levels.scale && levels.scale.size() == 1) {
      node.inputs[2] = store(node.inputs[2], real_values(fill, levels.scale, levels.zero_point, 0));
    }
    for (const std::string& output : node.outputs) holds_reals_[output] = levels;
  }

  /// Absent if it is not stored, or of a type that a Tensor cannot hold.
  Tensor zero_point_of(const onnx::Node& quantizer) {
    if (!input_of(quantizer, 2).empty()) return constant(quantizer, 2);
    const auto type = static_cast<onnx::ElementType>(integer_attribute(quantizer, "output_dtype", 0));
    const std::optional<DType> dtype = type == onnx::ElementType::Undefined ? DType::UInt8 : onnx::to_dtype(type);
    return dtype ? Tensor(*dtype, {}) : Tensor();
  }

  void drop_quantization(onnx::Node& node) {
    const Tensor scale = constant(node, 1);
    if (!scale || !readers_.contains(node.outputs[0])) return;
    const onnx::Node* source = scope_.producer(node.inputs[0]);
    const bool may_hide_relu =
        source != nullptr && is(*source, {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "BatchNormalization"});
    holds_reals_[node.outputs[0]] = {scale, constant(node, 2)};
    const std::string value = node.inputs[0];
    may_hide_relu ? limit(node, value, scale, zero_point_of(node)) : become(node, "Identity", {value});
  }

  void drop_dequantization(onnx::Node& node) {
    if (holds_reals_.contains(node.inputs[0])) return become(node, "Identity", {node.inputs[0]});
    const Tensor scale = constant(node, 1);
    if (scale && widen_lookup(node, scale)) return;
    const onnx::StoredTensor* levels = scope_.stored(node.inputs[0]);
    if (levels == nullptr || !scale || scale.shape().size() > 1 || integer_attribute(node, "block_size", 0) != 0)
      return;
    const Tensor reals = real_values(levels->data, scale, constant(node, 2), integer_attribute(node, "axis", 1));
    become(node, "Identity", {store(node.inputs[0], reals.as(scale.dtype()))});
  }

  /// A table of embeddings is looked up first, and only those rows are dequantized. Returns whether `node` does that.
  bool widen_lookup(onnx::Node& node, const Tensor& scale) {
    onnx::Node* lookup = scope_.producer(node.inputs[0]);
    if (lookup == nullptr || !is(*lookup, "Gather") || scope_.reads(node.inputs[0]) != 1) return false;
    const onnx::StoredTensor* levels = scope_.stored(input_of(*lookup, 0));
    if (levels == nullptr) return false;
    const bool has_scale_for_each_column = levels->shape.size() == 2 && scale.shape() == Shape{levels->shape[1]} &&
                                           integer_attribute(node, "axis", 1) == -1 &&
                                           integer_attribute(*lookup, "axis", 0) == 0;
    if (scale.size() != 1 && !has_scale_for_each_column) return false;
    const Tensor reals = real_values(levels->data, scale, constant(node, 2), -1);
    lookup->inputs[0] = store(lookup->inputs[0], reals.as(scale.dtype()));
    become(node, "Identity", {node.inputs[0]});
    return true;
  }

  void widen_static_layer(onnx::Node& node) {
    enum { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };
    const bool is_conv = is(node, "QLinearConv");
    const Tensor levels = constant(node, kW), scale = constant(node, kWScale), x_scale = constant(node, kXScale);
    const Tensor y_scale = constant(node, kYScale), y_zero = constant(node, kYZero);
    if (!holds_reals_.contains(node.inputs[kX]) || !scale || !x_scale || !y_scale) return;
    std::vector<std::string> inputs = {node.inputs[kX], node.inputs[kW]};
    if (levels) inputs[1] = store(inputs[1], real_values(levels, scale, constant(node, kWZero), is_conv ? 0 : -1));
    if (const Tensor bias = constant(node, kBias))
      inputs.push_back(store(node.inputs[kBias], real_values(real_values(bias, scale, {}, 0), x_scale, {}, 0)));
    become(node, is_conv ? "Conv" : "MatMul", inputs);
    limit_result(node, y_scale, y_zero);
  }

  /// ONNX Runtime has three of the standard operators in its own domain as well.
  static void prefer_standard_form(onnx::Node& node) {
    const bool is_last = node.op_type == "NhwcMaxPool" ||
                         (node.op_type.starts_with("QLinear") && integer_attribute(node, "channels_last", 0) != 0);
    require<ModelError>(!is_last,
                        "the model's quantized layers have been laid out for one processor; use the file that ONNX "
                        "Runtime optimized, or save it at ORT_ENABLE_EXTENDED");
    if (node.op_type != "QuantizeLinear" && node.op_type != "DequantizeLinear" && node.op_type != "QLinearConv") return;
    erase_attribute(node, "channels_last");
    node.domain.clear();
  }

  /// Replaces the levels in one input by their numbers. Returns whether all three operands are stored.
  bool widen_operand(onnx::Node& node, size_t slot, size_t scale_slot, size_t zero_slot) {
    const Tensor levels = constant(node, slot), scale = constant(node, scale_slot);
    if (!levels || !scale) return input_of(node, slot).empty();
    node.inputs[slot] =
        store(node.inputs[slot], real_values(levels, scale, constant(node, zero_slot), -1).as(scale.dtype()));
    return true;
  }

  /// The float value that a DynamicQuantizeLinear makes the first input of; "" if there is none.
  std::string unquantized_input(const onnx::Node& node) const {
    const onnx::Node* quantizer = scope_.producer(input_of(node, 0));
    return quantizer != nullptr && is(*quantizer, "DynamicQuantizeLinear") ? quantizer->inputs[0] : "";
  }

  void widen_fused_product(onnx::Node& node) {
    const bool takes_floats = node.op_type == "DynamicQuantizeMatMul";
    const std::string x = takes_floats ? input_of(node, 0) : unquantized_input(node);
    // The graph optimizer gives the two scales in either order.
    const size_t scale = takes_floats || !constant(node, 3) ? 2 : 3;
    if (x.empty() || !widen_operand(node, 1, scale, takes_floats ? 3 : 5)) return;
    if (const std::string bias = input_of(node, takes_floats ? 4 : 6); !bias.empty())
      added_.add_after(node, "Add").inputs.push_back(bias);
    node.domain.clear();
    become(node, "MatMul", {x, input_of(node, 1)});
  }

  void widen_attention(onnx::Node& node) {
    const std::string x = unquantized_input(node);
    if (x.empty() || !widen_operand(node, 1, 4, 7)) return;
    node.inputs = {x, input_of(node, 1), input_of(node, 2), input_of(node, 5), input_of(node, 8)};
    node.op_type = "Attention";
    has_changed_ = true;
  }

  void widen_embedding(onnx::Node& node) {
    constexpr size_t kFirstTable = 2, kMask = 7, kToScale = 6, kToZeroPoint = 11;
    for (size_t slot = kFirstTable; slot < kMask; ++slot) {
      require<ModelError>(widen_operand(node, slot, slot + kToScale, slot + kToZeroPoint),
                          "the tables of {} are not stored; use the model's float source", describe(node));
    }
    node.inputs.resize(kMask + 1);
    node.op_type = "EmbedLayerNormalization";
    has_changed_ = true;
  }

  /// Its matrices are stored transposed, with a scale for each direction or for each of its columns.
  void widen_lstm(onnx::Node& node) {
    constexpr size_t kInputsOfLstm = 8;
    std::vector<std::string> inputs = node.inputs;
    inputs.resize(kInputsOfLstm);
    for (const size_t slot : {1, 2}) {
      const Tensor levels = constant(node, slot), scale = constant(node, 6 + 2 * slot);
      if (!levels || !scale || levels.shape().size() != 3) return;
      const onnx::Node transpose{.op_type = "Transpose",
                                 .inputs = {inputs[slot]},
                                 .outputs = {"rows"},
                                 .attributes = {list_valued("perm", {0, 2, 1})}};
      const Tensor rows = evaluator_.run(transpose, {levels}, levels.bytes()).at(0);
      const Tensor reals = real_values(rows.reshaped({scale.size(), rows.size() / std::max<int64_t>(scale.size(), 1)}),
                                       scale, constant(node, 7 + 2 * slot), 0);
      inputs[slot] = store(inputs[slot], reals.reshaped(rows.shape()));
    }
    node.domain.clear();
    node.op_type = "LSTM";
    node.inputs = std::move(inputs);
    has_changed_ = true;
  }

  void widen_runtime_operator(onnx::Node& node) {
    const std::string& op = node.op_type;
    if (op == "DynamicQuantizeMatMul" || op == "MatMulIntegerToFloat") return widen_fused_product(node);
    if (op == "QAttention") return widen_attention(node);
    if (op == "QEmbedLayerNormalization") return widen_embedding(node);
    if (op == "DynamicQuantizeLSTM") return widen_lstm(node);
    if (op == "QGemm" || op.starts_with("QLinear")) widen_static_operator(node);
  }

  /// ONNX Runtime's QLinearAdd and the like. Each tensor among the inputs is followed by its scale and zero point.
  void widen_static_operator(onnx::Node& node) {
    const bool is_gemm = node.op_type == "QGemm";
    const std::string op = is_gemm ? "Gemm" : node.op_type.substr(std::string_view("QLinear").size());
    const int64_t axis = integer_attribute(node, "transB", 0) != 0 ? 0 : 1;
    std::vector<std::string> inputs;
    if (op == "Where") inputs.push_back(input_of(node, 0));
    size_t slot = op == "Concat" ? 2 : inputs.size();
    for (; slot + 3 <= (is_gemm ? 6 : node.inputs.size()); slot += 3) {
      const bool is_real = holds_reals_.contains(input_of(node, slot));
      const Tensor levels = is_real ? Tensor() : constant(node, slot);
      const Tensor scale = constant(node, slot + 1);
      if (!scale || (!levels && !is_real)) return;
      inputs.push_back(levels ? store(node.inputs[slot], real_values(levels, scale, constant(node, slot + 2), axis))
                              : node.inputs[slot]);
    }
    if (const Tensor bias = is_gemm ? constant(node, slot++) : Tensor()) {
      const Tensor alpha({}, std::vector{real_attribute(node, "alpha", 1)});
      const Tensor scaled = real_values(real_values(bias, constant(node, 4), {}, -1), constant(node, 1), {}, 0);
      inputs.push_back(store(node.inputs[slot - 1], real_values(scaled, alpha, {}, 0)));
    }
    if (op == "Concat") slot = 0;
    const Tensor y_scale = constant(node, slot), y_zero = constant(node, slot + 1);
    for (const char* own : {"channels_last", "opset"}) erase_attribute(node, own);
    // Before opset 13, a Softmax without an axis would take 1.
    if (op == "Softmax") set_integer_attribute(node, "axis", integer_attribute(node, "axis", -1));
    node.domain.clear();
    node.op_type = op;
    node.inputs = std::move(inputs);
    if (y_scale && (is_gemm || op == "Add")) return limit_result(node, y_scale, y_zero);
    holds_reals_[node.outputs[0]] = {y_scale, y_zero};
  }

  void limit_result(onnx::Node& node, const Tensor& y_scale, const Tensor& y_zero) {
    holds_reals_[node.outputs[0]] = {y_scale, y_zero};
    onnx::Node& after = added_.add_after(node, "Identity");
    limit(after, node.outputs[0], y_scale, y_zero);
  }

  /// DynamicQuantizeLinear, the layer, a Cast, and a product with both scales.
  void widen_dynamic_layer(onnx::Node& node) {
    const onnx::Node* quantizer = scope_.producer(node.inputs[0]);
    const onnx::Node* cast = sole_reader(node.outputs[0], "Cast");
    onnx::Node* product = cast != nullptr ? sole_reader(cast->outputs[0], "Mul") : nullptr;
    if (quantizer == nullptr || !is(*quantizer, "DynamicQuantizeLinear") || product == nullptr) return;
    const onnx::Node* scales = scope_.producer(product->inputs[product->inputs[0] == cast->outputs[0] ? 1 : 0]);
    if (scales == nullptr || !is(*scales, "Mul")) return;
    const Tensor levels = constant(node, 1),
                 scale = constant(*scales, scales->inputs[0] == quantizer->outputs[1] ? 1 : 0);
    if (!levels || !scale) return;
    const bool is_conv = is(node, "ConvInteger");
    const std::string weights = store(node.inputs[1], real_values(levels, scale, constant(node, 3), is_conv ? 0 : -1));
    product->attributes = node.attributes;
    product->name = node.name;
    become(*product, is_conv ? "Conv" : "MatMul", {quantizer->inputs[0], weights});
  }

  onnx::Node* sole_reader(const std::string& value, std::string_view op) const {
    const auto reader = readers_.find(value);
    return reader != readers_.end() && scope_.reads(value) == 1 && is(*reader->second, op) ? reader->second : nullptr;
  }

  Scope scope_;
  Evaluator evaluator_;
  NewNodes added_;
  std::unordered_map<std::string, onnx::Node*> readers_;
  /// Values that were levels, and are now the numbers that those stood for.
  std::unordered_map<std::string, Levels> holds_reals_;
  bool has_changed_ = false;
};

}  // namespace

bool dequantize(onnx::Model& model) {
  const auto quantizes = [](const onnx::Node& node) {
    return node.op_type == "DequantizeLinear" || node.op_type.starts_with("DynamicQuantize") ||
           node.op_type == "QEmbedLayerNormalization";
  };
  if (std::ranges::none_of(model.graph.nodes, quantizes)) return false;
  onnx::Model edited = model;
  mark_roles(edited, lift_constants(edited));
  Dequantizer dequantizer(edited);
  if (!dequantizer.run()) return false;
  edited.graph.value_info.clear();
  sort_nodes(edited);
  unfuse_layers(edited);
  lift_constants(edited);
  remove_dead_code(edited);
  finalize(edited);
  erase_metadata(edited, "onnx.infer");  // ONNX Runtime's quantizer marks its files so
  model = std::move(edited);
  return true;
}

}  // namespace burnish::edit
