#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "burnish/model.h"
#include "burnish/session.h"
#include "burnish/tensor.h"

namespace burnish {

/// A JPEG, PNG, WebP or BMP file; or uint8 pixels shaped [H, W] or [H, W, C], as gray, gray and alpha, RGB or RGBA.
using ImageSource = std::variant<std::filesystem::path, Tensor>;

/// How pixels become a model's input. What is left out comes from the model's metadata.
struct ImageOptions {
  /// "raw" (0..255), "unit" (0..1), "signed" (-1..1), "imagenet", or "auto": the model's metadata, and failing that,
  /// in `train` alone, the scaling that suits the data best.
  std::optional<std::string> normalize;
  /// A scaling of your own, (pixel / 255 - mean) / std: one value, or one each for red, green and blue.
  std::vector<double> mean;
  std::vector<double> std;
  /// Whether the model takes blue first.
  std::optional<bool> bgr;
  /// Height and width, for a model that leaves them open.
  std::optional<std::array<std::int64_t, 2>> size;
};

/// The model's input for these images, stacked: upright, blended onto white, resized whole, and scaled.
TensorMap preprocess(const Model& model, const std::vector<ImageSource>& images, const ImageOptions& options = {});

struct Prediction {
  std::int64_t index = 0;
  /// The class's name, or its index in digits if it has none.
  std::string label;
  double probability = 0;
};

struct PredictOptions {
  /// How many classes to give for each image.
  int top = 1;
  /// Class names for a model that carries none.
  std::vector<std::string> labels;
  ImageOptions images;
};

/// For each image, the likeliest classes according to the model's first output, best first.
std::vector<std::vector<Prediction>> predict(const Session& session, const std::vector<ImageSource>& images,
                                             const PredictOptions& options = {});

/// The same for each sample of a first output that you computed yourself, from any kind of input.
std::vector<std::vector<Prediction>> rank_classes(const Model& model, const Tensor& output,
                                                  const PredictOptions& options = {});

}  // namespace burnish
