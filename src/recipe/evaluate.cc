// Using a model as it is: `evaluate`, `predict` and `preprocess`.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "burnish/predict.h"
#include "burnish/recipe.h"
#include "data/decode.h"
#include "data/resize.h"
#include "recipe/batch_runner.h"
#include "recipe/reading.h"
#include "recipe/scoring.h"

namespace burnish {
namespace {

using recipe::Activation;

constexpr size_t kImagesAtOnce = 16;

/// `classes` is -1 if it is not known.
std::vector<std::string> labels_for(const Model& model, const std::vector<std::string>& given, int64_t classes) {
  std::vector<std::string> labels = given.empty() ? model.labels() : given;
  if (!labels.empty() && classes > 1 && std::ssize(labels) != classes) {
    fail("there are {}, but the model has {}; give one name for each, in the order of its outputs",
         recipe::counted(labels.size(), "label"), recipe::counted(classes, "class"));
  }
  return labels;
}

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

Evaluation evaluate(const Model& model, const Data& data, const EvaluateOptions& options) {
  using namespace recipe;
  require(options.batch_size > 0, "--batch-size is {}; give 1 or more", options.batch_size);
  Job job(options.compute.threads, {}, options.callbacks);
  static_cast<void>(Session(model, options.compute));  // refuses an unusable model or device before the data is read
  const int64_t classes = choose_task(model, options.loss, BatchSource()).classes;
  const KnownClasses known{options.labels.empty() ? model.labels() : options.labels, classes};
  const Feed feed = read_test_data(model, data, known, options.images, job);
  const Task task = choose_task(model, options.loss, feed);
  const auto* samples = std::get_if<Samples>(&feed);
  std::vector<std::string> labels = labels_for(model, options.labels, task.classes);
  if (labels.empty() && samples != nullptr) labels = samples->class_names;

  TrainerOptions scoring = task.trainer_options();
  scoring.batch_norm = BatchNormMode::Frozen;
  scoring.compute = options.compute;
  const Trainer trainer(model, scoring);  // for its losses, and since it takes batches of any size
  Meter meter(job, "evaluating", samples != nullptr ? samples->size() : 0);
  return named(score(trainer, feed, task, options.batch_size, job, [&](int64_t done) { meter.advance_to(done); }), feed,
               labels);
}

TensorMap preprocess(const Model& model, const std::vector<ImageSource>& images, const ImageOptions& options) {
  return load_images(images, known_format(model, options));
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
  const std::vector<std::string> labels = labels_for(model, options.labels, classes);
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
