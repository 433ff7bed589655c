#include "onnx/io.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <climits>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/memory.h"
#include "onnx/external_data.h"
#include "onnx/file_kind.h"
#include "onnx/proto.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using schema::ModelProto;
using schema::TensorProto;

constexpr uint64_t kMaxMessageBytes = INT_MAX;
// Protobuf's own limit for binary messages. A subgraph is three levels.
constexpr int kMaxNesting = 100;
// Smaller tensors stay inside a large model, where other tools' shape inference can read them.
constexpr size_t kSmallestExternalTensor = 1024;

// Reading.

struct Malformed {};

// Hands each length-delimited field `number` of `bytes` to `take`, and merges all other fields into `message`.
void merge_except(std::string_view bytes, int number, pb::Message& message, FunctionRef<void(std::string_view)> take) {
  enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  pb::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  std::string others;
  for (size_t start = 0; start < bytes.size(); start = input.CurrentPosition()) {
    const uint32_t tag = input.ReadTag();
    uint64_t varint = 0;
    int length = 0;
    const bool whole = tag % 8 == kVarint      ? input.ReadVarint64(&varint)
                       : tag % 8 == kDelimited ? input.ReadVarintSizeAsInt(&length) && input.Skip(length)
                       : tag % 8 == kFixed64   ? input.Skip(8)
                                               : tag % 8 == kFixed32 && input.Skip(4);
    if (!whole || tag == 0) throw Malformed();
    if (tag == number * 8U + kDelimited) {
      take(bytes.substr(input.CurrentPosition() - length, length));
    } else {
      others += bytes.substr(start, input.CurrentPosition() - start);
    }
  }
  if (!message.MergeFromString(others)) throw Malformed();
}

using RawData = std::vector<std::pair<const TensorProto*, std::string_view>>;

// The parser would copy each initializer's bytes into a string, a small page at a time. They are nearly all of a model,
// so they are only located here, and then read once, to where they will stay.
RawData parse_around_raw_data(std::string_view bytes, ModelProto& model) {
  RawData found;
  merge_except(bytes, ModelProto::kGraphFieldNumber, model, [&](std::string_view graph) {
    merge_except(graph, schema::GraphProto::kInitializerFieldNumber, *model.mutable_graph(),
                 [&](std::string_view part) {
                   TensorProto* tensor = model.mutable_graph()->add_initializer();
                   merge_except(part, TensorProto::kRawDataFieldNumber, *tensor,
                                [&](std::string_view raw) { found.emplace_back(tensor, raw); });
                 });
  });
  return found;
}

// Copies a part of what was parsed.
using CopyBytes = FunctionRef<void(std::string_view part, void* target)>;

// One block holds them all, so that small tensors are on huge pages too.
void gather_raw_data(const RawData& parts, CopyBytes copy, DataSources& sources) {
  size_t total = 0;
  for (const auto& [tensor, raw] : parts) total += round_up(raw.size(), kAlignment);
  const std::shared_ptr<void> block = allocate(total);
  char* target = static_cast<char*>(block.get());
  for (const auto& [tensor, raw] : parts) {
    copy(raw, target);
    sources.raw_data[tensor] = Tensor(DType::UInt8, {std::ssize(raw)}, std::shared_ptr<void>(block, target));
    target += round_up(raw.size(), kAlignment);
  }
}

[[noreturn]] void explain_binary(std::string_view bytes) {
  if (const auto other = recognize_other_format(bytes)) fail("{}", *other);
  // Every exporter writes the IR version first.
  require(bytes.front() != ModelProto::kIrVersionFieldNumber * 8,
          "it is cut off or damaged (or nests subgraphs over 30 deep); download or export it again");
  require(!looks_like_text_model(bytes), "it is text, not binary ONNX; give protobuf text the ending .prototxt");
  fail("it is not an ONNX model; export the model to ONNX");
}

Model finish(ModelProto& proto, const DataSources& sources) {
  require(proto.has_graph(), "it holds no graph; export the model again");
  require(proto.ir_version() < 3 || proto.opset_import_size() > 0,
          "it has no opset_import, so it may be cut off; download or export it again");
  return from_proto(proto, sources);
}

Model read_binary(std::string_view bytes, CopyBytes copy, DataSources sources) {
  if (bytes.size() > kMaxMessageBytes) {
    fail("{}", recognize_other_format(bytes).value_or("it is over ONNX's 2 GB; export it with external data"));
  }
  ModelProto proto;
  try {
    gather_raw_data(parse_around_raw_data(bytes, proto), copy, sources);
  } catch (const Malformed&) {
    explain_binary(bytes);
  }
  if (!proto.has_graph()) explain_binary(bytes);
  return finish(proto, sources);
}

struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, pb::io::ColumnNumber column, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
  }
  std::string text;
};

Model read_text(std::string_view text, const DataSources& sources) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  require(text.size() <= kMaxMessageBytes, "it is over protobuf's 2 GB; use binary ONNX with external data");
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  ModelProto proto;
  if (!text.empty() && parser.Parse(&input, &proto)) return finish(proto, sources);
  if (const auto other = recognize_other_format(text)) fail("{}", *other);
  require(text.front() != ModelProto::kIrVersionFieldNumber * 8, "it is binary, not text; give it the ending .onnx");
  fail("it is not an ONNX model in protobuf text; correct {}", error.text);
}

Model loading(const std::string& what, FunctionRef<Model()> read) {
  try {
    return read();
  } catch (const Error& error) {
    fail<ModelError>("cannot load {}: {}", what, error.what());
  } catch (const std::bad_alloc&) {
    fail<ModelError>("cannot load {}: it needs more memory than this process may use", what);
  }
}

// Writing.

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

Model load(const fs::path& path) {
  std::optional<InputFile> file;
  try {
    file.emplace(path);
  } catch (const Error& error) {
    throw ModelError(error.what());
  }
  Model model = loading(path.string(), [&] {
    const MappedFile mapped(path);
    const std::string_view bytes = mapped.bytes();
    if (has_text_ending(path)) return read_text(bytes, {path});
    // Read, not copied from the mapping, whose pages would count as a second copy of the weights.
    const auto read = [&](std::string_view part, void* target) {
      file->read(part.data() - bytes.data(), target, part.size());
    };
    return read_binary(bytes, read, {path});
  });
  model.source_path = fs::absolute(path);
  return model;
}

Model from_bytes(std::string_view bytes) {
  const auto copy = [](std::string_view part, void* target) { std::memcpy(target, part.data(), part.size()); };
  return loading("the model", [&] { return read_binary(bytes, copy, {}); });
}

Model from_text(std::string_view text) {
  return loading("the model", [&] { return read_text(text, {}); });
}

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

Tensor load_tensor(const fs::path& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  try {
    TensorProto proto;
    require(bytes.size() <= kMaxMessageBytes && proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                proto.has_data_type(),
            "it is not an ONNX TensorProto; write it with onnx.save_tensor, or use a .npy file");
    const StoredTensor tensor = from_proto(proto, {path});
    require(to_dtype(tensor.type).has_value(), "it holds {}; convert it to one of NumPy's number types",
            name_of(tensor.type));
    return tensor.data;
  } catch (const Error& error) {
    fail("cannot load {}: {}", path.string(), error.what());
  }
}

}  // namespace burnish::onnx
