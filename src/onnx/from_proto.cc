#include <charconv>
#include <cstring>

#include "base/deferred.h"
#include "base/error.h"
#include "base/files.h"
#include "base/memory.h"
#include "onnx/external_data.h"
#include "onnx/outline.h"
#include "onnx/proto.h"
#include "onnx/sparse.h"
#include "onnx/weights_file.h"

namespace burnish::onnx {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;
using schema::AttributeProto;
using schema::TensorProto;

// A few bytes of a file can describe a sparse tensor of any size.
constexpr uint64_t kMaxSparseBytes = uint64_t{1} << 30;

// Moves a field out of its message. One that is there but empty stays, so that it is written back as it was.
#define TAKE(proto, field) \
  ((proto).field().empty() ? std::string() : std::move(*std::unique_ptr<std::string>((proto).release_##field())))

template <typename T>
std::vector<T> take(RepeatedField<T>* field) {
  std::vector<T> values(field->begin(), field->end());
  field->Clear();
  return values;
}

std::vector<std::string> take(RepeatedPtrField<std::string>* field) {
  std::vector<std::string> values(std::make_move_iterator(field->begin()), std::make_move_iterator(field->end()));
  field->Clear();
  return values;
}

// The same memory as another type and shape.
Tensor viewed_as(Tensor tensor, DType dtype, Shape shape) {
  void* data = tensor.data();
  return {dtype, std::move(shape), std::shared_ptr<void>(data, [owner = std::move(tensor)](void*) {})};
}

// Keeps the low `width` bytes of each number, and frees the field.
template <typename T>
Tensor take_narrowed(RepeatedField<T>* field, size_t width) {
  RepeatedField<T> numbers;
  numbers.Swap(field);
  Tensor bytes = uninitialized_tensor(DType::UInt8, {static_cast<int64_t>(numbers.size() * width)});
  if (width == sizeof(T)) {
    std::copy(numbers.begin(), numbers.end(), static_cast<T*>(bytes.data()));
    return bytes;
  }
  for (int i = 0; i < numbers.size(); ++i)
    std::memcpy(static_cast<char*>(bytes.data()) + i * width, &numbers[i], width);
  return bytes;
}

// Elements narrower than a byte are already packed into bytes in these fields.
Tensor take_typed_elements(TensorProto& proto, ElementType type) {
  const size_t width = std::max(bits_of(type) / 8, 1);
  switch (type) {
    case ElementType::Float32:
    case ElementType::Complex64: return take_narrowed(proto.mutable_float_data(), sizeof(float));
    case ElementType::Float64:
    case ElementType::Complex128: return take_narrowed(proto.mutable_double_data(), sizeof(double));
    case ElementType::Int64: return take_narrowed(proto.mutable_int64_data(), width);
    case ElementType::UInt32:
    case ElementType::UInt64: return take_narrowed(proto.mutable_uint64_data(), width);
    default: return take_narrowed(proto.mutable_int32_data(), width);
  }
}

Tensor take_raw_elements(TensorProto& proto) {
  const std::unique_ptr<std::string> raw(proto.release_raw_data());
  Tensor bytes = uninitialized_tensor(DType::UInt8, {std::ssize(*raw)});
  std::memcpy(bytes.data(), raw->data(), raw->size());
  return bytes;
}

uint64_t parse_count(const schema::StringStringEntryProto& entry) {
  uint64_t count = 0;
  const std::string& text = entry.value();
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size(),
          "the {} of its external data, '{}', is not a count of bytes; export the model again", entry.key(), text);
  return count;
}

void expect_bytes(const StoredTensor& tensor, uint64_t found, std::optional<uint64_t> needed) {
  if (!needed || found == *needed) return;
  fail("it has {} bytes, but {} of shape {} takes {}; export or download the model again", found, name_of(tensor.type),
       to_string(tensor.shape), *needed);
}

void describe(const schema::TypeProto& type, ValueInfo& info) {
  if (type.has_sequence_type()) return describe(type.sequence_type().elem_type(), info);
  if (type.has_optional_type()) return describe(type.optional_type().elem_type(), info);
  info.type = static_cast<ElementType>(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return;
  info.shape.emplace();
  for (const auto& dimension : type.tensor_type().shape().dim()) info.shape->push_back(to_dimension(dimension));
}

ValueInfo::Kind kind_of(const schema::TypeProto& type) {
  switch (type.value_case()) {
    case schema::TypeProto::VALUE_NOT_SET: return ValueInfo::Kind::Unknown;
    case schema::TypeProto::kTensorType: return ValueInfo::Kind::Tensor;
    case schema::TypeProto::kSequenceType: return ValueInfo::Kind::Sequence;
    case schema::TypeProto::kOptionalType: return ValueInfo::Kind::Optional;
    default: return ValueInfo::Kind::Other;
  }
}

// Files of IR version 1 leave the type out.
AttributeProto::AttributeType type_of(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  if (proto.ints_size() > 0) return AttributeProto::INTS;
  if (proto.strings_size() > 0) return AttributeProto::STRINGS;
  return AttributeProto::UNDEFINED;
}

// Lowering and editing read the attributes of other nodes as they are, so only a Constant's tensor may be deferred.
std::vector<Attribute> with_tensors_read(std::vector<Attribute> attributes) {
  for (Attribute& attribute : attributes) {
    for (StoredTensor& tensor : attribute.tensors) tensor.data = read_whole(tensor.data);
  }
  return attributes;
}

// Each `read` clears the fields that its struct names, and serializes what is left.
class Reader {
 public:
  explicit Reader(const DataSources& sources) : sources_(sources) {}

  Model read(schema::ModelProto& proto) {
    Model model{.ir_version = proto.ir_version(),
                .opsets = read_all<Opset>(proto.mutable_opset_import()),
                .graph = read(*proto.mutable_graph()),
                .functions = read_all<Function>(proto.mutable_functions())};
    for (const auto& entry : proto.metadata_props()) model.metadata.emplace_back(entry.key(), entry.value());
    proto.clear_ir_version();
    proto.clear_graph();
    proto.clear_metadata_props();
    model.other_fields = proto.SerializeAsString();
    return model;
  }

  StoredTensor read(TensorProto& proto) {
    StoredTensor tensor{.name = TAKE(proto, name),
                        .type = static_cast<ElementType>(proto.data_type()),
                        .shape = take(proto.mutable_dims())};
    naming(tensor, [&] { read_elements(proto, tensor); });
    proto.clear_data_type();
    tensor.other_fields = proto.SerializeAsString();
    return tensor;
  }

 private:
  template <typename Struct, typename Proto>
  std::vector<Struct> read_all(RepeatedPtrField<Proto>* field) {
    std::vector<Struct> parts;
    parts.reserve(field->size());
    for (Proto& proto : *field) parts.push_back(read(proto));
    field->Clear();
    return parts;
  }

  static void naming(const StoredTensor& tensor, FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      fail("tensor \"{}\": {}", tensor.name, error.what());
    }
  }

  static Opset read(schema::OperatorSetIdProto& proto) {
    Opset opset{TAKE(proto, domain), proto.version()};
    proto.clear_version();
    opset.other_fields = proto.SerializeAsString();
    return opset;
  }

  Function read(schema::FunctionProto& proto) {
    return {.name = TAKE(proto, name),
            .domain = TAKE(proto, domain),
            .overload = TAKE(proto, overload),
            .inputs = take(proto.mutable_input()),
            .outputs = take(proto.mutable_output()),
            .default_attributes = with_tensors_read(read_all<Attribute>(proto.mutable_attribute_proto())),
            .nodes = read_all<Node>(proto.mutable_node()),
            .opsets = read_all<Opset>(proto.mutable_opset_import()),
            .other_fields = proto.SerializeAsString()};
  }

  Graph read(schema::GraphProto& proto) {
    Graph graph{.name = TAKE(proto, name),
                .nodes = read_all<Node>(proto.mutable_node()),
                .initializers = read_all<StoredTensor>(proto.mutable_initializer()),
                .inputs = read_all<ValueInfo>(proto.mutable_input()),
                .outputs = read_all<ValueInfo>(proto.mutable_output()),
                .value_info = read_all<ValueInfo>(proto.mutable_value_info())};
    for (auto& sparse : *proto.mutable_sparse_initializer()) graph.initializers.push_back(read(sparse));
    proto.clear_sparse_initializer();
    graph.other_fields = proto.SerializeAsString();
    return graph;
  }

  Node read(schema::NodeProto& proto) {
    Node node{.op_type = TAKE(proto, op_type),
              .domain = TAKE(proto, domain),
              .overload = TAKE(proto, overload),
              .name = TAKE(proto, name),
              .inputs = take(proto.mutable_input()),
              .outputs = take(proto.mutable_output()),
              .attributes = read_all<Attribute>(proto.mutable_attribute()),
              .other_fields = proto.SerializeAsString()};
    const bool is_constant = node.in_default_domain() && node.op_type == "Constant";
    if (!is_constant) node.attributes = with_tensors_read(std::move(node.attributes));
    return node;
  }

  // The type stays in `other_fields` too, for its nesting and its denotations.
  static ValueInfo read(schema::ValueInfoProto& proto) {
    ValueInfo info{.name = TAKE(proto, name), .kind = kind_of(proto.type())};
    describe(proto.type(), info);
    info.other_fields = proto.SerializeAsString();
    return info;
  }

  Attribute read(AttributeProto& proto) {
    Attribute attribute{.name = TAKE(proto, name),
                        .kind = static_cast<Attribute::Kind>(type_of(proto)),
                        .reference = TAKE(proto, ref_attr_name)};
    if (attribute.reference.empty()) read_value(proto, attribute);
    proto.clear_type();
    attribute.other_fields = proto.SerializeAsString();
    return attribute;
  }

  void read_value(AttributeProto& proto, Attribute& attribute) {
    switch (type_of(proto)) {
      case AttributeProto::FLOAT: attribute.floats = {proto.f()}; return proto.clear_f();
      case AttributeProto::INT: attribute.ints = {proto.i()}; return proto.clear_i();
      case AttributeProto::STRING: attribute.strings = {proto.s()}; return proto.clear_s();
      case AttributeProto::TENSOR: attribute.tensors.push_back(read(*proto.mutable_t())); return proto.clear_t();
      case AttributeProto::GRAPH: attribute.graphs.push_back(read(*proto.mutable_g())); return proto.clear_g();
      case AttributeProto::FLOATS: attribute.floats = take(proto.mutable_floats()); return;
      case AttributeProto::INTS: attribute.ints = take(proto.mutable_ints()); return;
      case AttributeProto::STRINGS: attribute.strings = take(proto.mutable_strings()); return;
      case AttributeProto::TENSORS: attribute.tensors = read_all<StoredTensor>(proto.mutable_tensors()); return;
      case AttributeProto::GRAPHS: attribute.graphs = read_all<Graph>(proto.mutable_graphs()); return;
      case AttributeProto::SPARSE_TENSOR:
        attribute.kind = Attribute::Kind::Tensor;
        attribute.tensors.push_back(read(*proto.mutable_sparse_tensor()));
        return proto.clear_sparse_tensor();
      default: return;
    }
  }

  StoredTensor read(schema::SparseTensorProto& proto) {
    StoredTensor tensor = read(*proto.mutable_values());
    const StoredTensor indices = read(*proto.mutable_indices());
    tensor.shape = take(proto.mutable_dims());
    tensor.sparse = true;
    naming(tensor, [&] {
      require(to_dtype(tensor.type) && to_dtype(indices.type), "sparse tensors must hold numbers; store it dense");
      sparse_bytes_ += element_count(tensor.shape) * size_of(tensor.data.dtype());
      require(sparse_bytes_ <= kMaxSparseBytes, "sparse tensors may fill 1 GB in all; store them dense");
      tensor.data = to_dense({read_whole(tensor.data), read_whole(indices.data)}, tensor.shape);
    });
    return tensor;
  }

  void read_elements(TensorProto& proto, StoredTensor& tensor) {
    const int64_t count = element_count(tensor.shape);
    require(tensor.type != ElementType::Undefined, "it has no element type; export the model again");
    std::optional<uint64_t> needed;
    if (const int bits = bits_of(tensor.type); bits > 0) needed = ceil_div(count * bits, 8);

    if (proto.data_location() == TensorProto::EXTERNAL) {
      tensor.data = read_external(proto, tensor, needed);
    } else if (const auto raw = sources_.raw_data.find(&proto); raw != sources_.raw_data.end()) {
      tensor.data = raw->second;
    } else if (proto.has_raw_data()) {
      tensor.data = take_raw_elements(proto);
    } else if (needed) {
      tensor.data = take_typed_elements(proto, tensor.type);
    }
    expect_bytes(tensor, tensor.data.size(), needed);
    if (tensor.type == ElementType::Bool || !needed) tensor.data = read_whole(tensor.data);
    if (tensor.type == ElementType::Bool) {
      tensor.data = tensor.data.as(DType::Bool).reshaped(tensor.shape);  // any byte but 0 is true
    } else if (const auto dtype = to_dtype(tensor.type)) {
      tensor.data = viewed_as(tensor.data, *dtype, tensor.shape);
    }
  }

  Tensor read_external(TensorProto& proto, StoredTensor& tensor, std::optional<uint64_t> needed) {
    uint64_t offset = 0;
    std::optional<uint64_t> length = needed;
    for (const auto& entry : proto.external_data()) {
      if (entry.key() == "location") tensor.external_file = entry.value();
      if (entry.key() == "offset") offset = parse_count(entry);
      if (entry.key() == "length") length = parse_count(entry);
    }
    proto.clear_external_data();
    proto.clear_data_location();
    require(!sources_.file.empty(), "its elements are in the file '{}'; load the model from its path, not from memory",
            tensor.external_file);
    const WeightsFile& file = open(tensor.external_file);
    const uint64_t bytes = length.value_or(file.size() - std::min(offset, file.size()));
    expect_bytes(tensor, bytes, needed);
    require(offset <= file.size() && bytes <= file.size() - offset,
            "its external data '{}' has {} bytes, too few for {} at offset {}; download that file again",
            tensor.external_file, file.size(), bytes, offset);
    const bool defers = bytes >= kSmallestDeferredBytes;
    // Any number of tensors may name the same bytes.
    check_weights_fit(external_bytes_ += defers ? 0 : bytes);
    poll_interrupt();
    if (defers) return file.defer(offset, bytes);
    Tensor data = uninitialized_tensor(DType::UInt8, {static_cast<int64_t>(bytes)});
    file.read(offset, data.data(), bytes);
    return data;
  }

  /// The file stays open until the next call, and while a deferred tensor needs it.
  const WeightsFile& open(const std::string& location) {
    std::weak_ptr<const WeightsFile>& known = files_[location];
    last_file_ = known.lock();
    if (last_file_ != nullptr) return *last_file_;
    const std::filesystem::path path = find_data_file(sources_.file, location);
    known = last_file_ = std::make_shared<const WeightsFile>(path, std::make_shared<const InputFile>(path));
    return *last_file_;
  }

  const DataSources& sources_;
  std::unordered_map<std::string, std::weak_ptr<const WeightsFile>> files_;
  std::shared_ptr<const WeightsFile> last_file_;
  uint64_t sparse_bytes_ = 0;
  uint64_t external_bytes_ = 0;
};

#undef TAKE

}  // namespace

Model from_proto(schema::ModelProto& proto, const DataSources& sources) { return Reader(sources).read(proto); }

StoredTensor from_proto(TensorProto& proto, const DataSources& sources) { return Reader(sources).read(proto); }

}  // namespace burnish::onnx
