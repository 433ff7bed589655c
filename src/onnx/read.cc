#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cstring>

#include "base/deferred.h"
#include "base/error.h"
#include "base/files.h"
#include "base/memory_parts.h"
#include "base/text.h"
#include "onnx/file_kind.h"
#include "onnx/first_error.h"
#include "onnx/io.h"
#include "onnx/old_type_names.h"
#include "onnx/outline.h"
#include "onnx/proto.h"
#include "onnx/raw_data.h"
#include "onnx/weights_file.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using schema::ModelProto;
using schema::TensorProto;

// Protobuf's own limit for binary messages. A subgraph is three levels.
constexpr int kMaxNesting = 100;

// A model of up to this size is read whole, and then owes nothing to its files.
constexpr uint64_t kLargestWholeModel = uint64_t{64} << 20;

// The start of a file that is enough to say what else it is.
constexpr size_t kTellingBytes = 1024;

// Fills memory with bytes of what was parsed.
using CopyBytes = FunctionRef<void(uint64_t offset, void* target, size_t bytes)>;

// Reads all parts, into one block. With a `file`, the large ones can be let go of later.
void gather_raw_data(std::span<const RawData> parts, CopyBytes copy, const WeightsFile* file, DataSources& sources) {
  size_t room = 0;
  for (const RawData& part : parts) room += MemoryParts::room_for(part.bytes);
  MemoryParts memory(room);
  for (const auto& [tensor, offset, bytes] : parts) {
    std::shared_ptr<void> target = memory.take(bytes);
    copy(offset, target.get(), bytes);
    sources.raw_data[tensor] = file != nullptr && bytes >= kSmallestDeferredBytes
                                   ? file->defer(offset, bytes, std::move(target))
                                   : Tensor(DType::UInt8, {static_cast<int64_t>(bytes)}, std::move(target));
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

// `start` gives the first bytes, for a message.
std::vector<RawData> parse_binary(pb::io::ZeroCopyInputStream& stream, uint64_t size, FunctionRef<std::string()> start,
                                  ModelProto& proto) {
  if (size > kMaxMessageBytes) {
    fail("{}", recognize_other_format(start()).value_or("it is over ONNX's 2 GB; export it with external data"));
  }
  std::optional<std::vector<RawData>> parts = parse_around_raw_data(stream, static_cast<int>(size), proto);
  if (!parts || !proto.has_graph()) explain_binary(start());
  return std::move(*parts);
}

Model read_binary_file(const fs::path& path, const std::shared_ptr<const InputFile>& input, Purpose purpose) {
  const auto file = std::make_shared<const WeightsFile>(path, input);
  pb::io::FileInputStream stream(input->descriptor());
  ModelProto proto;
  std::vector<RawData> parts = parse_binary(
      stream, file->size(), [&] { return input->start(kTellingBytes); }, proto);
  DataSources sources{path};
  if (purpose == Purpose::Inspecting) {
    std::erase_if(parts, [&](const RawData& part) {
      if (part.bytes >= kSmallestDeferredBytes) sources.raw_data[part.tensor] = file->defer(part.offset, part.bytes);
      return part.bytes >= kSmallestDeferredBytes;
    });
  }
  const auto read = [&](uint64_t offset, void* target, size_t bytes) { input->read(offset, target, bytes); };
  // Exporters write over a model in place, and its sessions must outlive that.
  const bool may_read_again = file->size() > kLargestWholeModel && file->is_read_only();
  gather_raw_data(parts, read, may_read_again ? file.get() : nullptr, sources);
  return finish(proto, sources);
}

/// Turns `elem_type: FLOAT`, as old versions of ONNX wrote it, into today's number. Each token keeps its place.
std::string with_numbered_types(std::string_view text) {
  FirstError ignored;
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  pb::io::Tokenizer tokens(&input, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string result;
  bool expects_type = false;
  for (int line = 0, column = 0; tokens.Next();) {
    const pb::io::Tokenizer::Token& token = tokens.current();
    for (; line < token.line; ++line, column = 0) result += '\n';
    const auto* const name = std::ranges::find(kOldTypeNames, token.text);
    const std::string word =
        expects_type && name != kOldTypeNames.end() ? std::to_string(name - kOldTypeNames.begin()) : token.text;
    result.append(std::max(token.column - column, 0), ' ').append(word);
    column = token.end_column - static_cast<int>(token.text.size() - word.size());
    expects_type =
        token.text == ":" && (tokens.previous().text == "elem_type" || tokens.previous().text == "data_type");
  }
  return result;
}

/// Returns the first error, or "".
std::string parse_text(std::string_view text, ModelProto& proto) {
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  return parser.Parse(&input, &proto) ? "" : error.text;
}

Model read_text(std::string_view text, const DataSources& sources) {
  text = without_byte_order_mark(text);
  require(text.size() <= kMaxMessageBytes, "it is over protobuf's 2 GB; use binary ONNX with external data");
  ModelProto proto;
  std::string error = parse_text(text, proto);
  if (error.find("Expected integer") != error.npos) error = parse_text(with_numbered_types(text), proto);
  if (!text.empty() && error.empty()) return finish(proto, sources);
  if (const auto other = recognize_other_format(text)) fail("{}", *other);
  require(text.front() != ModelProto::kIrVersionFieldNumber * 8, "it is binary, not text; give it the ending .onnx");
  fail("it is not an ONNX model in protobuf text; correct {}", error);
}

Model read_text_file(const fs::path& path, const InputFile& file) {
  require(file.size() <= kMaxMessageBytes, "it is over protobuf's 2 GB; use binary ONNX with external data");
  return read_text(file.start(SIZE_MAX), {path});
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

}  // namespace

Model load(const fs::path& path) {
  Model outline = load_outline(path, Purpose::Running);
  return loading(path.string(), [&] { return with_elements(std::move(outline)); });
}

Model load_outline(const fs::path& path, Purpose purpose) {
  std::shared_ptr<const InputFile> file;
  try {
    file = std::make_shared<const InputFile>(path);
  } catch (const Error& error) {
    throw ModelError(error.what());
  }
  Model model = loading(path.string(), [&] {
    Model outline = has_text_ending(path) ? read_text_file(path, *file) : read_binary_file(path, file, purpose);
    if (purpose == Purpose::Inspecting) return outline;
    const uint64_t deferred = deferred_bytes(outline);
    check_weights_fit(deferred);
    return deferred <= kLargestWholeModel ? with_elements(std::move(outline)) : std::move(outline);
  });
  model.source_path = fs::absolute(path);
  return model;
}

Model from_bytes(std::string_view bytes) {
  return loading("the model", [&] {
    pb::io::ArrayInputStream stream(bytes.data(), static_cast<int>(std::min<uint64_t>(bytes.size(), kMaxMessageBytes)));
    ModelProto proto;
    const std::vector<RawData> parts = parse_binary(
        stream, bytes.size(), [&] { return std::string(bytes.substr(0, kTellingBytes)); }, proto);
    const auto copy = [&](uint64_t offset, void* target, size_t count) {
      std::memcpy(target, bytes.data() + offset, count);
    };
    DataSources sources;
    gather_raw_data(parts, copy, nullptr, sources);
    return finish(proto, sources);
  });
}

Model from_text(std::string_view text) {
  return loading("the model", [&] { return read_text(text, {}); });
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
    return read_whole(tensor.data);
  } catch (const Error& error) {
    fail("cannot load {}: {}", path.string(), error.what());
  }
}

}  // namespace burnish::onnx
