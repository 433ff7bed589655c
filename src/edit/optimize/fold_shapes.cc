// Where a file fixes the sizes of all inputs, lowering knows the shape of every value.
#include <algorithm>

#include "base/error.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/scope.h"
#include "engine/compile.h"
#include "graph/walk.h"
#include "lower/lower.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

class ConstantsOnly : public lower::ConstantEvaluator {
 public:
  Tensor evaluate(Value wanted, FunctionRef<Values()> /*live*/) override {
    require(wanted.is_constant(), "a shape depends on the data");
    return evaluate_constant(wanted);
  }
};

/// The inputs that a caller may feed. Nothing unless each has one type and shape.
std::optional<std::map<std::string, Value>> fixed_inputs(const Scope& scope, Graph& graph) {
  std::map<std::string, Value> inputs;
  for (const onnx::ValueInfo& input : scope.graph().inputs) {
    if (scope.stored(input.name) != nullptr) continue;
    const std::optional<DType> dtype = onnx::to_dtype(input.type);
    if (input.kind != onnx::ValueInfo::Kind::Tensor || !dtype || !input.shape) return std::nullopt;
    const Shape shape = sizes_of(*input.shape);
    if (std::ranges::any_of(shape, [](int64_t size) { return size <= 0; })) return std::nullopt;
    inputs[input.name] = graph.input(input.name, *dtype, shape);
  }
  return inputs;
}

/// The contents of these values; none unless all are the same in every run.
std::vector<Tensor> constant_values(const Scope& scope, const std::vector<std::string>& names) {
  try {
    const GraphPtr graph = engine::new_graph();
    const auto inputs = fixed_inputs(scope, *graph);
    if (!inputs) return {};
    ConstantsOnly evaluator;
    const lower::Lowerer lowerer(std::make_shared<const onnx::Model>(scope.model()));
    std::vector<Tensor> tensors;
    for (const Value value : lowerer.lower(*graph, *inputs, evaluator, {.outputs = names}).outputs) {
      tensors.push_back(evaluator.evaluate(value, [] { return Values(); }));
    }
    return tensors;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void fold_shapes(onnx::Model& model) {
  bool is_predictable = true;  // a loop may also take long to lower
  onnx::for_each_node(model.graph, [&](const onnx::Node& node) {
    is_predictable &= !is_random(node) && !is(node, {"Loop", "Scan"});
  });
  std::vector<std::string> names;
  for (const onnx::Node& node : model.graph.nodes) {
    if (is(node, {"Shape", "Size"})) names.push_back(node.outputs[0]);
  }
  if (!is_predictable || names.empty()) return;
  Scope scope(model);
  const std::vector<Tensor> shapes = constant_values(scope, names);
  for (size_t i = 0; i < shapes.size(); ++i) {
    scope.remove(*scope.producer(names[i]));
    scope.add_initializer(make_stored(names[i], shapes[i]));
  }
}

}  // namespace burnish::edit
