#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "edit/evaluate.h"
#include "edit/magnitude.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

// About what a node and its small operands take in a file.
constexpr size_t kNodeBytes = 256;

/// The roles of a node's float operands, which decide whether it may be folded.
class OperandRoles {
 public:
  void add(const onnx::StoredTensor& operand) {
    if (!is_float(operand.data.dtype())) return;
    const std::optional<Role> role = marked_role(operand);
    if (!role) has_unmarked_ = true;
    if (role && (role_ == Role::Constant || operand.data.size() > 1)) role_ = *role;
    if (role == Role::Weight) weight_elements_ += operand.data.size();
    has_table_ |= role && role != Role::Weight && role != Role::Statistic && operand.data.size() > 1;
  }

  /// Of the results: a weight if any operand is one.
  std::optional<Role> role() const {
    if (weight_elements_ > 0) return Role::Weight;
    return has_unmarked_ ? std::nullopt : std::optional(role_);
  }

  /// Whether the result can replace the weights in it. It cannot if it holds copies of a weight, which would train
  /// separately, or a mask, which would start to train.
  bool allow(const Tensor& result) const {
    if (weight_elements_ == 0 || !is_float(result.dtype())) return true;
    return result.size() <= weight_elements_ && !has_table_;
  }

 private:
  Role role_ = Role::Constant;
  bool has_unmarked_ = false;
  int64_t weight_elements_ = 0;
  bool has_table_ = false;
};

// Whether finite operands gave a result that is not finite, as by a division by zero or a cast that overflows. The node
// then stays, so that finite weights remain finite.
bool creates_nonfinite(const std::vector<Tensor>& operands, const std::vector<Tensor>& results) {
  const auto has_floats = [](const Tensor& tensor) { return tensor && is_float(tensor.dtype()); };
  const auto has_nonfinite = [&](const Tensor& tensor) {
    return has_floats(tensor) && std::isinf(largest_magnitude(tensor));
  };
  return std::ranges::any_of(operands, has_floats) && std::ranges::any_of(results, has_nonfinite) &&
         std::ranges::none_of(operands, has_nonfinite);
}

void fold(onnx::Node& node, Scope& scope, Evaluator& evaluator) {
  std::vector<Tensor> operands;
  size_t freed_bytes = kNodeBytes;
  std::string external_file;
  OperandRoles operand_roles;
  for (const std::string& input : node.inputs) {
    const onnx::StoredTensor* stored = scope.stored(input);
    if (stored == nullptr && !input.empty()) return;
    operands.push_back(stored != nullptr ? stored->data : Tensor());
    if (stored != nullptr) operand_roles.add(*stored);
    if (stored == nullptr || !scope.is_private(input)) continue;
    freed_bytes += stored->data.bytes();
    if (!stored->external_file.empty()) external_file = stored->external_file;
  }
  const std::vector<Tensor> results = evaluator.run(node, operands, freed_bytes);
  if (results.empty() || !std::ranges::all_of(results, [&](const Tensor& one) { return operand_roles.allow(one); }))
    return;
  if (creates_nonfinite(operands, results)) return;
  std::vector<std::string> names = node.outputs;
  std::erase(names, "");
  scope.remove(node);
  for (size_t i = 0; i < names.size(); ++i) {
    onnx::StoredTensor tensor = make_stored(names[i], results[i]);
    if (tensor.data.bytes() > kNodeBytes) tensor.external_file = external_file;
    if (is_float(tensor.data.dtype())) mark_role(tensor, operand_roles.role());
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
