#include "api/boundary.h"

#include "api/model_access.h"
#include "lower/resolved_model.h"

namespace burnish {

Boundary::Boundary(const Model& model) {
  const std::shared_ptr<const onnx::Model> file = ModelAccess::outline(model);
  for (const onnx::ValueInfo& input : file->graph.inputs) {
    if (input.type == onnx::ElementType::String) strings.insert(input.name);
    if (auto map = onnx::input_map(*file, input)) maps[input.name] = std::move(*map);
  }
  std::vector<std::string> undeclared;
  for (const onnx::ValueInfo& output : file->graph.outputs) {
    if (auto map = onnx::output_map(*file, output)) {
      maps[output.name] = std::move(*map);
    } else if (output.type == onnx::ElementType::String) {
      strings.insert(output.name);
    } else if (output.type == onnx::ElementType::Undefined) {
      undeclared.push_back(output.name);
    }
  }
  if (undeclared.empty()) return;
  try {
    const lower::ResolvedModel resolved = lower::resolve_model(*file);
    for (const std::string& name : undeclared) {
      if (resolved.slots[resolved.names.at(name)].type == onnx::ElementType::String) strings.insert(name);
    }
  } catch (const ModelError&) {
    return;  // whatever runs the model reports its fault
  }
}

}  // namespace burnish
