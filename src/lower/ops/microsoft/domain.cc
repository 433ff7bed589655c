#include "lower/ops/microsoft/domain.h"

#include "lower/arrays.h"
#include "lower/attending.h"
#include "lower/resolved_model.h"

namespace burnish::lower {

Value plus_vector(const Context& node, size_t index, Value x) {
  const Value vector = node.optional_input(index);
  if (!vector) return x;
  require(vector.size() == x.dim(-1), "input {} must have one number for each of {} features", index, x.dim(-1));
  return x + flatten(vector);
}

double attention_scale(const Context& node, Value q) {
  const float given = node.real("scale", 0);
  return given != 0 ? given : usual_scale(q);
}

std::string unsupported_among(const NodeInfo& node, std::initializer_list<NamedInput> inputs,
                              std::initializer_list<UsualValue> attributes) {
  const std::string& op = node.call().node->op_type;
  for (const auto& [index, name] : inputs) {
    if (node.has_input(index)) return fmt::format("input {} of com.microsoft.{}", name, op);
  }
  for (const auto& [attribute, value] : attributes) {
    const int64_t given = node.integer(attribute, value);
    if (given != value) return fmt::format("attribute {} = {} of com.microsoft.{}", attribute, given, op);
  }
  return "";
}

}  // namespace burnish::lower
