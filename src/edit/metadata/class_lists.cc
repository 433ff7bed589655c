#include "edit/metadata/class_lists.h"

#include <algorithm>
#include <charconv>

#include "base/elements.h"
#include "base/error.h"
#include "base/numbers.h"
#include "edit/nodes.h"
#include "onnx/ml.h"
#include "onnx/strings.h"

namespace burnish::edit {
namespace {

bool is_zip_map(const onnx::Node& node) { return onnx::is_ml(node, {"ZipMap"}); }

const onnx::Node* behind_copies(const onnx::Model& model, const std::string& value) {
  return onnx::producer_behind(model, value, {"Identity", "Cast", "Reshape"});
}

/// The stored list from which the node picks by an ArgMax, or null.
template <typename MaybeConstModel>
auto picked_list(MaybeConstModel& model, const onnx::Node& node) -> decltype(model.graph.initializers.data()) {
  if (!onnx::is_ml(node, {"ArrayFeatureExtractor"}) && !is(node, "Gather")) return nullptr;
  const onnx::Node* choice = behind_copies(model, input_of(node, 1));
  if (choice == nullptr || !is(*choice, "ArgMax")) return nullptr;
  for (auto& tensor : model.graph.initializers) {
    if (tensor.name == input_of(node, 0) && tensor.shape.size() == 1) return &tensor;
  }
  return nullptr;
}

std::vector<int64_t> integer_classes(const std::vector<std::string>& names, const std::vector<int64_t>& old) {
  const std::vector<int64_t> spelled = spelled_integers(names);
  return !spelled.empty() ? spelled : old.size() == names.size() ? old : axis_range(0, std::ssize(names));
}

void set_stored_classes(onnx::StoredTensor& list, const std::vector<std::string>& names) {
  if (list.type == onnx::ElementType::String) return onnx::set_strings(list, names);
  if (!onnx::to_dtype(list.type)) return;
  const std::vector<int64_t> wide = integer_classes(names, elements_of<int64_t>(list.data));
  const Tensor narrow = Tensor({std::ssize(wide)}, wide).as(list.data.dtype());
  require(elements_of<int64_t>(narrow) == wide,
          "the model's class labels are {}, which cannot hold the data's; give the classes smaller numbers",
          name_of(narrow.dtype()));
  set_elements(list, narrow);
}

void declare_length(std::vector<onnx::ValueInfo>& values, const std::string& name, int64_t length) {
  for (onnx::ValueInfo& value : values) {
    if (value.name == name) value.shape = std::vector{onnx::Dimension{length}};
  }
}

/// skl2onnx gives the list itself under this name, if it is asked to.
void set_class_labels_output(onnx::Graph& graph, const onnx::StoredTensor& list) {
  const std::string name = "class_labels";
  const auto output = std::ranges::find(graph.outputs, name, &onnx::ValueInfo::name);
  const auto producer = std::ranges::find(graph.nodes, std::vector{name}, &onnx::Node::outputs);
  if (output == graph.outputs.end() || producer == graph.nodes.end()) return;
  onnx::StoredTensor copy = list;
  copy.name = name;
  if (const std::optional<DType> dtype = onnx::to_dtype(output->type); dtype && copy.data)
    set_elements(copy, copy.data.as(*dtype));
  *producer = make_constant_node(std::move(copy));
  declare_length(graph.outputs, name, list.shape[0]);
}

}  // namespace

std::vector<int64_t> spelled_integers(const std::vector<std::string>& names) {
  std::vector<int64_t> integers;
  for (const std::string& name : names) {
    std::from_chars(name.data(), name.data() + name.size(), integers.emplace_back());
    if (std::to_string(integers.back()) != name) return {};
  }
  return integers;
}

std::vector<std::string> listed_classes(const onnx::Model& model) {
  const onnx::Graph& graph = model.graph;
  if (!onnx::imports_ml(model) || graph.outputs.empty()) return {};
  const auto maps = std::ranges::count_if(graph.nodes, is_zip_map);
  if (maps == 1) return onnx::keys_of(*std::ranges::find_if(graph.nodes, is_zip_map)).names;
  const onnx::Node* node = behind_copies(model, graph.outputs[0].name);
  if (maps > 1 || node == nullptr) return {};
  if (onnx::is_ml(*node, {"LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"}))
    return onnx::keys_of(*node).names;
  const onnx::StoredTensor* list = picked_list(model, *node);
  if (list != nullptr && list->type == onnx::ElementType::String) return onnx::strings_of(*list);
  if (list == nullptr || !onnx::to_dtype(list->type) || is_float(list->data.dtype())) return {};
  std::vector<std::string> names;
  for (const int64_t label : elements_of<int64_t>(list->data)) names.push_back(std::to_string(label));
  return names;
}

void set_listed_classes(onnx::Model& model, const std::vector<std::string>& names) {
  const std::vector<std::string> old = listed_classes(model);
  if (old.empty() || old == names) return;
  for (onnx::Node& node : model.graph.nodes) {
    if (!is_zip_map(node)) continue;
    for (onnx::Attribute& keys : node.attributes) {
      if (keys.name == "classlabels_strings" && !keys.strings.empty()) keys.strings = names;
      if (keys.name == "classlabels_int64s" && !keys.ints.empty()) keys.ints = integer_classes(names, keys.ints);
    }
  }
  const onnx::Node* picker = behind_copies(model, model.graph.outputs[0].name);
  onnx::StoredTensor* list = picker != nullptr ? picked_list(model, *picker) : nullptr;
  if (list == nullptr) return;
  set_stored_classes(*list, names);
  declare_length(model.graph.inputs, list->name, std::ssize(names));
  declare_length(model.graph.value_info, list->name, std::ssize(names));
  set_class_labels_output(model.graph, *list);
}

}  // namespace burnish::edit
