// Reading and making the small parts of a model.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "onnx/model.h"

namespace burnish::edit {

/// Of the default domain.
int64_t opset_of(const onnx::Model& model);

/// Whether the node is one of these operators of the default domain, with a first output.
bool is(const onnx::Node& node, std::initializer_list<std::string_view> operators);
inline bool is(const onnx::Node& node, std::string_view name) { return is(node, {name}); }
/// Add, Sub, Mul or Div, with its two operands.
bool is_arithmetic(const onnx::Node& node);
/// Whether the first output has the shape of the first input, and each element depends on that input's alone.
bool is_elementwise(const onnx::Node& node);
/// Whether the first output is the first input under another shape.
bool is_reshaping(const onnx::Node& node);
/// Whether it draws random numbers. Dropout, which does so only in training mode, does not count.
bool is_random(const onnx::Node& node);

/// "" if the node omits it.
const std::string& input_of(const onnx::Node& node, size_t slot);
/// Such as `Conv node "stem/conv"`.
std::string describe(const onnx::Node& node);

int64_t integer_attribute(const onnx::Node& node, std::string_view name, int64_t fallback);
float real_attribute(const onnx::Node& node, std::string_view name, float fallback);
void set_integer_attribute(onnx::Node& node, std::string name, int64_t value);
void erase_attribute(onnx::Node& node, std::string_view name);

/// An open size is -1.
Shape sizes_of(const std::vector<onnx::Dimension>& shape);

onnx::StoredTensor make_stored(std::string name, Tensor data);
/// Keeps the tensor's name, place and documentation.
void set_elements(onnx::StoredTensor& tensor, Tensor data);
/// What a Constant node of numbers holds, under the name of its output.
std::optional<onnx::StoredTensor> constant_of(const onnx::Node& node);
onnx::Node make_constant_node(onnx::StoredTensor tensor);

/// The main graph's first output if `output` is "". Throws Error if the model has none of that name.
const onnx::ValueInfo& find_output(const onnx::Model& model, const std::string& output);

}  // namespace burnish::edit
