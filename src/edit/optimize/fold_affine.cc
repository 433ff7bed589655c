// A node that computes x·scale + offset, with one constant pair for each channel, disappears into the layer before it.
#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "edit/magnitude.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/ranks.h"
#include "edit/weights/roles.h"
#include "kernels/fold_batch_norm.h"

namespace burnish::edit {
namespace {

// Scaling weights that other nodes read too needs a copy of them. Above this size, that is done only to fold a batch
// norm.
constexpr size_t kLargestCopiedWeights = 1024;

using Numbers = std::vector<double>;

struct Affine {
  Numbers scale;
  Numbers offset;
};

struct Layer {
  onnx::Node* product = nullptr;
  /// The node and the operand that hold the bias, or can. Absent for a MatMul without an Add.
  onnx::Node* adder = nullptr;
  size_t bias_slot = 2;
  Tensor weights;
  int64_t channels = 0;
  /// Of the result, where known, and counted from the end.
  std::optional<int64_t> rank;
  int64_t channel_axis = -1;

  onnx::Node& last() const { return adder != nullptr ? *adder : *product; }
};

bool all_equal(const Numbers& numbers, double value) {
  return std::all_of(numbers.begin(), numbers.end(), [&](double number) { return number == value; });
}

// The channels' place in the layer's weights, and the scale for each of them there.
std::pair<kernels::FoldShape, Numbers> spread_over_weights(const Layer& layer, const Numbers& scale) {
  const onnx::Node& node = *layer.product;
  const Shape& shape = layer.weights.shape();
  const int64_t others = layer.weights.size() / layer.channels;
  if (is(node, "Conv") || (is(node, "Gemm") && integer_attribute(node, "transB", 0) != 0)) {
    return {{1, layer.channels, others}, scale};
  }
  if (!is(node, "ConvTranspose")) return {{others, layer.channels, 1}, scale};
  // [inputs, outputs of one group, ...]: the input decides which group's outputs these are.
  const int64_t group_inputs = shape[0] / (layer.channels / shape[1]);
  Numbers spread;
  for (int64_t input = 0; input < shape[0]; ++input) {
    const auto group = scale.begin() + input / group_inputs * shape[1];
    spread.insert(spread.end(), group, group + shape[1]);
  }
  return {{1, shape[0] * shape[1], element_count(shape, 2, shape.size())}, spread};
}

class AffineFolder {
 public:
  AffineFolder(Scope& scope, const Ranks& ranks, ThreadPool& pool)
      : scope_(scope), ranks_(ranks), pool_(pool), opset_(opset_of(scope.model())) {}

  void fold_all() {
    for (onnx::Node& node : scope_.graph().nodes) fold(node);
    std::erase_if(scope_.graph().value_info, [&](const auto& info) { return reshaped_.contains(info.name); });
  }

 private:
  void fold(onnx::Node& node) {
    if (!is(node, "BatchNormalization") && !is_arithmetic(node)) return;
    if (is(node, "BatchNormalization")) flatten_before_product(input_of(node, 0));
    const size_t slot = is(node, {"Add", "Mul"}) && constant(node.inputs[0]) ? 1 : 0;
    const std::optional<Layer> layer = layer_behind(input_of(node, slot));
    if (!layer) return;
    const auto affine = is_arithmetic(node) ? of_arithmetic(node, 1 - slot, *layer) : of_batch_norm(node, *layer);
    if (affine) apply(*affine, node, *layer);
  }

  // A float tensor that is stored, or stored as float16 and widened.
  Tensor constant(const std::string& name) const {
    const onnx::Node* cast = scope_.producer(name);
    const bool is_widened = cast != nullptr && is(*cast, "Cast") &&
                            integer_attribute(*cast, "to", 0) == static_cast<int>(onnx::ElementType::Float32);
    const onnx::StoredTensor* stored = scope_.stored(is_widened ? input_of(*cast, 0) : name);
    if (stored == nullptr || !is_float(stored->data.dtype())) return {};
    return is_widened ? stored->data.as(DType::Float32) : stored->data;
  }

  // Of what `constant` finds.
  std::optional<Role> role_of(const std::string& name) const {
    const onnx::Node* cast = scope_.producer(name);
    const onnx::StoredTensor* stored = scope_.stored(cast != nullptr && is(*cast, "Cast") ? input_of(*cast, 0) : name);
    return stored != nullptr ? marked_role(*stored) : std::nullopt;
  }

  void set_operand(onnx::Node& node, size_t slot, const Tensor& tensor, const std::string& stem,
                   std::optional<Role> role) {
    scope_.set_operand(node, slot, tensor, stem);
    std::vector<onnx::StoredTensor>& initializers = scope_.graph().initializers;
    mark_role(initializers[scope_.stored(node.inputs[slot]) - initializers.data()], role);
  }

  onnx::Node* sole_source(const std::string& name) const {
    return scope_.reads(name) == 1 ? scope_.producer(name) : nullptr;
  }

