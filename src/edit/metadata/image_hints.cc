#include "edit/metadata/image_hints.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace burnish::edit {
namespace {

using onnx::PixelScaling;

/// The first that is there, in lower case, or "". ONNX's keys and values are the same in any letter case.
std::string hint_text(const onnx::Model& model, std::initializer_list<std::string_view> keys) {
  for (const std::string_view wanted : keys) {
    for (const auto& [key, value] : model.metadata) {
      if (lower_case(key) == wanted) return lower_case(value);
    }
  }
  return "";
}

/// With or without brackets and commas. Empty if the entry holds anything else.
std::vector<double> hint_numbers(const onnx::Model& model, std::initializer_list<std::string_view> keys) {
  const std::string text = hint_text(model, keys);
  std::vector<double> numbers;
  for (size_t at = 0; (at = text.find_first_not_of("[](), \t\r\n", at)) != text.npos;) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), numbers.emplace_back());
    if (error != std::errc()) return {};
    at = end - text.data();
  }
  return numbers;
}

/// OpenVINO's Model API counts in pixels of 0 to 255, unless it is told to scale them first.
std::optional<PixelScaling> model_api_scaling(const onnx::Model& model) {
  std::vector<double> mean = hint_numbers(model, {"model_info mean_values"});
  const std::vector<double> scale = hint_numbers(model, {"model_info scale_values"});
  if (hint_text(model, {"model_info mean_values"}).empty()) mean = {0};
  if (mean.empty() || (mean[0] > 0 && mean[0] <= 1) || !hint_text(model, {"model_info intensity_mode"}).empty() ||
      hint_text(model, {"model_info embedded_processing"}) == "true") {
    return std::nullopt;
  }
  // Its users feed it RGB or BGR, so its flag for reversing them does not tell the model's order. Photos have more
  // red than blue: means that say otherwise may be in either.
  return mean.front() < mean.back() ? std::nullopt : PixelScaling::of(mean, scale, 255);
}

std::optional<PixelScaling> mean_and_deviation(const onnx::Model& model) {
  std::vector<double> mean = hint_numbers(model, {"mean", "image_mean"});
  std::vector<double> deviation = hint_numbers(model, {"std", "image_std"});
  if (mean.empty() || deviation.empty()) return std::nullopt;
  // Changing nothing leaves open what the pixels were.
  if (std::ranges::max(mean) == 0 && std::ranges::min(deviation) == 1) return std::nullopt;
  if (hint_text(model, {"image.bitmappixelformat"}) == "bgr8") {
    std::ranges::reverse(mean);
    std::ranges::reverse(deviation);
  }
  return PixelScaling::of(mean, deviation, std::max(std::ranges::max(mean), std::ranges::max(deviation)) > 1 ? 255 : 1);
}

std::optional<PixelScaling> recorded_scaling(const onnx::Model& model) {
  if (const auto scaling = model_api_scaling(model)) return scaling;
  if (const auto scaling = mean_and_deviation(model)) return scaling;
  const std::string range = hint_text(model, {"image.nominalpixelrange"});
  if (range == "nominalrange_0_255") return PixelScaling::of({0}, {1}, 255);
  if (range == "normalized_1_1") return PixelScaling::of({0.5}, {0.5});
  const bool is_from_ultralytics =
      hint_text(model, {"author"}) == "ultralytics" && !hint_text(model, {"imgsz"}).empty();
  return range == "normalized_0_1" || is_from_ultralytics ? std::optional(PixelScaling()) : std::nullopt;
}

std::optional<std::array<int64_t, 2>> recorded_size(const onnx::Model& model) {
  std::vector<double> sides = hint_numbers(model, {"imgsz"});
  if (sides.empty()) {
    sides = hint_numbers(model, {"input_size", "image_size", "img_size"});
    // Two sides alone may be in either order.
    if (sides.size() == 2 && sides[0] != sides[1]) return std::nullopt;
    if (sides.size() == 3 && (sides[0] == 1 || sides[0] == 3)) sides.erase(sides.begin());
  }
  const auto is_side = [](double side) { return side >= 1 && side <= 1 << 14 && side == std::floor(side); };
  if (sides.empty() || sides.size() > 2 || !std::ranges::all_of(sides, is_side)) return std::nullopt;
  return std::array{static_cast<int64_t>(sides.front()), static_cast<int64_t>(sides.back())};
}

}  // namespace

onnx::ImageHints image_hints(const onnx::Model& model) {
  onnx::ImageHints hints = model.config ? model.config->images : onnx::ImageHints();
  if (const auto size = recorded_size(model)) hints.size = size;
  const std::optional<PixelScaling> scaling = recorded_scaling(model);
  if (scaling) hints = {.scaling = scaling, .size = hints.size};
  if (scaling || hints.source.empty()) hints.source = "the model's metadata";
  const std::string order = hint_text(model, {"image.bitmappixelformat"});
  if (order == "bgr8" || order == "rgb8") hints.bgr = order == "bgr8";
  return hints;
}

}  // namespace burnish::edit
