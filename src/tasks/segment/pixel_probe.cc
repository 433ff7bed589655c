#include "tasks/segment/pixel_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "api/batch_runner.h"
#include "base/error.h"
#include "base/wording.h"
#include "data/annotated/mask_dataset.h"
#include "data/random.h"
#include "edit/heads/classifier.h"
#include "edit/nodes.h"
#include "edit/storage.h"
#include "tasks/head/ridge.h"
#include "tasks/inner_values.h"
#include "tasks/leader.h"
#include "tasks/photos.h"

namespace burnish::segment {
namespace {

using tasks::Matrix;

constexpr int64_t kPixelsOfPhoto = 256;
constexpr int64_t kPhotosToChoose = 12, kPhotosToFit = 32;
/// Wider features are thinned out for choosing, where their fit would take longer than the model.
constexpr int64_t kWidestToChoose = 256;

/// Some pixels' features, row by row, and their classes.
struct Pixels {
  int64_t width() const { return std::ssize(features) / std::ssize(classes); }
  Matrix matrix() const { return Matrix(Tensor({std::ssize(classes), width()}, features)); }

  std::vector<float> features;
  std::vector<int64_t> classes;
};

/// Runs a model up to what one of its convolutions reads.
class PixelSampler {
 public:
  PixelSampler(onnx::Model model, std::string features, const PixelProbe& probe)
      : features_(std::move(features)),
        probe_(probe),
        session_(tasks::session_up_to(std::move(model), {features_}, probe.compute)) {}

  /// The same photo always gives the same places.
  void add(int64_t sample, int64_t most_channels, Pixels& pixels) const {
    const data::Shard shard = probe_.train.dataset->batch({&sample, 1}, {}, probe_.context.pool);
    if (shard.samples.empty()) return;
    const Tensor features = run_samples(session_, shard.inputs, 1, features_).as(DType::Float32);
    const Tensor& target = shard.targets.at(data::kTargetName);
    const Shape &cells = features.shape(), &mask = target.shape();
    data::Random random(sample);
    for (int64_t i = 0; i < kPixelsOfPhoto; ++i) {
      const auto y = static_cast<int64_t>(random.bits() % mask[1]), x = static_cast<int64_t>(random.bits() % mask[2]);
      const int64_t index = target.values<int64_t>()[y * mask[2] + x];
      if (index < 0) continue;
      pixels.classes.push_back(index);
      const int64_t row = y * cells[2] / mask[1], column = x * cells[3] / mask[2];
      for (int64_t c = 0; c < cells[1]; c += ceil_div(cells[1], most_channels))
        pixels.features.push_back(features.values<float>()[(c * cells[2] + row) * cells[3] + column]);
    }
  }

