#include "data/image/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "data/image/decode.h"
#include "data/image/resize.h"
#include "edit/metadata/image_hints.h"
#include "edit/metadata/metadata.h"

namespace burnish::data {
namespace {

using Layout = InputFormat::Layout;

bool counts_colors(int64_t size) { return size == 1 || size == 3; }

/// Sizes that the model leaves open are -1.
InputFormat declared_format(const Model& model) {
  std::vector<TensorInfo> inputs;
  std::vector<SizeInput> size_inputs;
  for (const TensorInfo& input : model.inputs()) {
    const std::optional<SizeInput> size_input = as_size_input(input);
    size_input ? size_inputs.push_back(*size_input) : inputs.push_back(input);
  }
  require(inputs.size() == 1,
          "the model has {} inputs, and an image fills one; pass an .npz file with an array for each",
          model.inputs().size());
  const TensorInfo& input = inputs[0];
  const Shape shape = input.has_shape ? input.shape : Shape(4, -1);
  const auto format = [&](Layout layout, int64_t channels, int64_t height, int64_t width) {
    InputFormat result{input.name, input.dtype, layout, channels == 1 ? 1 : 3, {height, width}};
    result.has_batch_axis = shape.size() == 4 || layout == Layout::Plane || layout == Layout::Flat;
    result.size_inputs = size_inputs;
    return result;
  };
  if (is_float(input.dtype) || input.dtype == DType::UInt8 || (shape.size() == 4 && size_of(input.dtype) > 1)) {
    if (shape.size() == 4 && !counts_colors(shape[1]) && counts_colors(shape[3])) {
      return format(Layout::ChannelsLast, shape[3], shape[1], shape[2]);
    }
    if (shape.size() == 4 && (counts_colors(shape[1]) || shape[1] < 0)) {
      return format(Layout::ChannelsFirst, shape[1], shape[2], shape[3]);
    }
    // One image without a batch axis. [1, H, W] is as well a batch of one.
    if (shape.size() == 3 && shape[0] == 3) return format(Layout::ChannelsFirst, 3, shape[1], shape[2]);
    if (shape.size() == 3 && counts_colors(shape[2])) return format(Layout::ChannelsLast, shape[2], shape[0], shape[1]);
    if (shape.size() == 3) return format(Layout::Plane, 1, shape[1], shape[2]);
    const int64_t side = shape.size() == 2 && shape[1] > 0 ? std::llround(std::sqrt(shape[1])) : 0;
    if (side > 1 && side * side == shape[1]) return format(Layout::Flat, 1, side, side);
  }
  fail("the model's input \"{}\", {} {}, is no batch of gray or color images; pass arrays in an .npz file", input.name,
       name_of(input.dtype), to_string(shape));
}

Size choose_size(Size declared, const ImageOptions& given, const ImageOptions& stored, std::optional<Size> own_size) {
  const auto choose = [&](int axis, int64_t fixed, int64_t own) {
    if (given.size && fixed >= 0 && (*given.size)[axis] != fixed) {
      fail("the model fixes the {} of its input at {}; leave out --size, or give that", axis == 0 ? "height" : "width",
           fixed);
    }
    if (fixed >= 0) return fixed;
    if (given.size || stored.size) return (given.size ? *given.size : *stored.size)[axis];
    require(own > 0,
            "the model leaves the size of its images open; give the one it was made for, as in --size 224x224");
    return own;
  };
  const Size own = own_size.value_or(Size());
  const Size size{choose(0, declared.height, own.height), choose(1, declared.width, own.width)};
  require(size.height > 0 && size.width > 0 && size.height <= kMaxPixels / size.width,
          "images cannot be resized to {}x{}; give a size such as --size 224x224", size.height, size.width);
  return size;
}

void set_colors(const std::vector<double>& given, const std::string& option, bool may_be_zero,
                std::array<double, 3>& colors) {
  if (given.empty()) return;
  require(given.size() == 1 || given.size() == 3, "{} has {} values; give one, or three", option, given.size());
  for (size_t color = 0; color < 3; ++color) {
    const double value = colors[color] = given[color % given.size()];
    require(value <= 1 && (value > 0 || (may_be_zero && value == 0)),
            "{} is {}, but pixels run from 0 to 1 here; give a positive value on that scale", option, value);
  }
}

/// A scaling that equals a named one, but for the digits that were written, gets that name.
ImageOptions as_options(const onnx::ImageHints& hints) {
  ImageOptions options{.bgr = hints.bgr, .size = hints.size};
  if (!hints.scaling) return options;
  const auto& [mean, deviation] = *hints.scaling;
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1e-4 * b; };
  for (const std::string& name : normalization_names()) {
    const Normalization named = normalization_named(name);
    if (std::ranges::equal(mean, named.mean, is_near) && std::ranges::equal(deviation, named.deviation, is_near)) {
      options.normalize = name;
      return options;
    }
  }
  options.mean.assign(mean.begin(), mean.end());
  options.std.assign(deviation.begin(), deviation.end());
  return options;
}

/// Returns whether the options say anything about the normalization.
bool apply_normalization(const ImageOptions& options, Preprocessing& result) {
  const bool is_named = options.normalize.value_or("auto") != "auto";
  const bool is_custom = !options.mean.empty() || !options.std.empty();
  if (!is_named && !is_custom) return false;
  result.normalize = is_custom ? "custom" : *options.normalize;
  Normalization& normalization = result.format.normalization =
      normalization_named(is_named ? *options.normalize : "unit");
  set_colors(options.mean, format_message("--mean"), true, normalization.mean);
  set_colors(options.std, format_message("--std"), false, normalization.deviation);
  return true;
}

}  // namespace

