#include "tasks/segment/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/annotated/class_names.h"
#include "edit/weights/model_kind.h"
#include "edit/weights/roles.h"

namespace burnish::segment {

std::vector<std::string> classes_after_training(const std::vector<std::string>& names,
                                                const std::vector<std::string>& labels) {
  data::ClassNames all(labels);
  int balance = 0;
  for (const std::string& name : names) {
    const bool is_known = all.named(name) < all.known();
    if (!data::is_background(name)) balance += is_known ? 1 : -1;
  }
  return balance >= 0 ? all.all() : names;
}

data::Size input_size_for(const data::Samples& train) {
  // Networks halve their maps up to five times, and their decoders count on getting the same sizes back.
  constexpr double kMostPixels = 512 * 512, kMultiple = 32;
  std::vector<data::Size> sizes;
  for (const int64_t sample : train.indices)
    sizes.push_back(static_cast<const data::MaskDataset&>(*train.dataset).photo_size(sample));
  const auto median = [&](int64_t data::Size::*side) {
    const auto middle = sizes.begin() + std::ssize(sizes) / 2;
    std::ranges::nth_element(sizes, middle, {}, side);
    return static_cast<double>((*middle).*side);
  };
  const double height = median(&data::Size::height), width = median(&data::Size::width);
  const double scale = std::min(1.0, std::sqrt(kMostPixels / (height * width)));
  const auto rounded = [&](double side) {
    return std::llround(kMultiple * std::max(1.0, std::round(side * scale / kMultiple)));
  };
  return {rounded(height), rounded(width)};
}

std::vector<float> weights_by_rarity(const std::vector<int64_t>& pixels, double strength) {
  // It keeps a few stray pixels from outweighing all others.
  constexpr double kLeastShare = 1e-3;
  const double total = std::accumulate(pixels.begin(), pixels.end(), 0.0);
  std::vector<float> weights;
  double mean = 0;
  for (const int64_t count : pixels) {
    weights.push_back(static_cast<float>(std::pow(std::max(count / total, kLeastShare), -strength)));
    mean += weights.back() * (count / total);
  }
  for (float& weight : weights) weight /= static_cast<float>(mean);
  return weights;
}

void soften(data::AugmentationStrength& strength) {
  for (double* share : {&strength.scale, &strength.translation, &strength.hue, &strength.saturation, &strength.value})
    *share /= 3;
}

/// Small inputs are cheap, so a run sees more of them.
int epochs_for(int64_t samples, data::Size input) {
  constexpr int64_t kPixelsInRun = 360'000'000;
  const int64_t wanted = std::clamp<int64_t>(kPixelsInRun / (input.height * input.width), 1600, 8000);
  return static_cast<int>(std::clamp<int64_t>(ceil_div(wanted, samples), 4, 60));
}

/// Each photo has many pixels to learn from, so the number of updates matters more than their size.
int batch_size_for(int64_t samples_in_run, int ranks) {
  constexpr int64_t kWantedUpdates = 1000;
  return std::max(2 * ranks, static_cast<int>(std::min<int64_t>(samples_in_run / kWantedUpdates, 8)));
}

/// Larger models have smaller weights, and more to forget.
double rate_for(const onnx::Model& model, bool is_normalized, bool is_new_task) {
  double weights = 0, in_matrices = 0;
  for (const auto& [name, tensor, role] : edit::find_roles(model)) {
    if (role != edit::Role::Weight) continue;
    weights += tensor.size();
    in_matrices += tensor.shape().size() == 2 ? tensor.size() : 0;
  }
  double rate = std::clamp(0.7 / std::sqrt(weights), 1e-4, 4e-3);
  const bool is_fragile = !is_normalized || 2 * in_matrices > weights;
  rate = edit::find_model_kind(model).is_untrained ? std::max(rate, 1e-3) : is_fragile ? 0.3 * rate : rate;
  if (!is_new_task) rate *= 0.3;
  const double unit = std::pow(10, std::floor(std::log10(rate)));
  return std::round(rate / unit) * unit;
}

}  // namespace burnish::segment
