// Protobuf's parser would copy each tensor's bytes into a string, a small page at a time. They are nearly all of a
// model, so they are only located here, and can then be read once, to where they will stay.
#pragma once

#include <google/protobuf/io/zero_copy_stream.h>

#include <optional>
#include <vector>

#include "onnx/proto.h"

namespace burnish::onnx {

/// Where in the stream a tensor's `raw_data` is.
struct RawData {
  const schema::TensorProto* tensor;
  uint64_t offset;
  size_t bytes;
};

/// Parses `size` bytes, but for the `raw_data` of the main graph's initializers and of its nodes' large tensors.
/// Nothing if they are malformed.
std::optional<std::vector<RawData>> parse_around_raw_data(google::protobuf::io::ZeroCopyInputStream& stream, int size,
                                                          schema::ModelProto& model);

}  // namespace burnish::onnx