Picture load_picture(const ImageSource& source, const InputFormat& format) {
  const auto placed_size = [&](Size photo) { return placement(photo, format).rounded_size(); };
  const auto* file = std::get_if<EncodedImage>(&source);
  const auto* path = std::get_if<std::filesystem::path>(&source);
  Picture picture = file != nullptr   ? decode_resized(file->bytes, placed_size, format.range)
                    : path != nullptr ? read_image(*path, placed_size, format.range)
                                      : picture_from_pixels(std::get<Tensor>(source), format.range);
  const Region place = placement(picture.photo_size, format);
  picture.image = padded(resized(picture.image, place.rounded_size()), place, format);
  return picture;
}

const std::vector<std::string>& normalization_names() {
  static const std::vector<std::string> names = {"imagenet", "unit", "signed", "raw"};
  return names;
}

Normalization normalization_named(const std::string& name) {
  if (name == "imagenet") return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  if (name == "signed") return {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
  if (name == "raw") return {{0, 0, 0}, {1.0 / 255, 1.0 / 255, 1.0 / 255}};
  require(name == "unit", "there is no scaling \"{}\"; give --normalize imagenet, unit, signed, raw or auto", name);
  return {};
}

Preprocessing find_preprocessing(const Model& model, const ImageOptions& options, std::optional<Size> own_size) {
  auto [stored, range, resize, pad] = recorded_preprocessing(model);
  Preprocessing result{.format = declared_format(model), .source = "the model"};
  InputFormat& format = result.format;
  if (const auto file = ModelAccess::unwrap(model); !edit::metadata(*file, kPreprocessKey)) {
    onnx::ImageHints hints = edit::image_hints(*file);
    // A model that takes integers scales them itself.
    if (!is_float(format.dtype)) hints.scaling.reset();
    stored = as_options(hints);
    if (hints.scaling) result.source = hints.source;
  }
  format.range = range;
  format.resize = resize;
  format.pad = pad;
  format.size = choose_size(format.size, options, stored, own_size);
  const bool is_given = apply_normalization(options, result);
  const bool is_scaled = is_given || apply_normalization(stored, result);
  if (is_given || (!is_scaled && is_float(format.dtype))) result.source.clear();
  format.bgr = format.channels == 3 && options.bgr.value_or(stored.bgr.value_or(false));
  result.order_is_known = is_scaled || options.bgr || stored.bgr || format.channels == 1;
  if (!is_float(format.dtype)) {
    require(!is_scaled || result.normalize == "raw",
            "the model takes {} pixels, which cannot be scaled; use --normalize raw", name_of(format.dtype));
    apply_normalization({.normalize = "raw"}, result);
  }
  return result;
}

std::vector<Preprocessing> normalization_candidates(const Preprocessing& open) {
  std::vector<Preprocessing> candidates;
  for (const std::string& name : normalization_names()) {
    for (const bool bgr : {false, true}) {
      if (open.order_is_known && bgr != open.format.bgr) continue;
      Preprocessing& candidate = candidates.emplace_back(open);
      apply_normalization({.normalize = name}, candidate);
      candidate.format.bgr = bgr;
    }
  }
  return candidates;
}

bool asks_for_preprocessing(const ImageOptions& options) {
  const std::string normalize = options.normalize.value_or("auto");
  return (normalize != "auto" && normalize != "raw") || !options.mean.empty() || !options.std.empty() ||
         options.bgr == true || options.size;
}

void require_normalization(const Preprocessing& preprocessing) {
  require(!preprocessing.normalize.empty(),
          "the model does not say how its pixels are scaled; give --normalize imagenet, unit (0..1), signed (-1..1) or "
          "raw (0..255)");
}

}  // namespace burnish::data
