#include "edit/convert/inference.h"

#include <algorithm>
#include <unordered_set>

#include "edit/nodes.h"
#include "edit/scope.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

class InferenceSwitch {
 public:
  bool has_changed() const { return has_changed_; }

  void apply(onnx::Graph& graph, int64_t opset) {
    std::unordered_set<std::string> outputs;
    for (const onnx::ValueInfo& output : graph.outputs) outputs.insert(output.name);
    const std::unordered_set<std::string> gone = apply(graph.nodes, std::move(outputs), opset);
    std::erase_if(graph.value_info, [&](const onnx::ValueInfo& info) { return gone.contains(info.name); });
  }

  /// `read` starts as the values that leave these nodes. Returns those that are no longer computed.
  std::unordered_set<std::string> apply(std::vector<onnx::Node>& nodes, std::unordered_set<std::string> read,
                                        int64_t opset) {
    for (const onnx::Node& node : nodes) for_each_read(node, [&](const std::string& name) { read.insert(name); });
    std::unordered_set<std::string> gone;
    std::vector<onnx::Node> edited;
    for (onnx::Node& node : nodes) {
      onnx::for_each_subgraph(node, [&](onnx::Graph& inner) { apply(inner, opset); });
      if (is(node, {"BatchNormalization", "Dropout"})) switch_mode(node, opset);
      if (is(node, "BatchNormalization") && node.outputs.size() > 1) {
        // The extra outputs are a mean, a variance, and before opset 14 another such pair.
        for (size_t i = 1; i < node.outputs.size(); ++i) {
          if (read.contains(node.outputs[i])) {
            edited.push_back(
                {.op_type = "Identity", .inputs = {input_of(node, 4 - i % 2)}, .outputs = {node.outputs[i]}});
          } else {
            gone.insert(node.outputs[i]);
          }
        }
        node.outputs.resize(1);
        has_changed_ = true;
      }
      edited.push_back(std::move(node));
    }
    nodes = std::move(edited);
    return gone;
  }

 private:
  void switch_mode(onnx::Node& node, int64_t opset) {
    if (opset < 7 && integer_attribute(node, "is_test", 0) == 0) {
      set_integer_attribute(node, "is_test", 1);
      has_changed_ = true;
    }
    // One that refers to a function's attribute has no value of its own, and goes too.
    if (node.find("training_mode") != nullptr && integer_attribute(node, "training_mode", 1) != 0) {
      erase_attribute(node, "training_mode");
      has_changed_ = true;
    }
    if (is(node, "Dropout") && !input_of(node, 2).empty()) {
      node.inputs.resize(node.inputs[1].empty() ? 1 : 2);
      has_changed_ = true;
    }
  }

  bool has_changed_ = false;
};

}  // namespace

bool make_inference_model(onnx::Model& model) {
  InferenceSwitch edit;
  edit.apply(model.graph, opset_of(model));
  for (onnx::Function& function : model.functions) {
    const auto own = std::ranges::find_if(
        function.opsets, [](const onnx::Opset& opset) { return opset.domain.empty() || opset.domain == "ai.onnx"; });
    edit.apply(function.nodes, {function.outputs.begin(), function.outputs.end()},
               own != function.opsets.end() ? own->version : opset_of(model));
  }
  return edit.has_changed();
}

}  // namespace burnish::edit
