#include "onnx/config_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/shallow_json.h"
#include "base/text.h"

namespace burnish::onnx {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PixelScaling, mean, deviation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ImageHints, scaling, bgr, size, source)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Config, labels, labels_source, images)

namespace {

using ImageSize = std::array<int64_t, 2>;

constexpr size_t kMaxConfigBytes = 16 << 20;
constexpr int64_t kMaxConfigSide = 1 << 14;

/// What the files say, before it is held against the model.
struct Claims {
  Config config;
  std::optional<int64_t> classes;
  /// The widths that the model may have if it was exported without its head.
  std::set<int64_t> features;
  /// Those that a fixed input may have. If there are none, it may have any.
  std::vector<ImageSize> sizes;
  std::optional<int64_t> channels;
};

/// Null where it is missing.
const Json& json_member(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

template <typename T>
T member_or(const Json& object, const char* key, T otherwise) {
  const Json& value = json_member(object, key);
  return value.is_null() ? otherwise : value.get<T>();
}

std::vector<double> color_values(const Json& json) {
  return json.is_array() ? json.get<std::vector<double>>() : std::vector{json.get<double>()};
}

ImageSize checked_size(const Json& height, const Json& width) {
  for (const double side : {height.get<double>(), width.get<double>()}) {
    require(side >= 1 && side <= kMaxConfigSide, "it has an image size of {}", side);
  }
  return {height.get<int64_t>(), width.get<int64_t>()};
}

/// Nothing for lists of two sides, whose order differs between models, and for sizes that are only bounds.
std::optional<ImageSize> image_size_of(const Json& size) {
  if (size.is_number()) return checked_size(size, size);
  if (size.is_array() && size.size() == 2 && size[0] == size[1]) return checked_size(size[0], size[1]);
  if (size.contains("height")) return checked_size(size["height"], size.at("width"));
  const Json& edge = json_member(size, "shortest_edge");
  return edge.is_null() ? std::nullopt : std::optional(checked_size(edge, edge));
}

PixelScaling checked_scaling(const std::vector<double>& mean, const std::vector<double>& deviation, double white) {
  const std::optional<PixelScaling> scaling = PixelScaling::of(mean, deviation, white);
  require(scaling.has_value(), "its means and deviations are not one or three values on the scale of the pixels");
  return *scaling;
}

/// A list, or a dictionary by index.
std::vector<std::string> names_by_index(const Json& json) {
  if (!json.is_object()) return json.get<std::vector<std::string>>();
  std::vector<std::string> names;
  for (size_t index = 0; index < json.size(); ++index) {
    const auto name = json.find(std::to_string(index));
    // Some are counted from 1, or have gaps. They say nothing sure about the outputs.
    if (name == json.end()) return {};
    names.push_back(name->get<std::string>());
  }
  return names;
}

void add_feature_widths(const Json& json, Claims& claims) {
  for (const char* key : {"hidden_size", "hidden_sizes", "neck_hidden_sizes", "hidden_dim", "d_model", "n_embd",
                          "projection_dim", "num_features", "head_hidden_size"}) {
    const Json& value = json_member(json, key);
    const Json& last = value.is_array() && !value.empty() ? value.back() : value;
    if (last.is_number_integer()) claims.features.insert(last.get<int64_t>());
  }
}

/// Whether the class of that name scores the tokens of a vocabulary.
bool is_language_model(const Json& name) {
  constexpr std::string_view kEndings[] = {"LM", "LMHeadModel", "ForConditionalGeneration", "ForPreTraining"};
  return name.is_string() &&
         std::ranges::any_of(kEndings, [&](auto ending) { return name.get<std::string>().ends_with(ending); });
}

void read_transformers_config(const Json& json, Claims& claims) {
  if (const Json& labels = json_member(json, "id2label"); !labels.is_null()) {
    const std::vector<std::string> names = names_by_index(labels);
    if (!names.empty()) claims.classes = names.size();
    const auto is_placeholder = [](const std::string& name) { return name.starts_with("LABEL_"); };
    if (!std::ranges::all_of(names, is_placeholder)) claims.config.labels = names;
  }
  const Json& tower = json.contains("vision_config") ? json["vision_config"] : json;
  add_feature_widths(json, claims);
  add_feature_widths(tower, claims);
  // The library leaves out the two labels that it assumes.
  const auto has_head = [](const Json& name) { return name.is_string() && contains(name.get<std::string>(), "For"); };
  if (!json.contains("id2label") && std::ranges::any_of(json_member(json, "architectures"), has_head)) {
    claims.classes = json_integer(member_or<Json>(json, "num_labels", 2));
  }
  // A language model has the library's default labels too, and its file says nothing of how wide the outputs are.
  if (claims.config.labels.empty() && std::ranges::any_of(json_member(json, "architectures"), is_language_model)) {
    claims.classes.reset();
    claims.features.clear();
  }
  claims.config.images.size = image_size_of(json_member(tower, "image_size"));
  if (claims.config.images.size) claims.sizes.push_back(*claims.config.images.size);
  if (const Json& count = json_member(tower, "num_channels"); !count.is_null()) claims.channels = json_integer(count);
}

void read_timm_config(const Json& json, Claims& claims) {
  // Older files have the settings at the top.
  const Json& settings = json.contains("pretrained_cfg") ? json["pretrained_cfg"] : json;
  for (const Json* part : {&settings, &json}) {
    if (const Json& count = json_member(*part, "num_classes"); !count.is_null()) claims.classes = json_integer(count);
    for (const char* key : {"labels", "label_names"}) {
      if (!json_member(*part, key).is_null()) claims.config.labels = names_by_index((*part)[key]);
    }
  }
  if (!claims.config.labels.empty()) claims.classes = claims.config.labels.size();
  if (claims.classes == 0) claims.classes.reset();
  add_feature_widths(json, claims);
  ImageHints& images = claims.config.images;
  for (const char* key : {"test_input_size", "input_size"}) {
    const Json& size = json_member(settings, key);
    if (size.is_null()) continue;
    claims.channels = json_integer(size.at(0));
    images.size = claims.sizes.emplace_back(checked_size(size.at(1), size.at(2)));
  }
  if (settings.contains("mean")) {
    images.scaling = checked_scaling(color_values(settings["mean"]), color_values(settings.at("std")), 1);
  }
}

/// The library computes (pixel * factor - offset - mean) / std, and with include_top divides by std once more.
std::optional<PixelScaling> processor_scaling(const Json& json, bool may_flip) {
  const bool rescales = member_or(json, "do_rescale", true);
  const double white = rescales ? 255 * member_or(json, "rescale_factor", 1.0 / 255) : 255;
  // The processors that can flip the channels do not normalize by default, and all others do.
  const bool normalizes = member_or(json, "do_normalize", !may_flip && !json.contains("do_normalize"));
  // The defaults differ from one processor to the next.
  if (normalizes && (json_member(json, "image_mean").is_null() || json_member(json, "image_std").is_null())) return {};
  std::vector<double> mean = normalizes ? color_values(json["image_mean"]) : std::vector{0.0};
  std::vector<double> deviation = normalizes ? color_values(json["image_std"]) : std::vector{1.0};
  if (rescales && member_or(json, "rescale_offset", false)) {
    for (double& value : mean) value += 1;
  }
  if (member_or(json, "include_top", false)) {
    deviation = color_values(json.at("image_std"));
    for (double& value : deviation) value *= normalizes ? value : 1;
  }
  return checked_scaling(mean, deviation, white);
}

void read_processor_config(const Json& json, Claims& claims) {
  ImageHints& images = claims.config.images;
  for (const char* key : {"do_flip_channels", "do_flip_channel_order"}) {
    if (json.contains(key)) images.bgr = member_or(json, key, false);
  }
  if (const auto scaling = processor_scaling(json, images.bgr.has_value())) images.scaling = scaling;
  const bool crops = member_or(json, "do_center_crop", true) && !json_member(json, "crop_size").is_null();
  if (!crops && !member_or(json, "do_resize", true)) return;
  const Json& given = json_member(json, crops ? "crop_size" : "size");
  const std::optional<ImageSize> size = image_size_of(given);
  if (!size) return;
  images.size = size;
  // Detectors keep a photo's shape, so they are exported at all kinds of sizes.
  const bool is_open = !json_member(given, "longest_edge").is_null() || !json_member(json, "max_size").is_null();
  if (!is_open) claims.sizes.push_back(*size);
}

void read_model_config(const Json& json, Claims& claims) {
  const bool is_timms = json.contains("pretrained_cfg") || json.contains("architecture");
  is_timms ? read_timm_config(json, claims) : read_transformers_config(json, claims);
}

bool has_any_key(const Json& json, std::initializer_list<const char*> keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return json.contains(key); });
}

