#include "burnish/string_codes.h"

#include "api/model_access.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "onnx/strings.h"
#include "onnx/walk.h"

namespace burnish {
namespace {

using VisitString = FunctionRef<void(const std::string&)>;

void visit_strings(const onnx::StoredTensor& tensor, VisitString visit) {
  if (tensor.type == onnx::ElementType::String) std::ranges::for_each(onnx::strings_of(tensor), visit);
}

void visit_strings(const onnx::Graph& graph, VisitString visit);

void visit_strings(const std::vector<onnx::Attribute>& attributes, VisitString visit) {
  for (const onnx::Attribute& attribute : attributes) {
    // A forest has one of these for each node, and none is ever a value.
    if (attribute.name != "nodes_modes") std::ranges::for_each(attribute.strings, visit);
    for (const onnx::StoredTensor& tensor : attribute.tensors) visit_strings(tensor, visit);
    for (const onnx::Graph& graph : attribute.graphs) visit_strings(graph, visit);
  }
}

void visit_strings(const onnx::Graph& graph, VisitString visit) {
  for (const onnx::StoredTensor& tensor : graph.initializers) visit_strings(tensor, visit);
  for (const onnx::Node& node : graph.nodes) visit_strings(node.attributes, visit);
}

}  // namespace

StringCodes::StringCodes(const Model& model) {
  const auto add = [this](const std::string& text) {
    const std::string& known = strings_.try_emplace(onnx::string_code(text), text).first->second;
    require<ModelError>(known == text, "the model's strings \"{}\" and \"{}\" have the same hash; rename one", known,
                        text);
  };
  add("");
  add("_Unused");  // the default of LabelEncoder and CategoryMapper
  const std::shared_ptr<const onnx::Model> file = ModelAccess::outline(model);
  visit_strings(file->graph, add);
  for (const onnx::Function& function : file->functions) {
    visit_strings(function.default_attributes, add);
    for (const onnx::Node& node : function.nodes) visit_strings(node.attributes, add);
  }
}

Tensor StringCodes::encode(const std::vector<std::string>& strings) const {
  Tensor codes = onnx::string_codes(strings);
  for (auto text = strings.begin(); int64_t & code : codes.values<int64_t>()) {
    // Another string must not pass for one of the model's.
    for (auto known = strings_.find(code); known != strings_.end() && known->second != *text;)
      known = strings_.find(++code);
    ++text;
  }
  return codes;
}

std::vector<std::string> StringCodes::decode(const Tensor& codes) const {
  std::vector<std::string> strings;
  strings.reserve(codes.size());
  for (const int64_t code : codes.values<int64_t>()) {
    const auto known = strings_.find(code);
    require(known != strings_.end(),
            "an output passes on a string that the model does not hold; read it from the input, or run it from Python");
    strings.push_back(known->second);
  }
  return strings;
}

}  // namespace burnish
