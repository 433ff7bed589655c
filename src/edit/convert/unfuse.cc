#include "edit/convert/unfuse.h"

#include <algorithm>

#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/order.h"
#include "edit/scope.h"
#include "edit/storage.h"
#include "lower/operator.h"

namespace burnish::edit {
namespace {

/// From here on, Clip and Slice take their settings as inputs, and Equal takes any type.
constexpr int64_t kOldestUnfusedOpset = 11;

bool is_fused_layer(const onnx::Node& node) {
  return node.domain == "com.microsoft" && !node.outputs.empty() && !node.outputs[0].empty() &&
         (node.op_type == "FusedConv" || node.op_type == "FusedGemm" || node.op_type == "EmbedLayerNormalization");
}

bool has_parameter(std::string_view activation, std::string_view name) {
  const bool has_beta = activation == "HardSigmoid" || activation == "ScaledTanh" || activation == "ParametricSoftplus";
  if (name == "beta") return has_beta;
  if (name == "gamma" || activation == "Selu") return activation == "Selu";
  return has_beta || activation == "Elu" || activation == "LeakyRelu" || activation == "ThresholdedRelu";
}

class Unfuser {
 public:
  explicit Unfuser(onnx::Model& model) : scope_(model), added_(scope_) {}

  void run() {
    for (onnx::Node& node : scope_.graph().nodes) {
      if (is_fused_layer(node)) node.op_type.starts_with("Fused") ? split_layer(node) : split_embedding(node);
    }
    added_.finish();
  }

 private:
  std::string add(const std::string& op, std::vector<std::string> inputs, const std::string& stem) {
    return added_.add(stem + "_" + op, op, std::move(inputs));
  }

  void split_layer(onnx::Node& node) {
    const onnx::Attribute* named = node.find("activation");
    const std::string activation = named != nullptr && named->strings.size() == 1 ? named->strings[0] : "Identity";
    const onnx::Attribute* listed = node.find("activation_params");
    const std::vector<float> parameters = listed != nullptr ? listed->floats : std::vector<float>();
    const onnx::StoredTensor* weights = scope_.stored(input_of(node, 1));
    const bool clips = activation == "Clip";
    const bool is_standard = activation != "Silu" && (activation != "HardSwish" || opset_of(scope_.model()) >= 14);
    if (!is_standard || !lower::operators().contains({"", activation})) return;
    if (clips && (parameters.size() != 2 || weights == nullptr)) return;

    const std::string result = node.outputs[0];
    onnx::Node& last = added_.add_after(node, activation);
    if (!input_of(node, 3).empty()) last.inputs[0] = add("Add", {last.inputs[0], node.inputs[3]}, result);
    const DType dtype = clips ? weights->data.dtype() : DType::Float32;
    for (size_t i = 0; i < std::min<size_t>(parameters.size(), 2); ++i) {
      if (clips)
        last.inputs.push_back(added_.store(result + "_bound", Tensor({}, std::vector{parameters[i]}).as(dtype)));
      if (!clips) last.attributes.push_back(real_valued(i == 0 ? "alpha" : "beta", parameters[i]));
    }
    for (const std::string name : {"alpha", "beta", "gamma"}) {
      if (node.find("activation_" + name) != nullptr && has_parameter(activation, name))
        last.attributes.push_back(real_valued(name, real_attribute(node, "activation_" + name, 0)));
    }
    std::erase_if(node.attributes, [](const onnx::Attribute& given) { return given.name.starts_with("activation"); });
    node.inputs.resize(std::min<size_t>(node.inputs.size(), 3));
    node.op_type.erase(0, std::string_view("Fused").size());
    node.domain.clear();
  }

  void split_embedding(onnx::Node& node) {
    enum : size_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask, kPositionIds };
    const auto input = [&](size_t slot) { return input_of(node, slot); };
    const auto is_read = [&](size_t slot) {
      return slot < node.outputs.size() && scope_.reads(node.outputs[slot]) > 0;
    };
    if ((is_read(1) && input(kMask).empty()) || input(kSegments).empty() != input(kSegmentIds).empty()) return;
    const std::string stem = node.outputs[0];
    const auto list_of = [&](int64_t number) {
      return added_.store(stem + "_index", Tensor({1}, std::vector{number}));
    };

    if (is_read(1)) {
      const std::string one = added_.store(stem + "_one", Tensor({}, std::vector<int32_t>{1}));
      const std::string counted = added_.cast(stem + "_Cast", add("Equal", {input(kMask), one}, stem), DType::Int32);
      onnx::Node& lengths = added_.add({.op_type = "ReduceSum", .inputs = {counted}, .outputs = {node.outputs[1]}});
      set_integer_attribute(lengths, "keepdims", 0);
      if (opset_of(scope_.model()) >= 13) {
        lengths.inputs.push_back(list_of(1));
      } else {
        lengths.attributes.push_back(list_valued("axes", {1}));
      }
    }
    std::string places;
    if (input(kPositionIds).empty()) {
      const std::string length = add("Gather", {add("Shape", {input(kIds)}, stem), list_of(1)}, stem);
      places = add("Slice", {input(kPositions), list_of(0), length}, stem);
    } else {
      places = add("Gather", {input(kPositions), input(kPositionIds)}, stem);
    }
    std::string total = add("Add", {add("Gather", {input(kWords), input(kIds)}, stem), places}, stem);
    if (!input(kSegments).empty())
      total = add("Add", {total, add("Gather", {input(kSegments), input(kSegmentIds)}, stem)}, stem);
    if (is_read(2)) added_.add({.op_type = "Identity", .inputs = {total}, .outputs = {node.outputs[2]}});
    node = {.op_type = "LayerNormalization",
            .name = node.name,
            .inputs = {total, input(kGamma), input(kBeta)},
            .outputs = {stem},
            .attributes = {real_valued("epsilon", real_attribute(node, "epsilon", 1e-12F))}};
  }

  Scope scope_;
  NewNodes added_;
};

}  // namespace

bool has_fused_layers(const onnx::Model& model) { return std::ranges::any_of(model.graph.nodes, is_fused_layer); }

void unfuse_layers(onnx::Model& model) {
  if (!has_fused_layers(model) || opset_of(model) < kOldestUnfusedOpset) return;
  Unfuser(model).run();
  sort_nodes(model);
  finalize(model);
}

}  // namespace burnish::edit