 private:
  std::string features_;
  const PixelProbe& probe_;
  Session session_;
};

/// The last wide features on the way to the scores: those just before them may know only the model's old classes.
/// "" for a model without convolutions.
std::string telling_features(onnx::Model model, const std::string& scores) {
  constexpr int64_t kWideEnough = 64;
  edit::lift_constants(model);
  const edit::Scope scope(model);
  edit::Evaluator evaluator(scope);
  std::set<std::string> needed = {scores};
  std::pair<std::string, int64_t> widest;
  for (auto node = model.graph.nodes.rbegin(); node != model.graph.nodes.rend() && widest.second < kWideEnough;
       ++node) {
    if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    if (!edit::is(*node, {"Conv", "ConvTranspose"})) continue;
    const Shape filters = evaluator.value_of(edit::input_of(*node, 1)).shape();
    const int64_t width = filters.size() != 4 ? 0 : filters[edit::is(*node, "Conv") ? 1 : 0];
    if (width > widest.second) widest = {node->inputs[0], width};
  }
  return widest.first;
}

/// Towards 1 for a pixel's own class, and 0 for the others. Nothing where the pixels are all alike.
std::optional<tasks::LinearLayer> fit_classes(const Pixels& pixels, const std::vector<float>& class_weights,
                                              const tasks::Multiplier& multiply) {
  if (pixels.classes.empty()) return std::nullopt;
  Matrix targets(std::ssize(pixels.classes), std::ssize(class_weights));
  std::vector<double> weights;
  for (const int64_t index : pixels.classes) {
    targets[std::ssize(weights)][index] = 1;
    weights.push_back(class_weights[index]);
  }
  const tasks::Ridge ridge(pixels.matrix(), targets, weights, true, multiply);
  // The pixels of one photo are much alike, so the penalty grows with their number.
  constexpr double kPenaltyOfPixel = 0.005;
  return ridge.is_usable() ? std::optional(ridge.fit(kPenaltyOfPixel * targets.rows()).layer) : std::nullopt;
}

/// The mean squared error on each half of the photos, of a fit to the other half.
double held_out_error(const std::array<Pixels, 2>& halves, const std::vector<float>& class_weights) {
  constexpr double kUseless = 1e3;
  const tasks::Multiplier multiply(1);
  double error = 0, weight = 0;
  for (const int half : {0, 1}) {
    const Pixels& unseen = halves[1 - half];
    const std::optional<tasks::LinearLayer> layer = fit_classes(halves[half], class_weights, multiply);
    if (!layer || unseen.classes.empty()) return kUseless;
    Matrix answers = (*layer)(unseen.matrix(), multiply);
    for (int64_t i = 0; const int64_t index : unseen.classes) {
      answers[i][index] -= 1;
      error += class_weights[index] * tasks::sum_of_squares(answers[i++]);
      weight += class_weights[index];
    }
  }
  return std::isfinite(error) ? error / weight : kUseless;
}

/// Logits as a linear function of the features, with their moments over the pixels.
struct FittedLogits {
  /// [classes, features]
  Matrix weights;
  std::vector<double> biases, means, deviations;
};

/// Scales the fit's deviations as gives the least cross entropy, around the logarithms of the classes' shares.
FittedLogits as_logits(tasks::LinearLayer layer, const Pixels& pixels, const std::vector<float>& class_weights,
                       const tasks::Multiplier& multiply) {
  const Matrix answers = layer(pixels.matrix(), multiply);
  const int64_t classes = answers.columns();
  const auto count = static_cast<double>(answers.rows());
  std::vector<double> means(classes), squares(classes), priors(classes, 1);
  for (int64_t i = 0; i < answers.rows(); ++i) {
    priors[pixels.classes[i]] += class_weights[pixels.classes[i]];
    for (int64_t c = 0; c < classes; ++c) {
      means[c] += answers[i][c] / count;
      squares[c] += answers[i][c] * answers[i][c] / count;
    }
  }
  const double total = std::accumulate(priors.begin(), priors.end(), 0.0);
  for (double& prior : priors) prior = std::log(prior / total);
  const auto entropy = [&](double scale) {
    double sum = 0;
    for (int64_t i = 0; const int64_t index : pixels.classes) {
      const auto logit = [&](int64_t c) { return scale * (answers[i][c] - means[c]) + priors[c]; };
      double all = 0;
      for (int64_t c = 0; c < classes; ++c) all += std::exp(logit(c));
      sum += class_weights[index] * (std::log(all) - logit(index));
      ++i;
    }
    return sum;
  };
  const double scale = std::ranges::min({1.0, 2.0, 4.0, 8.0}, {}, entropy);
  FittedLogits logits{layer.weights, {}, priors};
  for (float& weight : logits.weights.tensor.values<float>()) weight *= static_cast<float>(scale);
  for (int64_t c = 0; c < classes; ++c) {
    logits.biases.push_back(scale * (layer.bias[c] - means[c]) + priors[c]);
    logits.deviations.push_back(scale * std::sqrt(std::max(0.0, squares[c] - means[c] * means[c])));
  }
  return logits;
}

/// Of two classes, the second one's lead over the first.
FittedLogits as_one_logit(const FittedLogits& two) {
  FittedLogits one{Matrix(1, two.weights.columns()),
                   {two.biases[1] - two.biases[0]},
                   {two.means[1] - two.means[0]},
                   {two.deviations[0] + two.deviations[1]}};
  tasks::add_scaled(two.weights[1], 1, one.weights[0]);
  tasks::add_scaled(two.weights[0], -1, one.weights[0]);
  return one;
}

/// Filters that apply the matrix to each pixel by itself.
Tensor as_filters(const Matrix& weights, const onnx::Node& layer, const Shape& shape) {
  const bool is_transposed = edit::is(layer, "ConvTranspose");
  const onnx::Attribute* strides = layer.find("strides");
  const int64_t taps = shape[2] * shape[3], center = shape[2] / 2 * shape[3] + shape[3] / 2;
  // A transposed convolution adds up this many taps for each pixel.
  const double overlap = std::max(1.0, 1.0 * taps / (strides != nullptr ? element_count(strides->ints) : 1));
  Tensor filters(DType::Float64, shape);
  for (int64_t i = 0; double& entry : filters.values<double>()) {
    const int64_t outer = i / taps / shape[1], inner = i / taps % shape[1];
    entry = is_transposed ? weights[inner][outer] / overlap : i % taps == center ? weights[outer][inner] : 0;
    ++i;
  }
  return filters;
}

/// The new entries for a batch norm's operands, by slot. It takes over the logits' scale from the weights.
std::map<size_t, std::vector<double>> normalize_logits(FittedLogits& logits) {
  // A scale grows by no more than the rate in each step, and a short run would end with logits that are too timid.
  constexpr double kLeastScale = 1.5;
  std::map<size_t, std::vector<double>> operands;
  for (int64_t c = 0; c < logits.weights.rows(); ++c) {
    const double norm = std::sqrt(tasks::sum_of_squares(logits.weights[c])), factor = norm > 0 ? 1 / norm : 1;
    for (float& weight : logits.weights[c]) weight *= static_cast<float>(factor);
    operands[1].push_back(std::max(logits.deviations[c], kLeastScale));
    operands[2].push_back(logits.means[c]);
    operands[3].push_back(factor * (logits.means[c] - logits.biases[c]));
    operands[4].push_back(std::pow(factor * operands[1].back(), 2));
  }
  return operands;
}

}  // namespace

data::Preprocessing choose_normalization(const onnx::Model& model, const std::string& scores,
                                         const data::Preprocessing& open, const PixelProbe& probe) {
  std::vector<data::Preprocessing> candidates = data::normalization_candidates(open);
  const std::string features = telling_features(model, scores);
  const data::Samples photos = balanced_sample(probe.train, kPhotosToChoose, SIZE_MAX, 0);
  std::vector<double> errors(candidates.size());
  if (!features.empty()) {
    const PixelSampler sampler(model, features, probe);
    ProgressMeter meter(probe.context, "choosing the scaling", std::ssize(candidates) * photos.size());
    for (size_t i = 0; i < candidates.size(); ++i) {
      static_cast<data::MaskDataset&>(*photos.dataset).format = candidates[i].format;
      std::array<Pixels, 2> halves;
      for (size_t half = 0; const int64_t sample : photos.indices) {
        sampler.add(sample, kWidestToChoose, halves[half++ % 2]);
        meter.advance_by(1);
      }
      // Close scores are noise, and the first candidate is the most usual.
      constexpr double kHeadStart = 0.97, kNegligibleError = 0.04;
      errors[i] = (held_out_error(halves, probe.class_weights) + kNegligibleError) * (i == 0 ? kHeadStart : 1);
    }
    tasks::follow_leader(errors, probe.context.replicas);
  }
  const data::Preprocessing& best = candidates[std::ranges::min_element(errors) - errors.begin()];
  probe.context.note(fmt::format(
      "Chose {}: {}", tasks::flags_of(best),
      features.empty() ? "it is the most usual"
                       : "none did clearly better in a linear probe on " + counted(photos.size(), "image")));
  return best;
}

void fit_new_head(onnx::Model& model, const std::string& scores, const PixelProbe& probe) {
  edit::Scope scope(model);
  edit::Evaluator evaluator(scope);
  const edit::Classifier head(scope, evaluator, scores);
  const std::vector<edit::ClassTable>& tables = head.tables();
  const auto is_layer = [](const edit::ClassTable& table) { return !table.initial; };
  if (std::ranges::count_if(tables, is_layer) > 1 || tables[0].entries.shape().size() != 4) return;

  const PixelSampler sampler(model, head.head().features, probe);
  const data::Samples photos = balanced_sample(probe.train, kPhotosToFit, SIZE_MAX, 0);
  ProgressMeter meter(probe.context, "fitting the head", photos.size());
  Pixels pixels;
  for (const int64_t sample : photos.indices) {
    sampler.add(sample, INT32_MAX, pixels);
    meter.advance_by(1);
  }
  const tasks::Multiplier multiply(1);
  const std::optional<tasks::LinearLayer> layer = fit_classes(pixels, probe.class_weights, multiply);
  if (!layer) return;
  FittedLogits logits = as_logits(*layer, pixels, probe.class_weights, multiply);
  if (head.head().classes == 1) logits = as_one_logit(logits);

  const auto set = [&](const edit::ClassTable& table, Tensor entries) {
    tasks::follow_leader(entries.values<double>(), probe.context.replicas);
    scope.set_operand(*table.node, table.slot, entries.as(table.entries.dtype()), table.node->inputs[table.slot]);
  };
  const auto norm =
      std::ranges::find_if(tables, [](const auto& table) { return edit::is(*table.node, "BatchNormalization"); });
  const auto bias = std::ranges::find(tables, 0.0, &edit::ClassTable::initial);
  if (norm != tables.end()) {
    const std::map<size_t, std::vector<double>> operands = normalize_logits(logits);
    for (const edit::ClassTable& table : tables) {
      if (table.node == norm->node) set(table, Tensor(table.entries.shape(), operands.at(table.slot)));
    }
  } else if (bias != tables.end() && bias->entries.size() == std::ssize(logits.biases)) {
    set(*bias, Tensor(bias->entries.shape(), logits.biases));
  } else {
    return;  // the fit means nothing without its bias
  }
  set(tables[0], as_filters(logits.weights, *tables[0].node, tables[0].entries.shape()));
}

}  // namespace burnish::segment
