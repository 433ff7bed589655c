#include "edit/nodes.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "edit/new_nodes.h"

namespace burnish::edit {

int64_t opset_of(const onnx::Model& model) {
  for (const onnx::Opset& opset : model.opsets) {
    if (opset.domain.empty() || opset.domain == "ai.onnx") return opset.version;
  }
  return 1;
}

bool is(const onnx::Node& node, std::initializer_list<std::string_view> operators) {
  return node.in_default_domain() && !node.outputs.empty() && !node.outputs[0].empty() &&
         std::find(operators.begin(), operators.end(), node.op_type) != operators.end();
}

bool is_arithmetic(const onnx::Node& node) { return is(node, {"Add", "Sub", "Mul", "Div"}) && node.inputs.size() == 2; }

bool is_elementwise(const onnx::Node& node) {
  return is(node, {"Identity", "Dropout",  "Cast",  "Relu", "LeakyRelu", "Elu",         "Selu",      "Celu",
                   "Gelu",     "Mish",     "Swish", "Clip", "Sigmoid",   "HardSigmoid", "HardSwish", "Tanh",
                   "Softplus", "Softsign", "Erf",   "Exp",  "Log",       "Sqrt",        "Abs",       "Neg"});
}

bool is_reshaping(const onnx::Node& node) { return is(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}); }

bool is_random(const onnx::Node& node) {
  return node.op_type.starts_with("Random") || is(node, {"Multinomial", "Bernoulli"});
}

const std::string& input_of(const onnx::Node& node, size_t slot) {
  static const std::string omitted;
  return slot < node.inputs.size() ? node.inputs[slot] : omitted;
}

std::string describe(const onnx::Node& node) {
  return fmt::format("{} node \"{}\"", node.op_type, node.name.empty() ? node.outputs.at(0) : node.name);
}

int64_t integer_attribute(const onnx::Node& node, std::string_view name, int64_t fallback) {
  const onnx::Attribute* attribute = node.find(name);
  return attribute != nullptr && attribute->ints.size() == 1 ? attribute->ints[0] : fallback;
}

float real_attribute(const onnx::Node& node, std::string_view name, float fallback) {
  const onnx::Attribute* attribute = node.find(name);
  return attribute != nullptr && attribute->floats.size() == 1 ? attribute->floats[0] : fallback;
}

void set_integer_attribute(onnx::Node& node, std::string name, int64_t value) {
  erase_attribute(node, name);
  node.attributes.push_back(integer_valued(std::move(name), value));
}

void erase_attribute(onnx::Node& node, std::string_view name) {
  std::erase_if(node.attributes, [&](const onnx::Attribute& attribute) { return attribute.name == name; });
}

Shape sizes_of(const std::vector<onnx::Dimension>& shape) {
  Shape sizes;
  for (const onnx::Dimension& dimension : shape) sizes.push_back(dimension.size);
  return sizes;
}

onnx::StoredTensor make_stored(std::string name, Tensor data) {
  onnx::StoredTensor tensor{.name = std::move(name)};
  set_elements(tensor, std::move(data));
  return tensor;
}

void set_elements(onnx::StoredTensor& tensor, Tensor data) {
  tensor.type = onnx::to_element_type(data.dtype());
  tensor.shape = data.shape();
  tensor.data = std::move(data);
  tensor.sparse = false;
}

std::optional<onnx::StoredTensor> constant_of(const onnx::Node& node) {
  if (!is(node, "Constant") || node.attributes.size() != 1) return std::nullopt;
  const onnx::Attribute& value = node.attributes[0];
  const std::string& name = node.outputs[0];
  using Kind = onnx::Attribute::Kind;
  if (!value.reference.empty()) return std::nullopt;
  if (value.kind == Kind::Float) return make_stored(name, Tensor({}, value.floats));
  if (value.kind == Kind::Int) return make_stored(name, Tensor({}, value.ints));
  if (value.kind == Kind::Floats) return make_stored(name, Tensor({std::ssize(value.floats)}, value.floats));
  if (value.kind == Kind::Ints) return make_stored(name, Tensor({std::ssize(value.ints)}, value.ints));
  if (value.kind != Kind::Tensor) return std::nullopt;
  onnx::StoredTensor tensor = value.tensors[0];
  tensor.name = name;
  return tensor;
}

onnx::Node make_constant_node(onnx::StoredTensor tensor) {
  onnx::Node node{.op_type = "Constant", .outputs = {std::exchange(tensor.name, "")}};
  node.attributes.push_back({.name = "value", .kind = onnx::Attribute::Kind::Tensor, .tensors = {std::move(tensor)}});
  return node;
}

const onnx::ValueInfo& find_output(const onnx::Model& model, const std::string& output) {
  std::string names;
  for (const onnx::ValueInfo& info : model.graph.outputs) {
    if (output.empty() || info.name == output) return info;
    names += (names.empty() ? "" : ", ") + info.name;
  }
  require(!names.empty(), "the model has no outputs; export it again");
  fail("the model has no output \"{}\"; its outputs are {}", output, names);
}

}  // namespace burnish::edit
