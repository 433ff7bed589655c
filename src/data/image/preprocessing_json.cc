// The entry `burnish.preprocess` of a model's metadata. In a file of its own, because the JSON library is slow to
// compile.
#include <cmath>

#include "base/error.h"
#include "base/shallow_json.h"
#include "data/image/preprocessing.h"

namespace burnish::data {

constexpr std::array<std::string_view, 3> kResizeNames = {"stretch", "letterbox", "letterbox_corner"};

std::string to_json(const Preprocessing& preprocessing) {
  constexpr const char* kLayouts[] = {"CHW", "HWC", "HW", "(HW)"};
  const InputFormat& format = preprocessing.format;
  Json json;
  json["normalize"] = preprocessing.normalize;
  json["mean"] = format.normalization.mean;
  json["std"] = format.normalization.deviation;
  json["bgr"] = format.bgr;
  json["size"] = std::array{format.size.height, format.size.width};
  json["channels"] = format.channels;
  json["layout"] = std::string(format.has_batch_axis ? "N" : "") + kLayouts[static_cast<int>(format.layout)];
  json["range"] = format.range ? Json::array({format.range->black, format.range->white}) : Json();
  if (format.resize != InputFormat::Resize::Stretch) {
    json["resize"] = kResizeNames[static_cast<int>(format.resize)];
    json["pad"] = format.pad;
  }
  return json.dump();
}

PreprocessingRecord recorded_preprocessing(const Model& model) {
  const std::map<std::string, std::string> metadata = model.metadata();
  const auto entry = metadata.find(kPreprocessKey);
  if (entry == metadata.end()) return {};
  PreprocessingRecord record;
  auto& [options, range, resize, pad] = record;
  bool is_sound = true;
  try {
    const Json json = shallow_json(entry->second);
    if (json.contains("max_length")) return {};  // a text model's
    json.at("normalize").get_to(options.normalize.emplace());
    if (json.contains("bgr")) json["bgr"].get_to(options.bgr.emplace());
    if (json.contains("size")) options.size = {json_integer(json["size"].at(0)), json_integer(json["size"].at(1))};
    if (options.normalize == "custom") {
      options.normalize.reset();
      json.at("mean").get_to(options.mean);
      json.at("std").get_to(options.std);
    }
    if (!json.contains("range")) {
      // Version 0.1.0 wrote no range, and trained on all 16 bits.
      if (json.contains("layout")) range = Range();
    } else if (!json["range"].is_null()) {
      range = {json["range"].at(0).get<double>(), json["range"].at(1).get<double>()};
      is_sound = std::isnormal(static_cast<float>(range->white - range->black)) && range->black < range->white &&
                 std::isfinite(static_cast<float>(range->black));
    }
    const auto name = std::ranges::find(kResizeNames, json.value("resize", "stretch"));
    const double level = json.value<double>("pad", pad);
    is_sound &= name != kResizeNames.end() && level >= 0 && level <= 255;
    if (is_sound) {
      resize = static_cast<InputFormat::Resize>(name - kResizeNames.begin());
      pad = static_cast<uint8_t>(level);
    }
  } catch (const Json::exception&) {
    is_sound = false;
  }
  require<ModelError>(is_sound, "the model's metadata entry {} is damaged; remove it, and give --normalize",
                      kPreprocessKey);
  return record;
}

}  // namespace burnish::data
