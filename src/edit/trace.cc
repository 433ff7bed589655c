#include "edit/trace.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "edit/nodes.h"
#include "engine/compile.h"

namespace burnish::edit {
Trace::Trace(const onnx::Model& model, TensorMap feeds)
    : lowerer_(std::make_shared<onnx::Model>(model)),
      runtime_(engine::open_runtime({.threads = 1})),
      graph_(engine::new_graph()),
      feeds_(std::move(feeds)),
      stages_(*runtime_, programs_, [this](Value input) { return feeds_.at(input.node().attrs<InputAttrs>().name); }) {
  std::map<std::string, Value> inputs;
  for (const auto& [name, feed] : feeds_)
    values_[name] = inputs[name] = graph_->input(name, feed.dtype(), feed.shape());
  lower::Options options;
  for (const onnx::StoredTensor& tensor : model.graph.initializers) {
    if (onnx::to_dtype(tensor.type)) options.outputs.push_back(tensor.name);
  }
  for (const onnx::Node& node : model.graph.nodes) {
    if (contains(node.op_type, "Sequence") && !is(node, {"SequenceAt", "ConcatFromSequence"})) continue;
    std::ranges::copy_if(node.outputs, std::back_inserter(options.outputs),
                         [](const std::string& name) { return !name.empty(); });
  }
  const Values lowered = lowerer_.lower(*graph_, inputs, stages_, options).outputs;
  for (size_t i = 0; i < lowered.size(); ++i) values_[options.outputs[i]] = lowered[i];
}

Shape Trace::shape(const std::string& name) const {
  return values_.contains(name) ? Shape(values_.at(name).shape()) : Shape();
}

bool Trace::is_float(const std::string& name) const {
  return values_.contains(name) && burnish::is_float(values_.at(name).dtype());
}

std::vector<Tensor> Trace::values(const std::vector<std::string>& names) {
  Values wanted;
  for (const std::string& name : names) wanted.push_back(values_.at(name));
  std::vector<Tensor> tensors = stages_.finish(wanted);
  for (Tensor& tensor : tensors) tensor = tensor.as(DType::Float32);
  return tensors;
}

}  // namespace burnish::edit
