#include "onnx/descriptions.h"

#include "onnx/proto.h"

namespace burnish::onnx {
namespace {

schema::TypeProto stored_type(const ValueInfo& value) {
  schema::ValueInfoProto proto;
  restore_other_fields(value.other_fields, proto);
  return proto.type();
}

std::string element_text(int number) {
  const auto type = static_cast<ElementType>(number);
  return type == ElementType::Float32 ? "float" : type == ElementType::Float64 ? "double" : name_of(type);
}

std::string text_of_type(const schema::TypeProto& type) {
  switch (type.value_case()) {
    case schema::TypeProto::kTensorType:
      return type.tensor_type().elem_type() == 0 ? "" : "tensor(" + element_text(type.tensor_type().elem_type()) + ")";
    case schema::TypeProto::kSparseTensorType:
      return "sparse_tensor(" + element_text(type.sparse_tensor_type().elem_type()) + ")";
    case schema::TypeProto::kSequenceType: return "seq(" + text_of_type(type.sequence_type().elem_type()) + ")";
    case schema::TypeProto::kOptionalType: return "optional(" + text_of_type(type.optional_type().elem_type()) + ")";
    case schema::TypeProto::kMapType:
      return "map(" + element_text(type.map_type().key_type()) + "," + text_of_type(type.map_type().value_type()) + ")";
    default: return "";
  }
}

}  // namespace

Description description_of(const Model& model) {
  schema::ModelProto proto;
  restore_other_fields(model.other_fields, proto);
  restore_other_fields(model.graph.other_fields, *proto.mutable_graph());
  return {.domain = proto.domain(),
          .version = proto.has_model_version() ? std::optional(proto.model_version()) : std::nullopt,
          .of_model = proto.doc_string(),
          .of_graph = proto.graph().doc_string()};
}

std::string type_text(const ValueInfo& value) { return text_of_type(stored_type(value)); }

std::vector<std::string> denotations_of(const ValueInfo& value) {
  const schema::TypeProto type = stored_type(value);
  std::vector<std::string> denotations;
  for (const auto& dimension : type.tensor_type().shape().dim()) denotations.push_back(dimension.denotation());
  return denotations;
}

}  // namespace burnish::onnx
