#include "private_api/inspect.h"

#include <algorithm>

#include "api/model_access.h"
#include "autodiff/autodiff.h"
#include "base/error.h"
#include "base/numbers.h"
#include "edit/nodes.h"
#include "edit/weights.h"
#include "engine/compile.h"
#include "engine/staged_run.h"
#include "graph/ops.h"
#include "lower/lower.h"
#include "lower/weights.h"
#include "onnx/io.h"
#include "onnx/walk.h"

namespace burnish {
namespace {

// For open sizes after the first. It suits images and sequences alike; nothing is computed at this size.
constexpr int64_t kTrialSize = 64;

// Why the model has no gradient, as far as lowering it without any data shows.
std::optional<std::string> missing_gradients(onnx::Model model, const Inspection& found) {
  const GraphPtr graph = engine::new_graph();
  Values weights;
  Values outputs;
  try {
    std::map<std::string, Value> inputs;
    for (TensorInfo input : found.inputs) {
      for (int64_t& size : input.shape) size = size >= 0 ? size : &size == input.shape.data() ? 1 : kTrialSize;
      inputs[input.name] = graph->input(input.name, input.dtype, input.shape);
    }
    lower::Options options;
    options.variable = [&](const std::string& name, const Tensor& stored) {
      if (stored.shape().empty()) return Value();
      const DType dtype = stored.dtype() == DType::Float16 ? DType::Float32 : stored.dtype();
      return weights.emplace_back(graph->input(name, dtype, stored.shape()));
    };
    const auto runtime = engine::open_runtime({.threads = 1});
    engine::ProgramCache programs(1);
    engine::StagedRun constants(*runtime, programs, [](Value) -> Tensor { fail("the graph depends on the data"); });
    const lower::Lowerer lowerer(std::make_shared<const onnx::Model>(std::move(model)));
    outputs = lowerer.lower(*graph, inputs, constants, options).outputs;
  } catch (const Error&) {
    return std::nullopt;
  }
  std::erase_if(outputs, [](Value output) { return !is_float(output.dtype()); });
  for (Value& output : outputs) output = cast(output, DType::Float32);
  try {
    autodiff::gradients(outputs, outputs, weights);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

std::vector<std::string> training_obstacles(onnx::Model model, const Inspection& found) {
  if (!found.cannot_run.empty()) return {"what cannot run cannot train either"};
  const auto quantizes = [](const auto& entry) { return entry.first.ends_with("QuantizeLinear"); };
  if (std::any_of(found.operators.begin(), found.operators.end(), quantizes)) {
    return {"the model is quantized, and no gradient passes its rounding; train the float model that it was made from"};
  }
  if (found.weights.empty()) return {"no stored float tensor has a gradient; export the model with its weights"};
  const std::optional<std::string> message = missing_gradients(std::move(model), found);
  std::vector<std::string> lines;
  for (size_t start = 0; message && start < message->size(); start += lines.back().size() + 1) {
    lines.push_back(message->substr(start, message->find('\n', start) - start));
  }
  return lines;
}

}  // namespace

Inspection inspect(const Model& model) {
  onnx::Model inner = *ModelAccess::unwrap(model);
  Inspection found{.ir_version = inner.ir_version,
                   .opset = edit::opset_of(inner),
                   .inputs = model.inputs(),
                   .outputs = model.outputs()};
  onnx::for_each_node(inner.graph, [&](const onnx::Node& node) {
    ++found.operators[node.in_default_domain() ? node.op_type : node.domain + "." + node.op_type];
  });
  try {
    found.cannot_run = lower::unsupported_parts(inner);
    edit::untie_weights(inner);
    for (const auto& [name, tensor] : lower::candidate_weights(inner)) {
      found.weights.push_back({name, tensor.dtype(), tensor.shape(), std::vector<std::string>(tensor.shape().size())});
    }
  } catch (const ModelError& error) {
    found.cannot_run.emplace_back(error.what());
  }
  found.cannot_train = training_obstacles(std::move(inner), found);
  return found;
}

ModelSize measure(const Model& model) {
  const auto inner = ModelAccess::unwrap(model);
  ModelSize size{.bytes = static_cast<int64_t>(onnx::stored_bytes(*inner))};
  onnx::for_each_node(inner->graph, [&](const onnx::Node&) { ++size.nodes; });
  return size;
}

}  // namespace burnish
