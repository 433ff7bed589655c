#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "base/error.h"
#include "base/files.h"
#include "onnx/external_data.h"
#include "onnx/file_kind.h"
#include "onnx/io.h"
#include "onnx/proto.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using schema::ModelProto;
using schema::TensorProto;

// Smaller tensors stay inside a large model, where other tools' shape inference can read them.
constexpr size_t kSmallestExternalTensor = 1024;

// A model as a message, and the tensors that go to its data file.
class Layout {
 public:
  enum class Form { AsLoaded, SelfContained };

  explicit Layout(const Model& model, Form form = Form::AsLoaded) {
    struct Elements {
      Tensor tensor;
      bool was_external;
      TensorProto* proto;
    };
    // A tag, a length, and room for the lengths of the enclosing messages to grow.
    constexpr size_t kOverhead = 32;
    uint64_t bytes = 0;
    std::vector<Elements> unplaced;
    const auto note = [&](const StoredTensor& tensor, TensorProto& message) {
      bytes += tensor.data.bytes() + kOverhead;
      unplaced.push_back({tensor.data, !tensor.external_file.empty(), &message});
    };
    to_proto(model, note, proto_);
    const bool is_too_large = proto_.ByteSizeLong() + bytes > kMaxMessageBytes;
    require(form == Form::AsLoaded || !is_too_large,
            "the model is over 2 GB, which needs external data; write it to a path");
    for (const auto& [tensor, was_external, message] : unplaced) {
      const bool leaves = was_external || (is_too_large && tensor.bytes() >= kSmallestExternalTensor);
      leaves&& form == Form::AsLoaded ? place_outside(tensor, *message)
                                      : message->set_raw_data(tensor.data(), tensor.bytes());
    }
  }

  ModelProto& proto() { return proto_; }
  const DataFile& data() const { return data_; }

  void name_data_file(const std::string& location) {
    for (std::string* field : locations_) *field = location;
  }

 private:
  void place_outside(const Tensor& tensor, TensorProto& message) {
    const auto add = [&](const char* key) {
      auto* entry = message.add_external_data();
      entry->set_key(key);
      return entry->mutable_value();
    };
    message.set_data_location(TensorProto::EXTERNAL);
    locations_.push_back(add("location"));
    *add("offset") = std::to_string(data_.add(tensor));
    *add("length") = std::to_string(tensor.bytes());
  }

  // On the heap, a large graph's message is millions of small blocks, which scatter all that is allocated after them.
  pb::Arena arena_;
  ModelProto& proto_ = *ModelProto::default_instance().New(&arena_);
  DataFile data_;
  std::vector<std::string*> locations_;
};

std::string as_text(const pb::Message& proto) {
  std::string text;
  require(pb::TextFormat::PrintToString(proto, &text), "this is too large for text; write it in binary");
  return text;
}

std::string print(ModelProto& proto) {
  const size_t bytes = proto.ByteSizeLong();
  proto.DiscardUnknownFields();
  if (proto.ByteSizeLong() != bytes) warn("text leaves out the model's fields that are newer than ONNX 1.24");
  return as_text(proto);
}

// Spares a second copy of the whole model. Protobuf's streams must not see an exception.
struct FileSink : pb::io::CopyingOutputStream {
  explicit FileSink(const fs::path& path) : file(path) {}
  bool Write(const void* data, int bytes) override {
    try {
      file.write(data, bytes);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    return !failure;
  }
  FileReplacement file;
  std::exception_ptr failure;
};

void write_file(ModelProto& proto, const fs::path& path) {
  if (has_text_ending(path)) return replace_file(path, print(proto));
  FileSink sink(path);
  pb::io::CopyingOutputStreamAdaptor stream(&sink, 1 << 18);
  const bool written = proto.SerializeToZeroCopyStream(&stream) && stream.Flush();
  if (sink.failure) std::rethrow_exception(sink.failure);
  require(written, "cannot write {}: it is over ONNX's 2 GB even without its large tensors", path.string());
  sink.file.commit();
}

void refuse_if_needed(const fs::path& path, const DataUsers& users) {
  if (const fs::path* user = users.user_of(link_chain(path).back())) {
    fail("cannot write {}: the model {} keeps its weights there; choose another path", path.string(), user->string());
  }
}

void check_takes_data_file(const fs::path& path) {
  std::error_code error;
  require(!fs::is_other(path, error), "cannot write {}: a model with external data needs a file", path.string());
}

}  // namespace

std::vector<fs::path> save(const Model& model, const fs::path& path) {
  Layout layout(model);
  const DataFile& data = layout.data();
  if (data.empty()) {
    check_replaceable(model, path);
    write_file(layout.proto(), path);
    return {path};
  }
  check_writable(path);
  check_takes_data_file(path);
  const DataUsers others(path, model.source_path);
  refuse_if_needed(path, others);
  const std::vector<fs::path> chain = link_chain(path);
  const bool in_place = !model.source_path.empty() && link_chain(model.source_path).back() == chain.back();
  const fs::path data_path = data.save(path, in_place, others, [&](const std::string& location) {
    layout.name_data_file(location);
    write_file(layout.proto(), path);
  });
  // Spelled as the caller spelled the model's folder.
  return {path, path.parent_path() / data_path.lexically_relative(chain.front().parent_path())};
}

void check_replaceable(const Model& source, const fs::path& path) {
  check_writable(path);
  // Writing a new file cannot destroy another model's data, so the search is skipped.
  if (std::error_code error; fs::is_regular_file(path, error)) refuse_if_needed(path, {path, source.source_path});
}

void check_room(const Model& model, const fs::path& path) {
  check_replaceable(model, path);
  Layout layout(model);
  const DataFile& data = layout.data();
  const ModelProto& proto = layout.proto();
  if (!data.empty()) check_takes_data_file(path);
  if (std::error_code error; fs::is_other(path, error)) return;
  const std::string text = has_text_ending(path) ? as_text(proto) : "";
  FileReplacement for_model(path), for_data(path);
  for_model.reserve(std::max(proto.ByteSizeLong(), text.size()));
  for_data.reserve(data.bytes());
}

std::vector<fs::path> files_of(const Model& model) {
  if (model.source_path.empty()) return {};
  std::vector<fs::path> files = data_files_of(model.source_path);
  files.insert(files.begin(), model.source_path);
  return files;
}

std::string to_bytes(const Model& model) {
  return Layout(model, Layout::Form::SelfContained).proto().SerializeAsString();
}

std::string to_text(const Model& model) { return print(Layout(model, Layout::Form::SelfContained).proto()); }

uint64_t stored_bytes(const Model& model) {
  Layout layout(model);
  return layout.proto().ByteSizeLong() + layout.data().bytes();
}

}  // namespace burnish::onnx
