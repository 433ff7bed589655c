#include "edit/convert/opset.h"

#include <algorithm>

#include "base/error.h"
#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/order.h"
#include "edit/ranks.h"
#include "edit/scope.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

/// Before it, arithmetic broadcasts by other rules.
constexpr int64_t kOldestRaisedOpset = 7;

/// An attribute that became an input.
struct MovedAttribute {
  const char* op_type;
  const char* name;
  size_t slot;
  int64_t since;
};

constexpr MovedAttribute kMovedAttributes[] = {
    {"Upsample", "scales", 1, 9}, {"Slice", "starts", 1, 10},   {"Slice", "ends", 2, 10},
    {"Slice", "axes", 3, 10},     {"TopK", "k", 1, 10},         {"Clip", "min", 1, 11},
    {"Clip", "max", 2, 11},       {"Pad", "pads", 1, 11},       {"Pad", "value", 2, 11},
    {"Dropout", "ratio", 1, 12},  {"Squeeze", "axes", 1, 13},   {"Unsqueeze", "axes", 1, 13},
    {"Split", "split", 1, 13},    {"ReduceSum", "axes", 1, 13},
};

void move_attributes(onnx::Node& node, int64_t opset, Scope& scope) {
  for (const auto& [op_type, name, slot, since] : kMovedAttributes) {
    const onnx::Attribute* attribute = opset < since && is(node, op_type) ? node.find(name) : nullptr;
    if (attribute == nullptr) continue;
    const std::vector<float>& reals = attribute->floats;
    const Tensor value = attribute->kind == onnx::Attribute::Kind::Float ? Tensor(Shape{}, reals)
                         : !reals.empty()                                ? Tensor({std::ssize(reals)}, reals)
                                          : Tensor({std::ssize(attribute->ints)}, attribute->ints);
    if (value.size() > 0) scope.set_operand(node, slot, value, node.outputs[0] + "_" + name);
    erase_attribute(node, name);
  }
}

/// The old ones place a pixel at its corner. Their nearest neighbour is the one before when enlarging.
void raise_resize(onnx::Node& node, const Scope& scope) {
  const onnx::StoredTensor* scales = scope.stored(node.inputs.at(1));
  const onnx::Attribute* mode = node.find("mode");
  const bool is_nearest = mode == nullptr || mode->strings.at(0) == "nearest";
  const bool shrinks = scales != nullptr && std::ranges::min(scales->data.values<float>()) < 1;
  require(!is_nearest || !shrinks,
          "{} shrinks by rules that later opsets lack; export the model with opset 13 or newer", describe(node));
  node.op_type = "Resize";
  node.inputs.insert(node.inputs.begin() + 1, "");
  node.attributes.push_back(text_valued("coordinate_transformation_mode", "asymmetric"));
  if (is_nearest) node.attributes.push_back(text_valued("nearest_mode", "floor"));
}

/// The old ones work on their axis and all later ones together.
void raise_softmax(onnx::Node& node, std::optional<int64_t> rank, NewNodes& added) {
  const int64_t axis = integer_attribute(node, "axis", 1);
  if (axis == -1 || rank == axis + 1) return set_integer_attribute(node, "axis", axis);
  const std::string result = node.outputs[0], shape = added.add(result + "_shape", "Shape", {node.inputs[0]});
  node.inputs[0] = added.add(result + "_rows", "Flatten", {node.inputs[0]}, {integer_valued("axis", axis)});
  set_integer_attribute(node, "axis", 1);
  added.add_after(node, "Reshape").inputs.push_back(shape);
}

void raise_graph(Scope& scope, const Ranks* outer, int64_t opset) {
  const Ranks ranks(scope, outer);
  NewNodes added(scope);
  for (onnx::Node& node : scope.graph().nodes) {
    onnx::for_each_subgraph(node, [&](onnx::Graph& graph) {
      Scope inner(graph, scope);
      raise_graph(inner, &ranks, opset);
    });
    const onnx::Attribute* mapping = node.find("coordinate_transformation_mode");
    const bool has_no_successor = (is(node, "Scan") && opset < 9) ||
                                  (is(node, "BatchNormalization") && integer_attribute(node, "spatial", 1) == 0) ||
                                  (mapping != nullptr && mapping->strings.at(0) == "tf_half_pixel_for_nn");
    if (has_no_successor)
      fail("{} has no equal in opset 13; export the model with that or a newer one", describe(node));
    move_attributes(node, opset, scope);
    if (is(node, "BatchNormalization")) erase_attribute(node, "spatial");
    if (is(node, "Scatter")) node.op_type = "ScatterElements";
    if (is(node, {"Upsample", "Resize"}) && opset < 11) raise_resize(node, scope);
    if (is(node, {"Softmax", "LogSoftmax", "Hardmax"})) raise_softmax(node, ranks.of(node.inputs[0]), added);
  }
  added.finish();
}

}  // namespace

void raise_to_opset_13(onnx::Model& model) {
  const int64_t opset = opset_of(model);
  if (opset >= 13) return;
  require(opset >= kOldestRaisedOpset && model.functions.empty(),
          "the model has opset {}{}, which cannot be brought to opset 13; export it with that or a newer one", opset,
          model.functions.empty() ? "" : " and functions of its own");
  Scope scope(model);
  raise_graph(scope, nullptr, opset);
  for (onnx::Opset& imported : model.opsets) {
    if (imported.domain.empty() || imported.domain == "ai.onnx") imported.version = 13;
  }
  model.ir_version = std::max(model.ir_version, kIrVersionOfOpset13);
  sort_nodes(model);
}

}  // namespace burnish::edit
