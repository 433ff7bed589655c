#include "onnx/properties.h"

#include "onnx/proto.h"

namespace burnish::onnx {
namespace {

template <typename Proto>
Proto parse_other_fields(const std::string& other_fields) {
  Proto proto;
  restore_other_fields(other_fields, proto);
  return proto;
}

template <typename Proto>
std::optional<std::string> find_property(const std::string& other_fields, std::string_view key) {
  // Most parts have no such entry, and need no parsing.
  if (other_fields.find(key) == std::string::npos) return std::nullopt;
  const auto proto = parse_other_fields<Proto>(other_fields);
  for (const schema::StringStringEntryProto& entry : proto.metadata_props()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

}  // namespace

std::string producer_name(const Model& model) {
  return parse_other_fields<schema::ModelProto>(model.other_fields).producer_name();
}

std::optional<std::string> property(const Graph& graph, std::string_view key) {
  return find_property<schema::GraphProto>(graph.other_fields, key);
}

std::optional<std::string> property(const Node& node, std::string_view key) {
  return find_property<schema::NodeProto>(node.other_fields, key);
}

std::optional<std::string> property(const ValueInfo& value, std::string_view key) {
  return find_property<schema::ValueInfoProto>(value.other_fields, key);
}

std::optional<std::string> property(const StoredTensor& tensor, std::string_view key) {
  return find_property<schema::TensorProto>(tensor.other_fields, key);
}

void set_property(StoredTensor& tensor, std::string_view key, std::string_view value) {
  auto proto = parse_other_fields<schema::TensorProto>(tensor.other_fields);
  auto& entries = *proto.mutable_metadata_props();
  entries.erase(std::remove_if(entries.begin(), entries.end(), [&](const auto& entry) { return entry.key() == key; }),
                entries.end());
  if (!value.empty()) {
    schema::StringStringEntryProto& entry = *entries.Add();
    entry.set_key(std::string(key));
    entry.set_value(std::string(value));
  }
  tensor.other_fields = proto.SerializeAsString();
}

}  // namespace burnish::onnx
