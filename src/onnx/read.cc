#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "onnx/file_kind.h"
#include "onnx/io.h"
#include "onnx/old_type_names.h"
#include "onnx/proto.h"

namespace burnish::onnx {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using schema::ModelProto;
using schema::TensorProto;

// Protobuf's own limit for binary messages. A subgraph is three levels.
constexpr int kMaxNesting = 100;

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