struct ConfigFile {
  const char* name;
  /// Whether the file is of this kind, rather than another program's, or one for sound.
  bool (*recognize)(const Json&);
  void (*read)(const Json&, Claims&);
};

/// Where both speak, the second wins.
constexpr ConfigFile kConfigFiles[] = {
    {"config.json",
     [](const Json& json) {
       return has_any_key(json, {"id2label", "transformers_version", "pretrained_cfg"}) ||
              (json.contains("architectures") && json.contains("model_type")) ||
              (json.contains("architecture") && json.contains("input_size") && json.contains("crop_pct"));
     },
     read_model_config},
    {"preprocessor_config.json",
     [](const Json& json) {
       return has_any_key(json, {"image_mean", "image_processor_type", "do_resize", "do_rescale", "do_center_crop"});
     },
     read_processor_config},
};

void warn_of_config(const std::string& files, std::string_view cause) {
  warn(fmt::format("passing over {}: {}; correct that, or keep the model in another folder", files, cause));
}

/// Returns whether the file is there, and was of use.
bool read_config_file(const std::filesystem::path& path, const ConfigFile& kind, Claims& claims) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  bool looks_meant = kind.read == read_processor_config;
  try {
    const std::string text = InputFile(path).start(kMaxConfigBytes + 1);
    for (const char* key : {"\"id2label\"", "\"pretrained_cfg\"", "\"architectures\""})
      looks_meant |= contains(text, key);
    require(text.size() <= kMaxConfigBytes, "it is larger than {} MB", kMaxConfigBytes >> 20);
    require(is_shallow_json(text), "it is nested more than {} deep", kMaxJsonDepth);
    const Json json = Json::parse(text);
    if (!(looks_meant = kind.recognize(json))) return false;
    Claims updated = claims;
    kind.read(json, updated);
    claims = std::move(updated);
    return true;
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();  // after the library's code in brackets
    if (looks_meant) warn_of_config(path.string(), cause.substr(cause.find(']') + 2, 200));
  } catch (const Error& error) {
    if (looks_meant) warn_of_config(path.string(), error.what());
  }
  return false;
}

