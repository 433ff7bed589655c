#pragma once

#include <fmt/core.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>

#include <string>

namespace burnish::onnx {

/// Keeps the first error that protobuf finds in a text.
struct FirstError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, std::string(message));
  }

  std::string text;
};

}  // namespace burnish::onnx
