#include "onnx/supplied_data.h"

#include "base/error.h"
#include "onnx/io.h"
#include "onnx/outline.h"
#include "onnx/proto.h"

namespace burnish::onnx {

Model from_bytes_and_data(std::string_view bytes, const std::filesystem::path& file, SupplyData supply) {
  schema::ModelProto proto;
  const bool is_whole = bytes.size() <= kMaxMessageBytes &&
                        proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) && proto.has_graph();
  if (!is_whole) return file.empty() ? from_bytes(bytes) : load(file);  // which say what is wrong
  DataSources sources;
  sources.file = file;
  for (schema::TensorProto& stored : *proto.mutable_graph()->mutable_initializer()) {
    if (stored.data_location() != schema::TensorProto::EXTERNAL) continue;
    std::map<std::string, std::string> entries;
    for (const auto& entry : stored.external_data()) entries[entry.key()] = entry.value();
    const Tensor data = supply({.name = stored.name(),
                                .type = static_cast<ElementType>(stored.data_type()),
                                .shape = {stored.dims().begin(), stored.dims().end()}},
                               entries);
    if (!data) continue;
    stored.clear_external_data();
    stored.clear_data_location();
    sources.raw_data[&stored] = data;
  }
  try {
    return with_elements(from_proto(proto, sources));
  } catch (const Error& error) {
    fail<ModelError>("cannot load the model: {}", error.what());
  }
}

}  // namespace burnish::onnx
