#include "onnx/strings.h"

#include "base/error.h"
#include "base/hash.h"
#include "onnx/proto.h"

namespace burnish::onnx {

int64_t string_code(std::string_view text) { return text.empty() ? 0 : static_cast<int64_t>(hash_text(text) >> 11); }

Tensor string_codes(const std::vector<std::string>& strings) {
  Tensor codes(DType::Int64, {std::ssize(strings)});
  std::ranges::transform(strings, codes.values<int64_t>().begin(), string_code);
  return codes;
}

std::vector<std::string> strings_of(const StoredTensor& tensor) {
  schema::TensorProto proto;
  restore_other_fields(tensor.other_fields, proto);
  require<ModelError>(proto.string_data_size() == element_count(tensor.shape),
                      "the strings of tensor \"{}\" do not fit its shape; export the model again", tensor.name);
  return {proto.string_data().begin(), proto.string_data().end()};
}

void set_strings(StoredTensor& tensor, const std::vector<std::string>& strings) {
  schema::TensorProto proto;
  restore_other_fields(tensor.other_fields, proto);
  proto.clear_string_data();
  for (const std::string& text : strings) proto.add_string_data(text);
  tensor = {.name = tensor.name,
            .type = ElementType::String,
            .shape = {std::ssize(strings)},
            .other_fields = proto.SerializeAsString()};
}

}  // namespace burnish::onnx
