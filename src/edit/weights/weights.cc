#include "edit/weights/weights.h"

#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "edit/magnitude.h"
#include "edit/nodes.h"
#include "edit/storage.h"
#include "edit/weights/exported_weights.h"
#include "edit/weights/roles.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

void replace_elements(onnx::StoredTensor& stored, const Tensor& wanted) {
  if (stored.shape != wanted.shape()) {
    fail("\"{}\" has the shape {}, not {}; give it a tensor of that shape", stored.name, to_string(stored.shape),
         to_string(wanted.shape()));
  }
  Tensor converted = wanted.as(stored.data.dtype());
  if (converted.dtype() == DType::Float16 && is_float(wanted.dtype()) && std::isinf(largest_magnitude(converted))) {
    const double largest = largest_magnitude(wanted);
    require(std::isinf(largest),
            "\"{}\" now holds {:.3g}, more than the file's float16 can; lower the learning rate, or start from a "
            "float32 model",
            stored.name, largest);
  }
  set_elements(stored, std::move(converted));
}

}  // namespace

void untie_weights(onnx::Model& model) {
  mark_roles(model, lift_constants(model));
  separate_merged_parameters(model);
  restore_dropped_biases(model);
  tie_transposed_tables(model);
  join_weight_copies(model);
  finalize(model);
}

TensorMap stored_tensors(const onnx::Model& model) {
  TensorMap tensors;
  const auto add = [&](const onnx::StoredTensor& tensor) {
    if (onnx::to_dtype(tensor.type)) tensors.emplace(tensor.name, tensor.data);
  };
  onnx::for_each_graph(model.graph, [&](const onnx::Graph& graph) {
    for (const onnx::StoredTensor& tensor : graph.initializers) add(tensor);
    for (const onnx::Node& node : graph.nodes) {
      if (const auto tensor = constant_of(node)) add(*tensor);
    }
  });
  return tensors;
}

void replace_tensors(onnx::Model& model, const TensorMap& tensors) {
  std::set<std::string> replaced;
  const auto replace = [&](onnx::StoredTensor& stored) {
    const auto wanted = tensors.find(stored.name);
    if (wanted == tensors.end() || !onnx::to_dtype(stored.type)) return false;
    replace_elements(stored, wanted->second);
    replaced.insert(stored.name);
    return true;
  };
  onnx::for_each_graph(model.graph, [&](onnx::Graph& graph) {
    for (onnx::StoredTensor& tensor : graph.initializers) replace(tensor);
    for (onnx::Node& node : graph.nodes) {
      auto tensor = constant_of(node);
      if (tensor && replace(*tensor)) node.attributes = make_constant_node(std::move(*tensor)).attributes;
    }
  });
  for (const auto& [name, tensor] : tensors) {
    require(replaced.contains(name), "the model stores no tensor \"{}\"; `burnish inspect` lists its weights", name);
  }
}

}  // namespace burnish::edit
