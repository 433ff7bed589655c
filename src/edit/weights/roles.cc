// Roles as marks in a model. role_rules.cc decides them.
#include "edit/weights/roles.h"

#include <array>

#include "base/name_map.h"
#include "edit/nodes.h"
#include "edit/weights/role_rules.h"
#include "lower/resolved_model.h"
#include "onnx/properties.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

constexpr std::string_view kRoleKey = "burnish.role";

struct RoleWords {
  /// Files hold it, so it must never change.
  std::string_view mark;
  std::string_view reason;
};

/// In the order of Role.
constexpr auto kRoleWords = std::to_array<RoleWords>({
    {"weight", ""},
    {"weight_copies", "a weight, repeated for each sample of the export's batch"},
    {"per_sample", "stored once for each sample of the export's batch"},
    {"constant", "a constant of the graph, stored apart from the weights"},
    {"buffer", "no parameter, by the exporter's record"},
    {"number", "a number in a formula"},
    {"mask", "a mask, or of a size that no weight has"},
    {"statistic", "a statistic that normalizes the data"},
    {"pattern", "a regular table, such as a grid, strides or sinusoids"},
    {"bins", "the values of a distribution's bins"},
    {"decoding", "decodes the last layer's result, as anchors do"},
    {"state", "an initial state"},
});

/// Initializers and the tensors of Constant nodes, each with the name that nodes read it by.
template <typename ModelType, typename Visit>
void for_each_stored(ModelType& model, const Visit& visit) {
  onnx::for_each_graph(model.graph, [&](auto& graph) {
    for (auto& tensor : graph.initializers) visit(tensor.name, tensor);
    for (auto& node : graph.nodes) {
      if (!is(node, "Constant") || node.attributes.size() != 1) continue;
      for (auto& tensor : node.attributes[0].tensors) visit(node.outputs[0], tensor);
    }
  });
}

NameMap<Role> by_name(const std::vector<TensorRole>& roles) {
  NameMap<Role> map(roles.size());
  for (const TensorRole& found : roles) map[found.name] = found.role;
  return map;
}

}  // namespace

std::string_view reason_for(Role role) { return kRoleWords.at(static_cast<size_t>(role)).reason; }

std::optional<Role> marked_role(const onnx::StoredTensor& tensor) {
  const std::optional<std::string> mark = onnx::property(tensor, kRoleKey);
  if (!mark) return std::nullopt;
  const auto found = std::ranges::find(kRoleWords, *mark, &RoleWords::mark);
  // A mark that a later release wrote still means that the tensor is fixed.
  return found != kRoleWords.end() ? static_cast<Role>(found - kRoleWords.begin()) : Role::Constant;
}

void mark_role(onnx::StoredTensor& tensor, std::optional<Role> role) {
  if (marked_role(tensor) == role) return;
  onnx::set_property(tensor, kRoleKey, role ? kRoleWords.at(static_cast<size_t>(*role)).mark : "");
}

std::string list_marks(const onnx::Model& model) {
  std::string text;
  for_each_stored(model, [&](const std::string& name, const onnx::StoredTensor& tensor) {
    if (const auto mark = onnx::property(tensor, kRoleKey)) text += name + '=' + *mark + '\n';
  });
  return text;
}

std::vector<TensorRole> find_roles(const onnx::Model& model, const std::unordered_set<std::string>& lifted) {
  const lower::ResolvedModel resolved = lower::resolve_model(model);
  NameMap<std::optional<Role>> marks(model.graph.initializers.size());
  for_each_stored(model, [&](const std::string& name, const auto& tensor) { marks[name] = marked_role(tensor); });
  std::optional<RoleRules> rules;
  std::vector<TensorRole> roles;
  for (size_t i = 0; i < resolved.slots.size(); ++i) {
    const lower::Slot& slot = resolved.slots[i];
    if (!can_learn(slot)) continue;
    const std::optional<Role> mark = marks[slot.name];
    if (!mark && !rules) rules.emplace(model, resolved, lifted);
    roles.push_back({slot.name, slot.stored, mark ? *mark : rules->role_of(i)});
  }
  return roles;
}

void mark_roles(onnx::Model& model, const std::unordered_set<std::string>& lifted) {
  const auto roles = by_name(find_roles(model, lifted));
  for_each_stored(model, [&](const std::string& name, onnx::StoredTensor& tensor) {
    if (const Role* role = roles.find(name)) mark_role(tensor, *role);
  });
}

void drop_needless_marks(onnx::Model& model) {
  std::vector<std::optional<Role>> marks;
  for_each_stored(model, [&](const std::string&, onnx::StoredTensor& tensor) {
    marks.push_back(marked_role(tensor));
    mark_role(tensor, std::nullopt);
  });
  const auto implied = by_name(find_roles(model));
  const auto effect = [](Role role) { return std::min(role, Role::PerSample); };
  auto next = marks.begin();
  for_each_stored(model, [&](const std::string& name, onnx::StoredTensor& tensor) {
    const std::optional<Role> mark = *next++;
    const Role* found = implied.find(name);
    if (!mark || found == nullptr) return;
    // Later rounding to float16 may destroy a pattern, so these marks are kept.
    const bool is_fragile = *found == Role::Pattern || *found == Role::Bins;
    if (is_fragile || effect(*found) != effect(*mark)) mark_role(tensor, mark);
  });
}

}  // namespace burnish::edit
