#include "edit/heads/flat_targets.h"

#include "edit/heads/head.h"
#include "edit/nodes.h"
#include "edit/scope.h"

namespace burnish::edit {
namespace {

void set_output_width(onnx::Model& model, int64_t width) {
  Scope scope(model);
  onnx::ValueInfo& output = model.graph.outputs[0];
  scope.set_operand(*scope.producer(output.name), 1, Tensor({2}, Shape{-1, width}), output.name + "_shape");
  if (output.shape && output.shape->size() == 2) output.shape->back() = {width};
}

}  // namespace

bool unflatten_targets(onnx::Model& model) {
  if (model.graph.outputs.size() != 1) return false;
  const Scope scope(model);
  const onnx::Node* last = scope.producer(model.graph.outputs[0].name);
  const onnx::StoredTensor* shape =
      last != nullptr && is(*last, "Reshape") ? scope.stored(input_of(*last, 1)) : nullptr;
  const bool is_flat = shape != nullptr && shape->type == onnx::ElementType::Int64 &&
                       std::ranges::equal(shape->data.values<int64_t>(), Shape{-1, 1});
  const std::optional<Head> head = is_flat ? head_if_any(model, "") : std::nullopt;
  if (!head || head->classes == 1) return false;
  set_output_width(model, head->classes);
  return true;
}

void flatten_targets(onnx::Model& model) { set_output_width(model, 1); }

}  // namespace burnish::edit
