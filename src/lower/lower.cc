#include "lower/lower.h"

#include "base/elements.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

void prepare_calls(Block& block) {
  for (OperatorCall& call : block.calls) {
    for (Block& inner : call.blocks) prepare_calls(inner);
    try {
      if (call.op->traits.prepare != nullptr) call.prepared = call.op->traits.prepare(NodeInfo(call));
    } catch (const Error& error) {
      fail<ModelError>("{} is malformed: {}; export the model again", *call.origin, error.what());
    }
  }
}

ResolvedModel resolve_and_prepare(const onnx::Model& model) {
  ResolvedModel resolved = resolve_model(model);
  if (resolved.unsupported.empty()) prepare_calls(resolved.main);
  return resolved;
}

ResolvedModel resolve_runnable(const onnx::Model& model) {
  ResolvedModel resolved = resolve_and_prepare(model);
  if (resolved.unsupported.empty()) return resolved;
  std::string lines;
  for (const std::string& line : resolved.unsupported) lines += "\n  " + line;
  fail<ModelError>(
      "the model has parts that burnish cannot run{}\n  Export it again with numeric tensors and standard operators "
      "only, as an opset up to {} defines them.",
      lines, kNewestOpset);
}

int slot_named(const ResolvedModel& resolved, const std::string& name) {
  const auto found = resolved.names.find(name);
  require(found != resolved.names.end() && found->second != kNoSlot,
          "the model has no value \"{}\"; check its spelling", name);
  return found->second;
}

/// Narrows a model's float16 output again. Values inside the model stay float32.
Value as_declared(const ResolvedModel& resolved, int slot, const Item& item) {
  const Slot& declared = resolved.slots[slot];
  require(static_cast<bool>(item.tensor), "\"{}\" is no tensor; choose an output that is one", declared.name);
  const std::vector<int>& outputs = resolved.main.outputs;
  if (declared.type == ElementType::Undefined || std::find(outputs.begin(), outputs.end(), slot) == outputs.end()) {
    return item.tensor;
  }
  if (item.tensor.dtype() != working_type(declared.type)) {
    fail("output \"{}\" is declared as {} but computed as {}; correct its type, or add a Cast", declared.name,
         onnx::name_of(declared.type), name_of(item.tensor.dtype()));
  }
  return cast(item.tensor, onnx::to_dtype(declared.type).value_or(item.tensor.dtype()));
}

}  // namespace

Dims ConstantEvaluator::evaluate_sizes(Value wanted, FunctionRef<Values()> live) {
  return elements_of<int64_t>(evaluate(wanted, live));
}

std::vector<std::string> unsupported_parts(const onnx::Model& model) { return resolve_and_prepare(model).unsupported; }

struct Lowerer::Impl {
  std::shared_ptr<const onnx::Model> model;
  ResolvedModel resolved;
};

Lowerer::Lowerer(std::shared_ptr<const onnx::Model> model) : impl_(new Impl{model, resolve_runnable(*model)}) {}

Lowerer::~Lowerer() = default;

const onnx::Model& Lowerer::model() const { return *impl_->model; }

Result Lowerer::lower(Graph& graph, const std::map<std::string, Value>& inputs, ConstantEvaluator& evaluator,
                      const Options& options) const {
  const ResolvedModel& resolved = impl_->resolved;
  std::vector<int> wanted;
  for (const std::string& name : options.outputs) wanted.push_back(slot_named(resolved, name));
  if (wanted.empty()) wanted = resolved.main.outputs;

  const std::vector<bool> needed = needed_slots(resolved, wanted);
  Walker walker(resolved, needed, graph, evaluator, options);
  for (const auto& [name, value] : inputs) {
    walker.bind(slot_named(resolved, name), cast(value, working_type(onnx::to_element_type(value.dtype()))));
  }
  for (const int slot : resolved.main.inputs) {
    const std::string& name = resolved.slots[slot].name;
    require(!needed[slot] || inputs.contains(name), "the model needs input \"{}\"; give it a value", name);
  }

  const Items items = walker.run(resolved.main, wanted);
  Result result{.statistics = walker.take_statistics()};
  for (size_t i = 0; i < items.size(); ++i) result.outputs.push_back(as_declared(resolved, wanted[i], items[i]));
  return result;
}

}  // namespace burnish::lower
