#include "onnx/proto.h"
#include "onnx/sparse.h"

namespace burnish::onnx {
namespace {

using google::protobuf::RepeatedPtrField;
using schema::AttributeProto;

void write_shape(const std::vector<Dimension>& shape, schema::TensorShapeProto& proto) {
  if (proto.dim_size() != std::ssize(shape)) proto.clear_dim();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    auto& stored = axis < proto.dim_size() ? *proto.mutable_dim(axis) : *proto.add_dim();
    const auto& [size, name] = shape[axis];
    // An open size has several spellings; the file keeps its own.
    if (const Dimension old = to_dimension(stored); old.size == size && old.name == name) continue;
    stored.clear_value();
    if (size >= 0) {
      stored.set_dim_value(size);
    } else if (!name.empty()) {
      stored.set_dim_param(name);
    }
  }
}

void write_type(const ValueInfo& info, schema::TypeProto& type) {
  if (type.has_sequence_type()) return write_type(info, *type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) return write_type(info, *type.mutable_optional_type()->mutable_elem_type());
  if (!type.has_tensor_type() && info.type == ElementType::Undefined) return;
  auto& tensor = *type.mutable_tensor_type();
  if (info.type != ElementType::Undefined) tensor.set_elem_type(static_cast<int>(info.type));
  if (!info.shape) return tensor.clear_shape();
  write_shape(*info.shape, *tensor.mutable_shape());
}

// Each `write` starts from the struct's other fields.
class Writer {
 public:
  explicit Writer(PlaceElements place) : place_(place) {}

  void write(const Model& model, schema::ModelProto& proto) {
    restore_other_fields(model.other_fields, proto);
    proto.set_ir_version(model.ir_version);
    write_all(model.opsets, proto.mutable_opset_import());
    write(model.graph, *proto.mutable_graph());
    write_all(model.functions, proto.mutable_functions());
    for (const auto& [key, value] : model.metadata) {
      auto& entry = *proto.add_metadata_props();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

 private:
  template <typename Struct, typename Proto>
  void write_all(const std::vector<Struct>& parts, RepeatedPtrField<Proto>* field) {
    for (const Struct& part : parts) write(part, *field->Add());
  }

  static void write(const std::string& text, std::string& field) { field = text; }

  static void write(const Opset& opset, schema::OperatorSetIdProto& proto) {
    restore_other_fields(opset.other_fields, proto);
    if (!opset.domain.empty()) proto.set_domain(opset.domain);
    proto.set_version(opset.version);
  }

  void write(const Function& function, schema::FunctionProto& proto) {
    restore_other_fields(function.other_fields, proto);
    write_signature(function, proto);
    write_all(function.default_attributes, proto.mutable_attribute_proto());
    write_all(function.nodes, proto.mutable_node());
    write_all(function.opsets, proto.mutable_opset_import());
  }

  void write(const Graph& graph, schema::GraphProto& proto) {
    restore_other_fields(graph.other_fields, proto);
    if (!graph.name.empty()) proto.set_name(graph.name);
    write_all(graph.nodes, proto.mutable_node());
    for (const StoredTensor& tensor : graph.initializers) {
      tensor.sparse ? write(tensor, *proto.add_sparse_initializer()) : write(tensor, *proto.add_initializer());
    }
    write_all(graph.inputs, proto.mutable_input());
    write_all(graph.outputs, proto.mutable_output());
    write_all(graph.value_info, proto.mutable_value_info());
  }

  void write(const Node& node, schema::NodeProto& proto) {
    restore_other_fields(node.other_fields, proto);
    if (!node.op_type.empty()) proto.set_op_type(node.op_type);
    write_signature(node, proto);
    write_all(node.attributes, proto.mutable_attribute());
  }

  // The fields that nodes and functions share.
  template <typename Struct, typename Proto>
  void write_signature(const Struct& part, Proto& proto) {
    if (!part.name.empty()) proto.set_name(part.name);
    if (!part.domain.empty()) proto.set_domain(part.domain);
    if (!part.overload.empty()) proto.set_overload(part.overload);
    write_all(part.inputs, proto.mutable_input());
    write_all(part.outputs, proto.mutable_output());
  }

  static void write(const ValueInfo& info, schema::ValueInfoProto& proto) {
    restore_other_fields(info.other_fields, proto);
    if (!info.name.empty()) proto.set_name(info.name);
    if (info.kind == ValueInfo::Kind::Unknown) return;
    if (info.kind == ValueInfo::Kind::Sequence) proto.mutable_type()->mutable_sequence_type();
    if (info.kind == ValueInfo::Kind::Optional) proto.mutable_type()->mutable_optional_type();
    write_type(info, *proto.mutable_type());
  }

  void write(const Attribute& attribute, AttributeProto& proto) {
    restore_other_fields(attribute.other_fields, proto);
    if (!attribute.name.empty()) proto.set_name(attribute.name);
    const auto type = static_cast<AttributeProto::AttributeType>(attribute.kind);
    if (type != AttributeProto::UNDEFINED) proto.set_type(type);
    if (!attribute.reference.empty()) return proto.set_ref_attr_name(attribute.reference);
    switch (type) {
      case AttributeProto::FLOAT: return proto.set_f(attribute.floats.at(0));
      case AttributeProto::INT: return proto.set_i(attribute.ints.at(0));
      case AttributeProto::STRING: return proto.set_s(attribute.strings.at(0));
      case AttributeProto::GRAPH: return write(attribute.graphs.at(0), *proto.mutable_g());
      case AttributeProto::FLOATS: return proto.mutable_floats()->Add(attribute.floats.begin(), attribute.floats.end());
      case AttributeProto::INTS: return proto.mutable_ints()->Add(attribute.ints.begin(), attribute.ints.end());
      case AttributeProto::STRINGS: return write_all(attribute.strings, proto.mutable_strings());
      case AttributeProto::TENSORS: return write_all(attribute.tensors, proto.mutable_tensors());
      case AttributeProto::GRAPHS: return write_all(attribute.graphs, proto.mutable_graphs());
      case AttributeProto::TENSOR:
        if (!attribute.tensors.at(0).sparse) return write(attribute.tensors[0], *proto.mutable_t());
        proto.set_type(AttributeProto::SPARSE_TENSOR);
        return write(attribute.tensors[0], *proto.mutable_sparse_tensor());
      default: return;
    }
  }

  void write(const StoredTensor& tensor, schema::TensorProto& proto) {
    restore_other_fields(tensor.other_fields, proto);
    if (!tensor.name.empty()) proto.set_name(tensor.name);
    proto.set_data_type(static_cast<int>(tensor.type));
    proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
    if (tensor.data) place_(tensor, proto);
  }

  void write(const StoredTensor& tensor, schema::SparseTensorProto& proto) {
    const auto [values, indices] = to_sparse(tensor.data);
    write({tensor.name, tensor.type, values.shape(), values, "", tensor.other_fields}, *proto.mutable_values());
    write({"", ElementType::Int64, indices.shape(), indices}, *proto.mutable_indices());
    proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  }

  PlaceElements place_;
};

}  // namespace

void to_proto(const Model& model, PlaceElements place, schema::ModelProto& proto) { Writer(place).write(model, proto); }

}  // namespace burnish::onnx
