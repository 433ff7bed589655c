#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace burnish::onnx {

bool has_text_ending(const std::filesystem::path& path);

/// For content that did not parse: what it is and what to do, if it is something that people mistake for a model.
std::optional<std::string> recognize_other_format(std::string_view content);

/// Whether it starts as a model in protobuf text does.
bool looks_like_text_model(std::string_view content);

}  // namespace burnish::onnx
