#include "onnx/ml.h"

#include <algorithm>

#include "onnx/descriptions.h"

namespace burnish::onnx {
namespace {

constexpr int64_t kMostKeysOfCastMap = 1 << 20;

std::optional<Keys> keys_of_cast_map(const Node& node) {
  const Attribute *form = node.find("map_form"), *most = node.find("max_map");
  if (form == nullptr || form->strings != std::vector<std::string>{"SPARSE"}) return Keys();
  const int64_t count = most == nullptr ? 1 : most->ints.size() == 1 ? most->ints[0] : 0;
  if (count < 1 || count > kMostKeysOfCastMap) return std::nullopt;
  Keys keys;
  for (int64_t key = 0; key < count; ++key) keys.names.push_back(std::to_string(key));
  return keys;
}

}  // namespace

bool imports_ml(const Model& model) { return std::ranges::count(model.opsets, kMlDomain, &Opset::domain) > 0; }

const Node* producer_behind(const Model& model, const std::string& value,
                            std::initializer_list<std::string_view> skipped) {
  // Exporters put a few such nodes in a row. The bound also ends a cycle.
  constexpr int kMostSkipped = 16;
  const std::vector<Node>& nodes = model.graph.nodes;
  const std::string* name = &value;
  for (int step = 0; step <= kMostSkipped; ++step) {
    const auto node =
        std::ranges::find_if(nodes, [&](const Node& one) { return std::ranges::count(one.outputs, *name) > 0; });
    if (node == nodes.end()) break;
    if (!node->in_default_domain() || !is_one_of(node->op_type, skipped) || node->inputs.empty()) return &*node;
    name = node->inputs.data();
  }
  return nullptr;
}

Keys keys_of(const Node& node) {
  for (const char* name : {"classlabels_strings", "string_vocabulary"}) {
    const Attribute* list = node.find(name);
    if (list != nullptr && !list->strings.empty()) return {list->strings, true};
  }
  Keys keys;
  for (const char* name : {"classlabels_int64s", "classlabels_ints", "int64_vocabulary"}) {
    const Attribute* list = node.find(name);
    if (list == nullptr) continue;
    for (const int64_t key : list->ints) keys.names.push_back(std::to_string(key));
  }
  return keys;
}

std::optional<MapLayout> input_map(const Model& model, const ValueInfo& input) {
  if (input.kind != ValueInfo::Kind::Other) return std::nullopt;
  const std::vector<Node>& nodes = model.graph.nodes;
  const auto reads = [&](const Node& node) { return std::ranges::count(node.inputs, input.name) > 0; };
  if (std::ranges::count_if(nodes, reads) != 1) return std::nullopt;
  const Node& reader = *std::ranges::find_if(nodes, reads);
  std::optional<Keys> keys;
  if (is_ml(reader, {"DictVectorizer"})) keys = keys_of(reader);
  if (is_ml(reader, {"CastMap"})) keys = keys_of_cast_map(reader);
  const std::string type = type_text(input);
  if (!keys || !type.starts_with(keys->are_strings ? "map(string," : "map(int64,")) return std::nullopt;
  for (const auto& [ending, dtype] : {std::pair(",tensor(float))", DType::Float32),
                                      {",tensor(double))", DType::Float64},
                                      {",tensor(int64))", DType::Int64}}) {
    if (type.ends_with(ending)) return MapLayout{std::move(*keys), dtype};
  }
  return std::nullopt;
}

std::optional<MapLayout> output_map(const Model& model, const ValueInfo& output) {
  if (output.type != ElementType::Undefined || !imports_ml(model)) return std::nullopt;
  const Node* node = producer_behind(model, output.name, {"Identity"});
  if (node == nullptr || !is_ml(*node, {"ZipMap"})) return std::nullopt;
  return MapLayout{keys_of(*node)};
}

}  // namespace burnish::onnx
