#include "quantization/prepare.h"

#include <algorithm>

#include "edit/convert/dequantize.h"
#include "edit/convert/float16.h"
#include "edit/convert/opset.h"
#include "edit/convert/unfuse.h"
#include "edit/defaults.h"
#include "edit/optimize/optimize.h"
#include "edit/optimize/passes.h"
#include "edit/order.h"
#include "edit/storage.h"
#include "train/checkpoint/checkpoint.h"

namespace burnish::quantization {

onnx::Model prepare(onnx::Model model, const std::vector<std::string>& kept, const RunContext& context) {
  training::strip_checkpoint(model);
  edit::sort_nodes(model);
  edit::unfuse_layers(model);
  onnx::Graph& graph = model.graph;
  const std::unordered_set<std::string> defaults = edit::find_defaults(model);
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) {
    return !defaults.contains(input.name) &&
           std::ranges::count(graph.initializers, input.name, &onnx::StoredTensor::name) > 0;
  });
  model.ir_version = std::max<int64_t>(model.ir_version, edit::kIrVersionOfOpset13);
  for (const std::string& name : kept) {
    if (std::ranges::count(graph.outputs, name, &onnx::ValueInfo::name) == 0) graph.outputs.push_back({.name = name});
  }
  edit::keeping_defaults(model, defaults, [&](onnx::Model& edited) {
    if (edit::dequantize(edited))
      context.note(
          "The model is quantized already, so its rounded weights are the start; its float source would do better");
    edit::lift_constants(edited);
    edit::widen_float16(edited);
    edit::raise_to_opset_13(edited);
    edit::optimize(edited);
    edit::lift_constants(edited);
  });
  return model;
}

onnx::Model finish(onnx::Model model, size_t outputs) {
  model.graph.outputs.resize(outputs);
  edit::keeping_defaults(model, edit::find_defaults(model), [](onnx::Model& edited) {
    edit::remove_dead_code(edited);
    edit::share_equal_initializers(edited);
    edit::finalize(edited);
  });
  return model;
}

}  // namespace burnish::quantization
