#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

std::optional<std::string> metadata(const onnx::Model& model, std::string_view key);
void set_metadata(onnx::Model& model, std::string_view key, std::string value);
void erase_metadata(onnx::Model& model, std::string_view key);

/// The class names under `burnish.labels`, or none. Throws ModelError if that is not a JSON list of strings.
std::vector<std::string> own_labels(const onnx::Model& model);
/// Those, or else the names that another tool recorded.
std::vector<std::string> labels(const onnx::Model& model);
/// Other tools' entries follow. No names erase our own entry. Throws Error for a name that is not UTF-8.
void set_labels(onnx::Model& model, const std::vector<std::string>& names);
/// For a head of `classes` outputs that has taken the place of the one that a file beside the model names.
void disown_config_labels(onnx::Model& model, int64_t classes);
/// For a model that is trained with its head, and will ignore that file from then on: the names become its own.
void adopt_config_labels(onnx::Model& model, const onnx::ValueInfo& output);

}  // namespace burnish::edit
