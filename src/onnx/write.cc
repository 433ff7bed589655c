#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <set>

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

void place_inside(const StoredTensor& tensor, TensorProto& proto) {
  proto.set_raw_data(tensor.data.data(), tensor.data.bytes());
}

// Which tensors of a model go to its data file.
class Layout {
 public:
  explicit Layout(const Model& model) {
    // A tag, a length, and room for the lengths of the enclosing messages to grow.
    constexpr size_t kOverhead = 32;
    uint64_t bytes = 0;
    const ModelProto rest = to_proto(model, [&](const StoredTensor& tensor, TensorProto&) {
      bytes += tensor.data.bytes() + kOverhead;
      if (!tensor.external_file.empty()) old_locations_.insert(tensor.external_file);
    });
    too_large_ = rest.ByteSizeLong() + bytes > kMaxMessageBytes;
  }

  bool too_large() const { return too_large_; }
  /// The one data file that the model came with, or "".
  std::string old_location() const { return old_locations_.size() == 1 ? *old_locations_.begin() : ""; }

  /// Fills `data`, and collects the fields that are to name it.
  ModelProto split(const Model& model, DataFile& data, std::vector<std::string*>& locations) const {
    return to_proto(model, [&](const StoredTensor& tensor, TensorProto& proto) {
      const bool must_leave = too_large_ && tensor.data.bytes() >= kSmallestExternalTensor;
      if (tensor.external_file.empty() && !must_leave) return place_inside(tensor, proto);
      const auto add = [&](const char* key) {
        auto* entry = proto.add_external_data();
        entry->set_key(key);
        return entry->mutable_value();
      };
      proto.set_data_location(TensorProto::EXTERNAL);
      locations.push_back(add("location"));
      *add("offset") = std::to_string(data.add(tensor.data));
      *add("length") = std::to_string(tensor.data.bytes());
    });
  }

 private:
  std::set<std::string> old_locations_;
  bool too_large_ = false;
};

ModelProto self_contained(const Model& model) {
  require(!Layout(model).too_large(), "the model is over 2 GB, which needs external data; write it to a path");
  return to_proto(model, &place_inside);
}

std::string print(ModelProto& proto) {
  const size_t bytes = proto.ByteSizeLong();
  proto.DiscardUnknownFields();
  if (proto.ByteSizeLong() != bytes) warn("text leaves out the model's fields that are newer than ONNX 1.22");
  std::string text;
  pb::TextFormat::PrintToString(proto, &text);
  return text;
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

}  // namespace

void save(const Model& model, const fs::path& path) {
  const Layout layout(model);
  DataFile data;
  std::vector<std::string*> locations;
  ModelProto proto = layout.split(model, data, locations);
  if (data.empty()) return write_file(proto, path);

  check_writable(path);
  std::error_code error;
  require(!fs::is_other(path, error), "cannot write {}: a model with external data needs a file", path.string());
  const fs::path absolute = fs::absolute(path);
  const bool in_place = fs::equivalent(absolute, model.source_path, error) &&
                        fs::equivalent(absolute.parent_path(), fs::path(model.source_path).parent_path(), error);
  data.save(absolute, in_place ? layout.old_location() : "", [&](const std::string& location) {
    for (std::string* field : locations) *field = location;
    write_file(proto, path);
  });
}

std::string to_bytes(const Model& model) { return self_contained(model).SerializeAsString(); }

std::string to_text(const Model& model) {
  ModelProto proto = self_contained(model);
  return print(proto);
}

uint64_t stored_bytes(const Model& model) {
  DataFile data;
  std::vector<std::string*> locations;
  const ModelProto proto = Layout(model).split(model, data, locations);
  return proto.ByteSizeLong() + data.bytes();
}

}  // namespace burnish::onnx