/// The sizes of an output's axes that may count classes or features. -1 is open.
std::vector<int64_t> possible_widths(const ValueInfo& output) {
  if (!output.shape) return {-1};
  const std::vector<Dimension>& shape = *output.shape;
  if (shape.empty()) return {};
  if (shape.size() < 3) return {shape.back().size};
  // An open length or width is no open number of classes.
  const int64_t usual = shape[shape.size() == 3 ? 2 : 1].size,
                other = shape[shape.size() == 3 ? 1 : shape.size() - 1].size;
  return other > 0 ? std::vector{usual, other} : std::vector{usual};
}

/// Returns why they cannot be this model's, or "". The labels go if it has lost its head.
std::string fit_outputs(const Graph& graph, Claims& claims) {
  bool has_classes = false, has_features = false;
  std::optional<int64_t> example;
  for (const ValueInfo& output : graph.outputs) {
    const bool has_queries = output.shape && output.shape->size() == 3;
    for (const int64_t width : possible_widths(output)) {
      // A detector's queries have one more class, for no object.
      has_classes |= width < 0 || width == claims.classes || (has_queries && width - 1 == claims.classes);
      has_features |= claims.features.contains(width);
      example = example.value_or(width);
    }
  }
  if (!has_classes) claims.config.labels.clear();
  if (has_classes || has_features || !example || (!claims.classes && claims.features.empty())) return "";
  return fmt::format("the model there has {} {}, and this one {} outputs",
                     claims.classes ? *claims.classes : *claims.features.begin(),
                     claims.classes ? "classes" : "features", *example);
}

