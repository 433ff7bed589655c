#include "burnish/predict.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/decode.h"
#include "data/resize.h"
#include "private_api/outputs.h"
#include "recipe/batch_runner.h"
#include "recipe/preprocessing.h"
#include "recipe/scoring.h"

namespace burnish {
namespace {

using recipe::Activation;

constexpr size_t kImagesAtOnce = 16;

data::InputFormat known_format(const Model& model, const ImageOptions& options) {
  const recipe::Preprocessing preprocessing = recipe::find_preprocessing(model, options);
  recipe::require_scaling(preprocessing);
  return preprocessing.format;
}

TensorMap load_images(std::span<const ImageSource> sources, const data::InputFormat& format) {
  std::vector<data::Image> images;
  for (const ImageSource& source : sources) {
    poll_interrupt();
    const auto* path = std::get_if<std::filesystem::path>(&source);
    images.push_back(path != nullptr ? data::read_image(*path, format.size)
                                     : data::resized(data::image_from_pixels(std::get<Tensor>(source)), format.size));
  }
  return data::stack_images(images, format);
}

/// A single score is the chance of the second of two classes.
std::vector<double> chances_of(std::vector<double> scores, Activation activation, bool are_independent) {
  if (activation == Activation::None && (are_independent || scores.size() == 1)) {
    for (double& score : scores) score = 1 / (1 + std::exp(-score));
    activation = Activation::Sigmoid;
  }
  if (scores.size() == 1) return {1 - scores[0], scores[0]};
  return recipe::probabilities(std::move(scores), activation);
}

std::vector<Prediction> likeliest(const std::vector<double>& chances, int top, const std::vector<std::string>& labels) {
  require(std::none_of(chances.begin(), chances.end(), [](double chance) { return std::isnan(chance); }),
          "the model's output is not finite; check --normalize, and the model's weights");
  std::vector<int64_t> order = axis_range(0, chances.size());
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return chances[a] > chances[b]; });
  order.resize(std::min<size_t>(order.size(), top));
  std::vector<Prediction> predictions;
  for (const int64_t index : order) {
    predictions.push_back(
        {index, labels.size() == chances.size() ? labels[index] : std::to_string(index), chances[index]});
  }
  return predictions;
}

}  // namespace

TensorMap run_images(const Session& session, const std::vector<ImageSource>& images, const ImageOptions& options,
                     const TensorMap& settings) {
  const data::InputFormat format = known_format(session.model(), options);
  require(!settings.contains(format.name), "\"{}\" is given both as images and as an array; leave one out",
          format.name);
  // One at a time where the model allows it: an output such as a list of boxes does not say whose each row is.
  const size_t batch = recipe::fixed_batch_size(session.model()).value_or(1);
  const std::vector<TensorInfo> declared = session.model().outputs();
  std::map<std::string, std::vector<Tensor>> parts;
  for (size_t first = 0; first < images.size(); first += batch) {
    const size_t count = std::min(batch, images.size() - first);
    TensorMap feeds = recipe::batch_from(load_images(std::span(images).subspan(first, count), format), 0, batch, count);
    feeds.insert(settings.begin(), settings.end());
    const std::vector<Tensor> results = session.run(feeds);
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape& shape = results[i].shape();
      require(count == batch || (!shape.empty() && shape[0] == batch),
              "the model takes {0} images at once, and \"{1}\" has no row for each; give a multiple of {0}", batch,
              declared[i].name);
      parts[declared[i].name].push_back(count == batch ? results[i]
                                                       : data::take_rows(results[i], axis_range(0, count)));
    }
  }
  TensorMap outputs;
  for (const auto& [name, own] : parts) outputs[name] = recipe::joined_rows(own, name);
  return outputs;
}

std::vector<std::vector<Prediction>> rank_classes(const Model& model, const Tensor& output,
                                                  const PredictOptions& options) {
  require(options.top > 0, "--top is {}; give 1 or more", options.top);
  const recipe::Task task = recipe::choose_task(model, {}, BatchSource());
  const Shape& shape = output.shape();
  const int64_t classes = shape.empty() ? 1 : element_count(shape, 1, shape.size());
  require(classes > 0 && (classes == 1 || std::find(shape.begin() + 1, shape.end(), classes) != shape.end()),
          "\"{}\" has the shape {}, which is not one score for each class; save it with -o OUT.npz", task.output.name,
          to_string(shape));
  const std::vector<std::string> labels = recipe::labels_for(model, options.labels, classes);
  const Tensor scores = output.as(DType::Float64);
  std::vector<std::vector<Prediction>> predictions;
  for (int64_t first = 0; first < scores.size(); first += classes) {
    const double* row = scores.values<double>().data() + first;
    const std::vector<double> chances =
        chances_of({row, row + classes}, task.activation, task.uses(Loss::BinaryCrossEntropy));
    predictions.push_back(likeliest(chances, options.top, labels));
  }
  return predictions;
}

std::vector<std::vector<Prediction>> predict(const Session& session, const std::vector<ImageSource>& images,
                                             const PredictOptions& options) {
  const Model& model = session.model();
  const data::InputFormat format = known_format(model, options.images);
  std::vector<std::vector<Prediction>> predictions;
  for (size_t first = 0; first < images.size(); first += kImagesAtOnce) {
    const auto batch = std::span(images).subspan(first, std::min(kImagesAtOnce, images.size() - first));
    const Tensor output = recipe::run_samples(session, load_images(batch, format), batch.size());
    for (auto& row : rank_classes(model, output, options)) predictions.push_back(std::move(row));
  }
  return predictions;
}

}  // namespace burnish
