#include "edit/metadata/metadata.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "edit/metadata/class_lists.h"
#include "edit/metadata/foreign_labels.h"
#include "onnx/config_files.h"

namespace burnish::edit {
namespace {

constexpr std::string_view kLabelsKey = "burnish.labels";

}  // namespace

std::optional<std::string> metadata(const onnx::Model& model, std::string_view key) {
  for (const auto& [name, value] : model.metadata) {
    if (name == key) return value;
  }
  return std::nullopt;
}

void set_metadata(onnx::Model& model, std::string_view key, std::string value) {
  erase_metadata(model, key);
  model.metadata.emplace_back(key, std::move(value));
}

void erase_metadata(onnx::Model& model, std::string_view key) {
  std::erase_if(model.metadata, [&](const auto& entry) { return entry.first == key; });
}

std::vector<std::string> own_labels(const onnx::Model& model) {
  const std::optional<std::string> text = metadata(model, kLabelsKey);
  if (!text) return listed_classes(model);
  try {
    return nlohmann::json::parse(*text).get<std::vector<std::string>>();
  } catch (const nlohmann::json::exception&) {
    fail<ModelError>("the model's {} is not a JSON list of names; correct or remove that metadata", kLabelsKey);
  }
}

std::vector<std::string> labels(const onnx::Model& model) {
  const std::vector<std::string> own = own_labels(model);
  return own.empty() ? foreign_labels(model) : own;
}

void set_labels(onnx::Model& model, const std::vector<std::string>& names) {
  if (names.empty()) return erase_metadata(model, kLabelsKey);
  for (const std::string& name : names) {
    const std::string shown = nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    require(nlohmann::json::parse(shown) == name, "the class name {} is not valid UTF-8; rename the class", shown);
  }
  set_metadata(model, kLabelsKey, nlohmann::json(names).dump());
  update_foreign_labels(model, names);
  set_listed_classes(model, names);
}

void disown_config_labels(onnx::Model& model, int64_t classes) {
  if (!model.config) return;
  // Saved beside the file, a head of the same size would get its names again.
  if (std::ssize(model.config->labels) == classes && !metadata(model, kLabelsKey))
    set_metadata(model, kLabelsKey, "[]");
  model.config = std::make_shared<onnx::Config>(onnx::Config{.images = model.config->images});
}

void adopt_config_labels(onnx::Model& model, const onnx::ValueInfo& output) {
  if (!model.config || !output.shape || labels(model) != model.config->labels) return;
  const std::vector<std::string>& names = model.config->labels;
  const bool fit = !names.empty() && std::ranges::count(*output.shape, std::ssize(names), &onnx::Dimension::size) > 0;
  if (fit) set_labels(model, names);
}

}  // namespace burnish::edit
