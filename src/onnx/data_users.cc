#include "onnx/data_users.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include "base/error.h"
#include "base/files.h"
#include "onnx/file_kind.h"
#include "onnx/first_error.h"
#include "onnx/proto.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;

// Steps over all but nested messages, so the tensors are never read. False where the bytes are no message.
bool find_locations(pb::io::CodedInputStream& input, const pb::Descriptor& type, std::set<std::string>& locations) {
  using Wire = pb::internal::WireFormatLite;
  while (const uint32_t tag = input.ReadTag()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field == nullptr || field->message_type() == nullptr ||
        Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return false;
    } else if (&type == schema::TensorProto::descriptor() &&
               field->number() == schema::TensorProto::kExternalDataFieldNumber) {
      schema::StringStringEntryProto entry;
      if (!Wire::ReadMessage(&input, &entry)) return false;
      if (entry.key() == "location") locations.insert(entry.value());
    } else {
      int length = 0;
      if (!input.ReadVarintSizeAsInt(&length)) return false;
      const auto [limit, depth_left] = input.IncrementRecursionDepthAndPushLimit(length);
      if (depth_left < 0 || !find_locations(input, *field->message_type(), locations)) return false;
      if (!input.DecrementRecursionDepthAndPopLimit(limit)) return false;
    }
  }
  return true;
}

// The key and the value of an entry may come in either order.
void find_locations_in_text(pb::io::ZeroCopyInputStream& input, std::set<std::string>& locations) {
  FirstError ignored;
  pb::io::Tokenizer tokens(&input, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  std::string field, key, value;
  while (tokens.Next()) {
    const pb::io::Tokenizer::Token& token = tokens.current();
    if (token.type == pb::io::Tokenizer::TYPE_IDENTIFIER) {
      field = token.text;
    } else if (token.type == pb::io::Tokenizer::TYPE_STRING) {
      if (field == "key" || field == "value")
        pb::io::Tokenizer::ParseStringAppend(token.text, field == "key" ? &key : &value);
    } else if (token.text == "}" || token.text == ">") {
      if (key == "location") locations.insert(value);
      key.clear();
      value.clear();
    }
  }
}

}  // namespace

std::set<std::string> data_locations(const fs::path& model) {
  std::set<std::string> locations;
  // Opening a pipe or a device could disturb whoever uses it.
  if (std::error_code error; !fs::is_regular_file(model, error)) return locations;
  try {
    // The file is read and not mapped: if another program shortened it meanwhile, a mapping would raise SIGBUS.
    const InputFile file(model);
    if (file.size() == 0 || file.size() > kMaxMessageBytes) return locations;
    const std::string start = file.start(1024);
    pb::io::FileInputStream stream(file.descriptor());
    const bool starts_as_binary = start.front() == schema::ModelProto::kIrVersionFieldNumber * 8;
    if (!starts_as_binary && (has_text_ending(model) || looks_like_text_model(start))) {
      find_locations_in_text(stream, locations);
    } else {
      pb::io::CodedInputStream input(&stream);
      find_locations(input, *schema::ModelProto::descriptor(), locations);
    }
  } catch (const Error&) {
    return {};
  }
  return locations;
}

DataUsers::DataUsers(const fs::path& written, const fs::path& source) {
  const std::vector<fs::path> chain = link_chain(written);
  replaced_ = chain.back();
  if (!source.empty()) add(source);
  std::set<fs::path> folders;
  for (const fs::path& entry : chain) folders.insert({entry.parent_path(), entry.parent_path().parent_path()});
  for (const fs::path& folder : folders) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      if (std::error_code ignored; entry->is_regular_file(ignored)) add(entry->path());
    }
  }
}

// Paths are compared, not inodes: a hard link to the replaced model keeps the old content, and so needs the old data.
void DataUsers::add(const fs::path& model) {
  const std::set<std::string> locations = data_locations(model);
  if (locations.empty()) return;
  const std::vector<fs::path> chain = link_chain(model);
  if (chain.back() == replaced_) return;
  for (const std::string& location : locations) {
    for (const fs::path& folder : {chain.front().parent_path(), chain.back().parent_path()}) {
      for (const fs::path& entry : link_chain(folder / location)) users_.emplace(entry, model);
    }
  }
}

const fs::path* DataUsers::user_of(const fs::path& file) const {
  const auto found = users_.find(link_chain(file).front());
  return found != users_.end() ? &found->second : nullptr;
}

}  // namespace burnish::onnx
