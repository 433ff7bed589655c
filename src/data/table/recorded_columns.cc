#include "data/table/recorded_columns.h"

#include <algorithm>

#include "api/model_access.h"
#include "base/error.h"
#include "base/json.h"
#include "edit/metadata/metadata.h"

namespace burnish::data {
namespace {

constexpr const char* kColumnsKey = "burnish.columns";

}  // namespace

ColumnRecord recorded_columns(const Model& model) {
  const std::optional<std::string> text = edit::metadata(*ModelAccess::unwrap(model), kColumnsKey);
  if (!text) return {};
  try {
    const Json record = Json::parse(*text);
    return {{record.at("input").get<std::vector<std::string>>(), record.at("target").get<std::vector<std::string>>()},
            record.value("multilabel", false)};
  } catch (const Json::exception&) {
    fail<ModelError>("the model's {} does not list names under input and target; correct or remove that metadata",
                     kColumnsKey);
  }
}

void record_columns(onnx::Model& model, const ColumnRecord& record) {
  Json json = {{"input", record.names.input}, {"target", record.names.target}};
  if (record.is_multilabel) json["multilabel"] = true;
  edit::set_metadata(model, kColumnsKey, json_line(json, false));
}

void forget_columns(onnx::Model& model) { edit::erase_metadata(model, kColumnsKey); }

ColumnOptions with_recorded_columns(ColumnOptions given, const Model& model, const Table& table) {
  const ColumnOptions recorded = recorded_columns(model).names;
  const auto is_there = [&](const std::string& name) { return table.find_column(name).has_value(); };
  if (given.input.empty() && std::ranges::any_of(recorded.input, is_there)) {
    if (const auto missing = std::ranges::find_if_not(recorded.input, is_there); missing != recorded.input.end()) {
      fail("{} has no column \"{}\", which the model was trained on; add it, or choose the inputs with --input-column",
           table.path().string(), *missing);
    }
    given.input = recorded.input;
  }
  if (given.target.empty() && std::ranges::all_of(recorded.target, is_there)) given.target = recorded.target;
  return given;
}

}  // namespace burnish::data
