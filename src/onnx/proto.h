// Between protobuf's messages and the structs of model.h.
#pragma once

#include <bit>
#include <climits>
#include <filesystem>
#include <unordered_map>

#include "base/error.h"
#include "base/function_ref.h"
#include "burnish/schema.pb.h"
#include "onnx/model.h"

namespace burnish::onnx {

namespace schema = burnish_schema;

static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian numbers");

constexpr uint64_t kMaxMessageBytes = INT_MAX;

/// Where the elements are that a parsed message does not hold itself.
struct DataSources {
  /// The file that was parsed; empty if it was memory.
  std::filesystem::path file;
  /// `raw_data` that was read around the parser, as uint8 vectors, which may be deferred.
  std::unordered_map<const schema::TensorProto*, Tensor> raw_data;
};

/// These take the message apart, and defer large external data. They throw Error with a cause that starts in lower
/// case.
Model from_proto(schema::ModelProto& proto, const DataSources& sources);
StoredTensor from_proto(schema::TensorProto& proto, const DataSources& sources);

/// Puts a tensor's elements, or their whereabouts, into its message.
using PlaceElements = FunctionRef<void(const StoredTensor& tensor, schema::TensorProto& proto)>;

/// Fills an empty message.
void to_proto(const Model& model, PlaceElements place, schema::ModelProto& proto);

/// Starts a message from the `other_fields` that `from_proto` kept of it.
inline void restore_other_fields(const std::string& other_fields, google::protobuf::MessageLite& proto) {
  if (!proto.ParseFromString(other_fields)) fail("the model is nested deeper than protobuf reads; export it again");
}

inline Dimension to_dimension(const schema::TensorShapeProto::Dimension& proto) {
  return {proto.has_dim_value() && proto.dim_value() >= 0 ? proto.dim_value() : -1, proto.dim_param()};
}

}  // namespace burnish::onnx
