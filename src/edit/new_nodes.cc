#include "edit/new_nodes.h"

#include <algorithm>

#include "edit/nodes.h"

namespace burnish::edit {

onnx::Attribute integer_valued(std::string name, int64_t value) {
  return {.name = std::move(name), .kind = onnx::Attribute::Kind::Int, .ints = {value}};
}

onnx::Attribute list_valued(std::string name, std::vector<int64_t> values) {
  return {.name = std::move(name), .kind = onnx::Attribute::Kind::Ints, .ints = std::move(values)};
}

onnx::Attribute real_valued(std::string name, float value) {
  return {.name = std::move(name), .kind = onnx::Attribute::Kind::Float, .floats = {value}};
}

onnx::Attribute text_valued(std::string name, std::string value) {
  return {.name = std::move(name), .kind = onnx::Attribute::Kind::String, .strings = {std::move(value)}};
}

onnx::Node& NewNodes::add(onnx::Node node) { return nodes_.emplace_back(std::move(node)); }

std::string NewNodes::add(const std::string& stem, std::string op, std::vector<std::string> inputs,
                          std::vector<onnx::Attribute> attributes) {
  std::string result = scope_.fresh_name(stem);
  add({.op_type = std::move(op),
       .inputs = std::move(inputs),
       .outputs = {result},
       .attributes = std::move(attributes)});
  return result;
}

std::string NewNodes::cast(const std::string& stem, const std::string& value, DType dtype) {
  return add(stem, "Cast", {value}, {integer_valued("to", static_cast<int64_t>(onnx::to_element_type(dtype)))});
}

std::string NewNodes::store(const std::string& stem, Tensor values, std::optional<Role> role) {
  std::string name = scope_.fresh_name(stem);
  onnx::StoredTensor tensor = make_stored(name, std::move(values));
  mark_role(tensor, role);
  scope_.add_initializer(std::move(tensor));
  return name;
}

onnx::Node& NewNodes::add_after(onnx::Node& layer, std::string op) {
  const std::string result = layer.outputs[0];
  layer.outputs[0] = scope_.fresh_name(result + "_sums");
  return add({.op_type = std::move(op), .inputs = {layer.outputs[0]}, .outputs = {result}});
}

void NewNodes::finish() { std::ranges::move(nodes_, std::back_inserter(scope_.graph().nodes)); }

}  // namespace burnish::edit