  // A batch norm over tokens reads Flatten(MatMul(x, w)). As MatMul(Flatten(x), w), that can become a Gemm.
  void flatten_before_product(const std::string& value) {
    onnx::Node* flatten = sole_source(value);
    if (flatten == nullptr || !is(*flatten, "Flatten")) return;
    onnx::Node* product = sole_source(input_of(*flatten, 0));
    if (product == nullptr || !is(*product, "MatMul") || constant(input_of(*product, 1)).shape().size() != 2) return;
    const int64_t axis = integer_attribute(*flatten, "axis", 1);
    if (axis != -1 && ranks_.of(product->outputs[0]) != axis + 1) return;
    reshaped_.insert(product->outputs[0]);
    std::swap(*flatten, *product);
    std::swap(flatten->outputs, product->outputs);
    std::swap(flatten->inputs[0], product->inputs[0]);
  }

  std::optional<Layer> layer_behind(const std::string& value) const {
    onnx::Node* node = sole_source(value);
    if (node == nullptr || !is(*node, "Add") || node->inputs.size() != 2) return layer_of(node);
    const size_t bias_slot = constant(node->inputs[0]) ? 0 : 1;
    std::optional<Layer> layer = layer_of(sole_source(node->inputs[1 - bias_slot]));
    if (!layer || layer->adder != nullptr || !per_channel(*node, bias_slot, *layer)) return std::nullopt;
    layer->adder = node;
    layer->bias_slot = bias_slot;
    return layer;
  }

  std::optional<Layer> layer_of(onnx::Node* node) const {
    if (node == nullptr || !is(*node, {"Conv", "ConvTranspose", "Gemm", "MatMul"})) return std::nullopt;
    Layer layer{.product = node, .adder = node, .weights = constant(input_of(*node, 1))};
    const Shape& shape = layer.weights.shape();
    if (layer.weights.size() == 0 || shape.size() < 2) return std::nullopt;
    if (is(*node, "MatMul")) {
      layer.adder = nullptr;
      layer.channels = shape.back();
      layer.rank = ranks_.of(node->outputs[0]);
    } else if (is(*node, "Gemm")) {
      layer.channels = shape[integer_attribute(*node, "transB", 0) != 0 ? 0 : 1];
      layer.rank = ranks_.of(node->outputs[0]);
    } else {
      const int64_t groups = integer_attribute(*node, "group", 1);
      if (groups < 1 || shape[0] % groups != 0) return std::nullopt;
      layer.channels = is(*node, "Conv") ? shape[0] : shape[1] * groups;
      layer.rank = std::ssize(shape);
      layer.channel_axis = 1 - std::ssize(shape);
    }
    return layer;
  }

  // An operand's number for each channel, if it varies along no other axis and gives the result no new one.
  std::optional<Numbers> per_channel(const onnx::Node& node, size_t slot, const Layer& layer) const {
    const Tensor operand = constant(node.inputs[slot]);
    const Shape& shape = operand.shape();
    if (!operand || std::ssize(shape) > layer.rank.value_or(1)) return std::nullopt;
    if (operand.size() == 1) return Numbers(layer.channels, elements_of<double>(operand)[0]);
    // Before opset 7, an attribute may say where the operand's first axis belongs.
    int64_t first_axis = -std::ssize(shape);
    if (opset_ < 7 && node.find("axis") != nullptr) {
      const int64_t axis = integer_attribute(node, "axis", -1);
      if (!layer.rank || axis < 0) return std::nullopt;
      first_axis = axis - *layer.rank;
    }
    if (first_axis > layer.channel_axis || layer.channel_axis - first_axis >= std::ssize(shape)) return std::nullopt;
    if (shape[layer.channel_axis - first_axis] != layer.channels || operand.size() != layer.channels)
      return std::nullopt;
    return elements_of<double>(operand);
  }

  std::optional<Affine> of_arithmetic(const onnx::Node& node, size_t slot, const Layer& layer) const {
    std::optional<Numbers> operand = per_channel(node, slot, layer);
    if (!operand || role_of(node.inputs[slot]) == Role::Mask) return std::nullopt;
    for (double& number : *operand) number = is(node, "Sub") ? -number : is(node, "Div") ? 1 / number : number;
    if (is(node, {"Add", "Sub"})) return Affine{Numbers(layer.channels, 1), *operand};
    const bool is_copied = !scope_.is_private(layer.product->inputs[1]);
    if (is_copied && layer.weights.bytes() > kLargestCopiedWeights) return std::nullopt;
    return Affine{*operand, Numbers(layer.channels, 0)};
  }

  std::optional<Affine> of_batch_norm(const onnx::Node& node, const Layer& layer) const {
    const bool is_training = integer_attribute(node, "training_mode", 0) != 0 ||
                             std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                                         [](const std::string& statistic) { return !statistic.empty(); });
    if (is_training || layer.rank != 1 - layer.channel_axis) return std::nullopt;
    const kernels::BatchNormParameters parameters{.mean = constant(input_of(node, 3)),
                                                  .variance = constant(input_of(node, 4)),
                                                  .gamma = constant(input_of(node, 1)),
                                                  .beta = constant(input_of(node, 2)),
                                                  .epsilon = real_attribute(node, "epsilon", 1e-5F)};
    if (!parameters.mean || !parameters.variance || !parameters.gamma || !parameters.beta) return std::nullopt;
    try {
      const kernels::FoldedNorm folded = kernels::fold_parameters(parameters, layer.channels);
      return Affine{elements_of<double>(folded.scale), elements_of<double>(folded.bias)};
    } catch (const Error&) {
      return std::nullopt;  // statistics for each position, or a variance with no root
    }
  }

