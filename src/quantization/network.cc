#include "quantization/network.h"

#include <algorithm>
#include <unordered_set>

#include "base/rows.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/trace.h"

namespace burnish::quantization {
namespace {

/// Each use of shared weights is rounded for its own inputs, so more than these would make the file larger.
constexpr int kMostUsesOfWeights = 3;

std::string text_attribute(const onnx::Node& node, std::string_view name, const char* fallback) {
  const onnx::Attribute* attribute = node.find(name);
  return attribute != nullptr && attribute->strings.size() == 1 ? attribute->strings[0] : fallback;
}

bool has_same_channels(const Shape& a, const Shape& b) {
  return a.size() > 1 && b.size() > 1 && a[0] == b[0] && a[1] == b[1];
}

}  // namespace

/// Without VNNI, ONNX Runtime adds two products of a byte and a weight in 16 bits, which hold 2 · 255 · 64 and no more.
/// Its depthwise kernels widen first.
int Layer::weight_limit() const { return groups > 1 && groups == outputs() && depth() == taps ? 127 : 64; }

const std::string& name_of(const onnx::Node& node) { return node.name.empty() ? node.outputs.at(0) : node.name; }

Network::Network(onnx::Model model, const TensorMap& feeds)
    : model_(std::move(model)), kinds_(model_.graph.nodes.size(), NodeKind::Float) {
  for (const onnx::StoredTensor& tensor : model_.graph.initializers) {
    if (tensor.type == onnx::ElementType::Float32) stored_[tensor.name] = tensor.data;
  }
  for (const onnx::ValueInfo& input : model_.graph.inputs) stored_.erase(input.name);
  for (const onnx::Node& node : model_.graph.nodes) {
    if (const Tensor* weights = stored(edit::input_of(node, 1))) ++weight_uses_[weights->data()];
  }
  index_activations(feeds);
  for (size_t index = 0; index < node_count(); ++index) {
    const onnx::Node& own = node(index);
    if (kinds_[index] == NodeKind::Layer || own.outputs.empty() || !is_float(own.outputs[0])) continue;
    if (std::optional<Layer> layer = as_layer(index)) {
      for (const size_t part : {index, layer->bias_node.value_or(index)}) {
        kinds_[part] = NodeKind::Layer;
        layer_indices_[part] = layers_.size();
      }
      activations_[layer->input].channel_axis = channel_axis_of(*layer);
      activations_[layer->output].channel_axis = layer->is_convolution ? 1 : (*this)[layer->output].shape.size() - 1;
      layers_.push_back(std::move(*layer));
      continue;
    }
    kinds_[index] = is_chain(own) ? NodeKind::Chain : kind_in_bytes(own);
    if (kinds_[index] == NodeKind::Chain) activations_[own.outputs[0]].root = (*this)[data_inputs(index)[0]].root;
    if (kinds_[index] == NodeKind::Mixing) mixers_.push_back(index);
    if (kinds_[index] != NodeKind::Float) pass_on_axis(index);
  }
  mark_heads();
}

void Network::index_activations(const TensorMap& feeds) {
  const edit::Trace trace(model_, feeds);
  std::unordered_set<std::string> varying;
  const auto add = [&](const std::string& name, std::optional<size_t> producer) {
    varying.insert(name);
    const Value value = trace.value(name);
    if (!value) return;  // a sequence
    activations_[name] = {
        .shape = value.shape(), .is_float = value.dtype() == DType::Float32, .producer = producer, .root = name};
  };
  for (const auto& [name, feed] : feeds) add(name, std::nullopt);
  for (size_t index = 0; index < node_count(); ++index) {
    bool varies = false;
    edit::for_each_read(node(index), [&](const std::string& name) {
      varies |= varying.contains(name);
      if (!activations_.contains(name)) return;
      std::vector<size_t>& readers = activations_[name].readers;
      if (readers.empty() || readers.back() != index) readers.push_back(index);
    });
    for (const std::string& output : node(index).outputs) {
      if (varies && !output.empty()) add(output, index);
    }
  }
  for (const onnx::ValueInfo& output : model_.graph.outputs) {
    if (activations_.contains(output.name)) activations_[output.name].is_output = true;
  }
}

const Tensor* Network::stored(const std::string& name) const {
  const auto found = stored_.find(name);
  return found != stored_.end() ? &found->second : nullptr;
}

int64_t Network::channel_axis_of(const Layer& layer) const {
  return layer.is_convolution ? 1 : std::ssize((*this)[layer.input].shape) - 1;
}

std::vector<std::string> Network::data_inputs(size_t index) const {
  const onnx::Node& own = node(index);
  if (kinds_[index] != NodeKind::Chain && !edit::is(own, {"Add", "Mul", "Concat"})) return {own.inputs[0]};
  std::vector<std::string> names;
  std::ranges::copy_if(own.inputs, std::back_inserter(names), [&](const std::string& name) { return is_float(name); });
  return names;
}

bool Network::follows_softmax(const std::string& name) const {
  const std::optional<size_t> producer = (*this)[name].producer;
  if (!producer) return false;
  return kinds_[*producer] == NodeKind::Movement ? follows_softmax(node(*producer).inputs[0])
                                                 : edit::is(node(*producer), "Softmax");
}

std::optional<Layer> Network::as_layer(size_t index) const {
  const onnx::Node& own = node(index);
  const Tensor* weights = stored(edit::input_of(own, 1));
  if (!edit::is(own, {"Conv", "Gemm", "MatMul"}) || weights == nullptr || weights->size() == 0 ||
      !is_float(own.inputs[0]) || weight_uses_.at(weights->data()) > kMostUsesOfWeights) {
    return std::nullopt;
  }
  const Shape &shape = weights->shape(), &fed = (*this)[own.inputs[0]].shape;
  Layer layer{.node = index, .input = own.inputs[0], .output = own.outputs[0]};
  layer.is_convolution = edit::is(own, "Conv");
  if (layer.is_convolution) {
    layer.groups = edit::integer_attribute(own, "group", 1);
    layer.taps = element_count(shape, 2, shape.size());
    layer.weights = weights->reshaped({shape[0], weights->size() / shape[0]});
  } else {
    if (shape.size() != 2 || fed.size() < 2 || edit::integer_attribute(own, "transA", 0) != 0 ||
        edit::real_attribute(own, "alpha", 1) != 1 || edit::real_attribute(own, "beta", 1) != 1) {
      return std::nullopt;
    }
    layer.is_transposed = edit::integer_attribute(own, "transB", 0) == 0;
    layer.weights = layer.is_transposed ? swap_leading_axes(*weights) : *weights;
  }
  // The mean of a distribution, by which detectors decode their boxes.
  if (layer.outputs() == 1 && follows_softmax(layer.input)) return std::nullopt;

  const auto take_bias = [&](const std::string& name) {
    const Tensor* bias = stored(name);
    if (bias == nullptr || bias->size() != layer.outputs() || bias->shape().size() > fed.size() ||
        (!bias->shape().empty() && bias->shape().back() != layer.outputs())) {
      return false;
    }
    std::ranges::copy(bias->values<float>(), layer.bias.begin());
    return true;
  };
  layer.bias.resize(layer.outputs());
  if (!edit::input_of(own, 2).empty() && !take_bias(own.inputs[2])) return std::nullopt;
  const Activation& product = (*this)[layer.output];
  layer.multiplications = static_cast<double>(element_count(product.shape)) * layer.depth();
  if (edit::is(own, "MatMul") && product.readers.size() == 1 && !product.is_output) {
    const onnx::Node& next = node(product.readers[0]);
    if (edit::is(next, "Add") && (take_bias(next.inputs[0]) || take_bias(next.inputs[1]))) {
      layer.bias_node = product.readers[0];
      layer.output = next.outputs[0];
    }
  }
  return layer;
}

bool Network::is_chain(const onnx::Node& own) const {
  const bool is_function = edit::is_elementwise(own) || edit::is_arithmetic(own) ||
                           edit::is(own, {"Pow", "Min", "Max", "PRelu", "BatchNormalization"});
  if (!is_function || own.outputs.size() != 1) return false;
  std::string root;
  for (const std::string& name : own.inputs) {
    if (!activations_.contains(name)) continue;
    if (!is_float(name) || (!root.empty() && (*this)[name].root != root)) return false;
    root = (*this)[name].root;
  }
  return !root.empty() && (*this)[root].shape == (*this)[own.outputs[0]].shape;
}

NodeKind Network::kind_in_bytes(const onnx::Node& own) const {
  if (!is_float(edit::input_of(own, 0))) return NodeKind::Float;
  const auto all_float = [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(names, [&](const std::string& name) { return is_float(name); });
  };
  const Tensor* fill = stored(edit::input_of(own, 2));
  const bool pads_zeros =
      edit::is(own, "Pad") && (edit::input_of(own, 2).empty() || (fill != nullptr && fill->values<float>()[0] == 0));
  const bool repeats = edit::is(own, "Resize") && text_attribute(own, "mode", "nearest") == "nearest" &&
                       own.find("extrapolation_value") == nullptr;
  if (edit::is_reshaping(own) || edit::is(own, {"Transpose", "Split", "Slice", "MaxPool"}) || pads_zeros || repeats)
    return all_float(own.outputs) ? NodeKind::Movement : NodeKind::Float;
  // OpenVINO crashes on a quantized Concat that is only scaled, shifted or clamped before the next Q node, as in
  // DenseNet.
  const std::vector<size_t>& readers = (*this)[own.outputs[0]].readers;
  const auto rescales = [&](size_t reader) {
    const onnx::Node& next = node(reader);
    return edit::is(next, "BatchNormalization") || (edit::is(next, {"Relu", "Clip"}) && readers.size() > 1) ||
           (edit::is_arithmetic(next) && !all_float(next.inputs));
  };
  if (edit::is(own, "Concat") && std::ranges::any_of(readers, rescales)) return NodeKind::Float;
  const Shape &input = (*this)[own.inputs[0]].shape, &output = (*this)[own.outputs[0]].shape;
  const bool averages_places = edit::is(own, "ReduceMean") && input.size() == 4 && has_same_channels(input, output) &&
                               element_count(output, 2, output.size()) == 1;
  const bool mixes = averages_places || edit::is(own, {"AveragePool", "GlobalAveragePool"}) ||
                     (edit::is(own, {"Add", "Mul", "Concat"}) && all_float(own.inputs));
  return mixes ? NodeKind::Mixing : NodeKind::Float;
}

void Network::pass_on_axis(size_t index) {
  const onnx::Node& own = node(index);
  const Activation& input = (*this)[data_inputs(index)[0]];
  for (const std::string& name : own.outputs) {
    Activation& output = activations_[name];
    const bool keeps_axes =
        edit::is_reshaping(own)
            ? has_same_channels(input.shape, output.shape)
            : !edit::is(own, "Transpose") && (input.shape.size() == output.shape.size() || edit::is(own, "ReduceMean"));
    if (kinds_[index] == NodeKind::Chain || (input.channel_axis == 1 && keeps_axes))
      output.channel_axis = input.channel_axis;
  }
}

void Network::mark_heads() {
  std::unordered_set<std::string> exposed;
  const auto is_exposed = [&](const std::string& name) {
    return activations_.contains(name) && (exposed.contains(name) || (*this)[name].is_output || !is_float(name));
  };
  for (size_t index = node_count(); index-- > 0;) {
    if (kinds_[index] == NodeKind::Layer) {
      Layer& layer = layers_[layer_at(index)];
      layer.is_head = is_exposed(layer.output);
    } else if (!edit::is(node(index), {"Shape", "Size"}) && std::ranges::any_of(node(index).outputs, is_exposed)) {
      edit::for_each_read(node(index), [&](const std::string& name) { exposed.insert(name); });
    }
  }
}

double Network::work_of(size_t index) const {
  constexpr double kWorkOfElement = 40;
  const auto work_on = [&](const std::string& name) {
    return kWorkOfElement * static_cast<double>(element_count((*this)[name].shape));
  };
  if (kinds_[index] != NodeKind::Layer)
    return std::max(work_on(node(index).inputs[0]), work_on(node(index).outputs[0])) / 2;
  const Layer& layer = layers_[layer_at(index)];
  return layer.multiplications + work_on(layer.output);
}

std::optional<Bounds> Network::clamp_of(size_t index) const {
  const onnx::Node& own = node(index);
  if (kinds_[index] != NodeKind::Chain || !edit::is(own, {"Relu", "Clip"})) return std::nullopt;
  if (edit::is(own, "Relu")) return Bounds{.low = 0};
  Bounds bounds;
  for (const auto& [slot, bound] : {std::pair(1, &bounds.low), std::pair(2, &bounds.high)}) {
    const std::string& name = edit::input_of(own, slot);
    if (name.empty()) continue;
    if (stored(name) == nullptr || stored(name)->size() != 1) return std::nullopt;
    *bound = stored(name)->values<float>()[0];
  }
  return bounds.low <= 0 && bounds.high > 0 ? std::optional(bounds) : std::nullopt;
}

std::optional<size_t> Network::clamp_after(const std::string& name) const {
  const Activation& value = (*this)[name];
  if (value.readers.size() != 1 || value.is_output || !clamp_of(value.readers[0])) return std::nullopt;
  return value.readers[0];
}

}  // namespace burnish::quantization
