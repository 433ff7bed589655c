#include "edit/evaluate.h"
#include "edit/nodes.h"
#include "edit/passes.h"

namespace burnish::edit {
namespace {

// About what a node and its small operands take in a file.
constexpr size_t kNodeBytes = 256;

void fold(onnx::Node& node, Scope& scope, Evaluator& evaluator) {
  std::vector<Tensor> operands;
  size_t freed_bytes = kNodeBytes;
  std::string external_file;
  for (const std::string& input : node.inputs) {
    const onnx::StoredTensor* stored = scope.stored(input);
    if (stored == nullptr && !input.empty()) return;
    operands.push_back(stored != nullptr ? stored->data : Tensor());
    if (stored == nullptr || !scope.is_private(input)) continue;
    freed_bytes += stored->data.bytes();
    if (!stored->external_file.empty()) external_file = stored->external_file;
  }
  const std::vector<Tensor> results = evaluator.run(node, operands, freed_bytes);
  if (results.empty()) return;
  std::vector<std::string> names = node.outputs;
  std::erase(names, "");
  scope.remove(node);
  for (size_t i = 0; i < names.size(); ++i) {
    onnx::StoredTensor tensor = make_stored(names[i], results[i]);
    if (tensor.data.bytes() > kNodeBytes) tensor.external_file = external_file;
    scope.add_initializer(std::move(tensor));
  }
}

}  // namespace

void fold_constants(onnx::Model& model) {
  for_each_scope(model, [](Scope& scope) {
    Evaluator evaluator(scope);
    for (onnx::Node& node : scope.graph().nodes) fold(node, scope, evaluator);
  });
}

}  // namespace burnish::edit