  // Absent where the type cannot hold the result.
  Tensor scaled_weights(const Layer& layer, const Numbers& scale) const {
    const auto [shape, spread] = spread_over_weights(layer, scale);
    Tensor scaled = uninitialized_tensor(layer.weights.dtype(), layer.weights.shape());
    kernels::scale_channels(layer.weights, shape, Tensor({shape.channels}, spread), scaled, pool_);
    const double largest = largest_magnitude(scaled);
    const bool fades = scaled.dtype() == DType::Float16 && largest < kSmallestNormalFloat16 && !all_equal(scale, 0);
    return std::isinf(largest) || fades ? Tensor() : scaled;
  }

  // Absent where the old bias is not a constant that fits, or the type cannot hold the result.
  Tensor shifted_bias(const Layer& layer, const std::string& name, const Affine& affine) const {
    const Tensor old = name.empty() ? Tensor(DType::Float64, {}) : constant(name);
    if (!old) return {};
    // Gemm's may also differ from row to row, and be one number for a whole row.
    Shape shape = old.shape().empty() ? Shape{1} : old.shape();
    const int64_t columns = std::exchange(shape.back(), layer.channels);
    if (columns != 1 && columns != layer.channels) return {};
    const double factor = is(*layer.product, "Gemm") ? real_attribute(*layer.product, "beta", 1) : 1;
    const Numbers numbers = elements_of<double>(old);
    Tensor bias(DType::Float64, shape);
    for (int64_t i = 0; double& number : bias.values<double>()) {
      const int64_t channel = i % layer.channels;
      number = factor * numbers[columns == 1 ? i / layer.channels : i] * affine.scale[channel] + affine.offset[channel];
      ++i;
    }
    bias = bias.as(layer.weights.dtype());
    return std::isinf(largest_magnitude(bias)) ? Tensor() : bias;
  }

  void apply(const Affine& affine, onnx::Node& node, Layer layer) {
    onnx::Node& product = *layer.product;
    const std::string weights_name = product.inputs[1];
    const std::string old_bias = layer.adder != nullptr ? input_of(*layer.adder, layer.bias_slot) : "";
    const bool scales = !all_equal(affine.scale, 1);
    const bool has_bias = !old_bias.empty() || !all_equal(affine.offset, 0);
    const Tensor weights = scales ? scaled_weights(layer, affine.scale) : layer.weights;
    const Tensor bias = has_bias ? shifted_bias(layer, old_bias, affine) : Tensor();
    if (!weights || (has_bias && !bias) || role_of(old_bias) == Role::Mask) return;
    if (has_bias && layer.adder == nullptr) {
      // A MatMul has no bias. Between two matrices it can become a Gemm; otherwise an Add has to stay.
      if (layer.rank != 2 || weights.shape().size() != 2 || ranks_.of(product.inputs[0]) == 1) return;
      product.op_type = "Gemm";
      layer.adder = &product;
    }

    // The bias learns if the old one did, or if a weight moves into it.
    std::optional<Role> bias_role = old_bias.empty() ? Role::Constant : role_of(old_bias);
    const auto is_weight = [&](const std::string& name) { return role_of(name) == Role::Weight; };
    if (std::ranges::any_of(node.inputs, is_weight)) bias_role = Role::Weight;
    if (scales) set_operand(product, 1, weights, weights_name + "_folded", role_of(weights_name));
    if (has_bias) set_operand(*layer.adder, layer.bias_slot, bias, bias_name(weights_name), bias_role);
    if (has_bias && is(*layer.adder, {"Gemm", "Add"})) {
      erase_attribute(*layer.adder, "beta");
      if (opset_ < 7) set_integer_attribute(*layer.adder, "broadcast", 1);
    }
    scope_.absorb(layer.last(), node);
  }

  static std::string bias_name(const std::string& weights) {
    constexpr std::string_view kEnding = "weight";
    return weights.ends_with(kEnding) ? weights.substr(0, weights.size() - kEnding.size()) + "bias" : weights + "_bias";
  }

  Scope& scope_;
  const Ranks& ranks_;
  ThreadPool& pool_;
  int64_t opset_;
  /// Values whose declared shapes no longer hold.
  std::unordered_set<std::string> reshaped_;
};

}  // namespace

void fold_affine_nodes(onnx::Model& model) {
  ThreadPool pool(1);
  // A scope's entry is only read while the graphs inside it are visited.
  std::unordered_map<const Scope*, std::unique_ptr<Ranks>> ranks;
  for_each_scope(model, [&](Scope& scope) {
    const Ranks* outer = ranks[scope.outer()].get();
    AffineFolder folder(scope, *(ranks[&scope] = std::make_unique<Ranks>(scope, outer)), pool);
    folder.fold_all();
  });
}

}  // namespace burnish::edit
