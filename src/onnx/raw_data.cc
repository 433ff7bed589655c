#include "onnx/raw_data.h"

#include <google/protobuf/io/coded_stream.h>

#include "base/deferred.h"

namespace burnish::onnx {
namespace {

class RawDataParser {
 public:
  struct Malformed {};

  explicit RawDataParser(google::protobuf::io::ZeroCopyInputStream& stream) : input_(&stream) {}

  void parse(schema::ModelProto& model, int end) {
    merge(model, end, [&](int number, int field_end) {
      if (number != schema::ModelProto::kGraphFieldNumber) return false;
      parse(*merged(model).mutable_graph(), field_end);
      return true;
    });
  }

  std::vector<RawData> take_found() { return std::move(found_); }

 private:
  enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

  void parse(schema::GraphProto& graph, int end) {
    merge(graph, end, [&](int number, int field_end) {
      if (number == schema::GraphProto::kInitializerFieldNumber) {
        parse(*merged(graph).add_initializer(), field_end);
        return true;
      }
      const auto bytes = static_cast<size_t>(field_end - input_.CurrentPosition());
      if (number != schema::GraphProto::kNodeFieldNumber || bytes < kSmallestDeferredBytes) return false;
      parse(*merged(graph).add_node(), field_end);
      return true;
    });
  }

  void parse(schema::NodeProto& node, int end) {
    merge(node, end, [&](int number, int field_end) {
      // The attributes of a forest have millions of small fields, which protobuf reads much sooner.
      if (number != schema::NodeProto::kAttributeFieldNumber || merged(node).op_type().starts_with("Tree"))
        return false;
      parse(*merged(node).add_attribute(), field_end);
      return true;
    });
  }

  void parse(schema::AttributeProto& attribute, int end) {
    merge(attribute, end, [&](int number, int field_end) {
      if (number != schema::AttributeProto::kTFieldNumber) return false;
      parse(*merged(attribute).mutable_t(), field_end);
      return true;
    });
  }

  void parse(schema::TensorProto& tensor, int end) {
    merge(tensor, end, [&](int number, int field_end) {
      if (number != schema::TensorProto::kRawDataFieldNumber) return false;
      const int start = input_.CurrentPosition();
      found_.push_back({&tensor, static_cast<uint64_t>(start), static_cast<size_t>(field_end - start)});
      expect(input_.Skip(field_end - start));
      return true;
    });
  }

  /// Reads the fields up to `end`. `take` may read a length-delimited one itself, and says whether it did.
  void merge(google::protobuf::Message& message, int end, FunctionRef<bool(int number, int field_end)> take) {
    while (input_.CurrentPosition() < end) {
      const uint32_t tag = input_.ReadTag();
      const uint32_t type = tag % 8;
      expect(tag != 0 && (type == kVarint || type == kFixed64 || type == kDelimited || type == kFixed32));
      uint64_t varint = 0;
      const bool has_varint = type == kVarint || type == kDelimited;
      expect((!has_varint || input_.ReadVarint64(&varint)) && input_.CurrentPosition() <= end);
      const uint64_t bytes = type == kDelimited ? varint : type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
      expect(bytes <= static_cast<uint64_t>(end - input_.CurrentPosition()));
      const int length = static_cast<int>(bytes);
      if (type == kDelimited && take(static_cast<int>(tag / 8), input_.CurrentPosition() + length)) continue;
      append_varint(tag);
      if (has_varint) append_varint(varint);
      waiting_.resize(waiting_.size() + length);
      expect(input_.ReadRaw(waiting_.data() + waiting_.size() - length, length));
      // They are parsed while they are still in the cache.
      if (waiting_.size() >= kSmallestDeferredBytes) merged(message);
    }
    merged(message);
  }

  /// Hands the waiting fields to protobuf, so that repeated ones keep their order.
  template <typename Message>
  Message& merged(Message& message) {
    expect(waiting_.empty() || message.MergeFromString(waiting_));
    waiting_.clear();
    return message;
  }

  void append_varint(uint64_t number) {
    uint8_t bytes[10];
    const uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes);
    waiting_.append(reinterpret_cast<const char*>(bytes), end - bytes);
  }

  static void expect(bool condition) {
    if (!condition) throw Malformed();
  }

  google::protobuf::io::CodedInputStream input_;
  /// Fields of the innermost message, as they were in the stream.
  std::string waiting_;
  std::vector<RawData> found_;
};

}  // namespace

std::optional<std::vector<RawData>> parse_around_raw_data(google::protobuf::io::ZeroCopyInputStream& stream, int size,
                                                          schema::ModelProto& model) {
  RawDataParser parser(stream);
  try {
    parser.parse(model, size);
  } catch (const RawDataParser::Malformed&) {
    return std::nullopt;
  }
  return parser.take_found();
}

}  // namespace burnish::onnx