std::string fit_image_input(const Graph& graph, const Claims& claims) {
  if (graph.inputs.empty() || !graph.inputs[0].shape || graph.inputs[0].shape->size() != 4) return "";
  const ValueInfo& input = graph.inputs[0];
  if (std::ranges::count(graph.initializers, input.name, &StoredTensor::name) > 0) return "";
  const auto axis = [&](size_t index) { return (*input.shape)[index].size; };
  const auto is_colors = [](int64_t size) { return size == 1 || size == 3; };
  const bool is_channels_last = !is_colors(axis(1)) && is_colors(axis(3));
  const int64_t channels = axis(is_channels_last ? 3 : 1);
  const int64_t height = axis(is_channels_last ? 1 : 2), width = axis(is_channels_last ? 2 : 3);
  if (channels > 0 && claims.channels.value_or(channels) != channels) {
    return fmt::format("the model there takes {} channels, and this one {}", *claims.channels, channels);
  }
  const auto fits = [&](const ImageSize& size) {
    return (height < 0 || height == size[0]) && (width < 0 || width == size[1]);
  };
  if (claims.sizes.empty() || std::ranges::any_of(claims.sizes, fits)) return "";
  return fmt::format("the model there takes images of {}x{}, and this one {}x{}", claims.sizes.back()[0],
                     claims.sizes.back()[1], height, width);
}

}  // namespace

std::optional<PixelScaling> PixelScaling::of(const std::vector<double>& mean, const std::vector<double>& deviation,
                                             double white) {
  const auto counts_colors = [](const std::vector<double>& values) { return values.size() == 1 || values.size() == 3; };
  if (!counts_colors(mean) || !counts_colors(deviation)) return std::nullopt;
  // A factor of 1/255 is written with few or many digits.
  if (std::abs(white - 1) < 1e-4) white = 1;
  PixelScaling scaling;
  for (size_t color = 0; color < 3; ++color) {
    const double center = scaling.mean[color] = mean[color % mean.size()] / white;
    const double spread = scaling.deviation[color] = deviation[color % deviation.size()] / white;
    if (!(center >= 0 && center <= 1 && spread > 1e-6 && spread <= 1)) return std::nullopt;
  }
  return scaling;
}

std::shared_ptr<const Config> read_config_files(const Model& model) {
  const auto is_ours = [](const auto& entry) { return entry.first.starts_with("burnish."); };
  if (model.source_path.empty() || std::ranges::any_of(model.metadata, is_ours)) return nullptr;
  const std::filesystem::path own_folder = std::filesystem::path(model.source_path).lexically_normal().parent_path();
  for (const std::filesystem::path& folder : {own_folder, own_folder.parent_path()}) {
    Claims claims;
    std::vector<std::string> files;
    for (const ConfigFile& kind : kConfigFiles) {
      if (read_config_file(folder / kind.name, kind, claims)) files.push_back((folder / kind.name).string());
    }
    if (files.empty()) continue;
    std::string misfit = fit_outputs(model.graph, claims);
    if (misfit.empty()) misfit = fit_image_input(model.graph, claims);
    if (!misfit.empty()) {
      warn_of_config(fmt::format("{}", fmt::join(files, " and ")), misfit);
      return nullptr;
    }
    claims.config.labels_source = files.front();
    claims.config.images.source = files.back();
    return std::make_shared<Config>(std::move(claims.config));
  }
  return nullptr;
}

std::string pack_config(const std::shared_ptr<const Config>& config) { return config ? json_line(*config) : ""; }

std::shared_ptr<const Config> unpack_config(std::string_view packed) {
  return packed.empty() ? nullptr : std::make_shared<Config>(Json::parse(packed).get<Config>());
}

}  // namespace burnish::onnx
