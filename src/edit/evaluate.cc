#include "edit/evaluate.h"

#include <algorithm>

#include "base/error.h"
#include "edit/nodes.h"
#include "engine/compile.h"
#include "engine/staged_run.h"
#include "lower/lower.h"

namespace burnish::edit {
namespace {

constexpr int kMaxDepth = 8;
constexpr size_t kMaxValueBytes = size_t{1} << 31;

// Lowering holds some types, such as int4, in wider ones: storing its result would change the model's types.
bool makes_plain_tensors(const onnx::Node& node) {
  return std::all_of(node.attributes.begin(), node.attributes.end(), [](const onnx::Attribute& attribute) {
    const bool names_type = attribute.name == "to" || attribute.name == "dtype" || attribute.name == "output_datatype";
    if (names_type) return attribute.ints.size() == 1 && to_dtype(static_cast<onnx::ElementType>(attribute.ints[0]));
    return attribute.graphs.empty() && (attribute.tensors.empty() || to_dtype(attribute.tensors[0].type));
  });
}

bool can_evaluate(const onnx::Node& node) {
  // Other engines recognize a quantized layer by these nodes around it.
  const bool marks_quantization = is(node, {"QuantizeLinear", "DequantizeLinear"});
  return node.in_default_domain() && !node.inputs.empty() && !is_random(node) && !is(node, "Dropout") &&
         !marks_quantization && makes_plain_tensors(node);
}

std::shared_ptr<onnx::Model> model_of(onnx::Node node, const std::vector<Tensor>& operands, const onnx::Model& whole) {
  auto model = std::make_shared<onnx::Model>(onnx::Model{.ir_version = whole.ir_version, .opsets = whole.opsets});
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!operands[slot]) continue;
    node.inputs[slot] = fmt::format("input {}", slot);
    model->graph.initializers.push_back(make_stored(node.inputs[slot], operands[slot]));
  }
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    if (node.outputs[slot].empty()) continue;
    node.outputs[slot] = fmt::format("output {}", slot);
    model->graph.outputs.push_back({node.outputs[slot]});
  }
  model->graph.nodes.push_back(std::move(node));
  return model;
}

}  // namespace

std::vector<Tensor> Evaluator::run(const onnx::Node& node, const std::vector<Tensor>& operands, size_t max_bytes) {
  if (!can_evaluate(node)) return {};
  poll_interrupt();
  if (runtime_ == nullptr) runtime_ = engine::open_runtime({.threads = 1});
  try {
    const lower::Lowerer lowerer(model_of(node, operands, scope_.model()));
    const GraphPtr graph = engine::new_graph();
    engine::PlanCache programs(1);
    engine::StagedRun staged(*runtime_, programs, nullptr);
    const Values outputs = lowerer.lower(*graph, {}, staged).outputs;
    size_t bytes = 0;
    for (const Value output : outputs) bytes += output.size() * size_of(output.dtype());
    return bytes <= max_bytes ? staged.finish(outputs) : std::vector<Tensor>();
  } catch (const Error&) {
    return {};  // the node stays, and reports its fault if it is ever run
  }
}

Tensor Evaluator::value_of(const std::string& name, int depth) {
  if (const onnx::StoredTensor* stored = scope_.stored(name)) return stored->data;
  const onnx::Node* node = scope_.producer(name);
  if (node == nullptr || node->outputs.size() != 1 || depth > kMaxDepth) return {};
  if (const auto known = known_.find(name); known != known_.end()) return known->second;
  std::vector<Tensor> operands;
  for (const std::string& input : node->inputs) {
    operands.push_back(value_of(input, depth + 1));
    if (!operands.back() && !input.empty()) return {};
  }
  const std::vector<Tensor> results = run(*node, operands, kMaxValueBytes);
  return known_[name] = results.empty() ? Tensor() : results[0];
}

}  // namespace burnish::edit
