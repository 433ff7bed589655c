#include "tasks/classify/ranking.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "edit/heads/logits.h"
#include "edit/metadata/class_lists.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "onnx/ml.h"
#include "tasks/classify/classes.h"

namespace burnish::classify {
namespace {

constexpr double kUsualThreshold = 0.5;

/// `lists_labels` is for a model of which a sample may have several classes, or none.
tasks::Answer choose_classes(const std::vector<double>& chances, const std::vector<std::string>& labels,
                             const tasks::Question& question, bool lists_labels) {
  require(std::none_of(chances.begin(), chances.end(), [](double chance) { return std::isnan(chance); }),
          "the model's output is not finite; check --normalize, and the model's weights");
  std::vector<int64_t> order = axis_range(0, chances.size());
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return chances[a] > chances[b]; });
  tasks::Answer answer;
  int64_t count = std::min<int64_t>(std::ssize(order), question.top.value_or(lists_labels ? INT_MAX : 1));
  if (lists_labels) {
    const double threshold = question.threshold.value_or(kUsualThreshold);
    count = std::min(count, std::ranges::count_if(chances, [&](double chance) { return chance >= threshold; }));
    answer = {.kind = tasks::Answer::Kind::Labels, .is_below_threshold = count == 0 && !question.threshold};
    count += answer.is_below_threshold ? 1 : 0;
  } else if (question.threshold && (chances[1] >= *question.threshold) != (order[0] == 1)) {
    std::swap(order[0], order[1]);
  }
  for (const int64_t index : std::span(order).first(count)) {
    answer.predictions.push_back(
        {index, labels.size() == chances.size() ? labels[index] : std::to_string(index), chances[index]});
  }
  return answer;
}

}  // namespace

bool is_classifier(const Model& model) {
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const std::optional<TensorInfo> scores = tasks::output_to_rank(model);
  const std::string task = edit::read_training_record(file).task;
  if (!scores || (!task.empty() && task != "classify")) return false;
  if (task.empty() && !edit::listed_classes(file).empty()) {
    // Such a model gives its label anyway, so scores of an unknown kind need not be taken for logits.
    const onnx::Node* last = onnx::producer_behind(file, file.graph.outputs[0].name, {"Identity", "Cast"});
    return (last != nullptr && onnx::is_ml(*last, {"LinearClassifier"})) ||
           edit::find_logits(file, scores->name).activation != tasks::Activation::None;
  }
  if (!edit::own_labels(file).empty()) return true;
  if (scores->name != model.outputs()[0].name) return false;
  const Shape& shape = scores->shape;
  const auto is_not_one = [](int64_t size) { return size != 1; };
  return !scores->has_shape || std::count_if(shape.begin() + (shape.size() > 1), shape.end(), is_not_one) == 1;
}

std::vector<double> probabilities(std::vector<double> row, const tasks::ScoredOutput& output) {
  using tasks::Activation;
  if (output.activation == Activation::None && (output.uses(Loss::BinaryCrossEntropy) || row.size() == 1)) {
    for (double& score : row) score = 1 / (1 + std::exp(-score));
  } else if (output.activation == Activation::None || output.activation == Activation::LogSoftmax) {
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (double& score : row) sum += score = std::exp(score - largest);
    for (double& score : row) score /= sum;
  }
  if (row.size() == 1) row.insert(row.begin(), 1 - row[0]);
  return row;
}

std::vector<tasks::Answer> rank_classes(const Model& model, const tasks::ScoredOutput& output, const Tensor& scores,
                                        const std::vector<std::string>& given_labels, const tasks::Question& question) {
  Shape shape = scores.shape();
  if (shape.size() == 1 && output.width > 1) shape.insert(shape.begin(), 1);
  const int64_t classes = shape.empty() ? 1 : element_count(shape, 1, shape.size());
  require(classes > 0 && (classes == 1 || std::find(shape.begin() + 1, shape.end(), classes) != shape.end()),
          "\"{}\" has the shape {}, which is not one score for each class; save it with -o OUT.npz", output.info.name,
          to_string(shape));
  const bool scores_each_alone =
      classes > 1 && (output.uses(Loss::BinaryCrossEntropy) || output.activation == tasks::Activation::Sigmoid);
  require(!question.threshold || scores_each_alone || classes <= 2,
          "--threshold is for two classes or several labels a sample, and the model picks one of {}; leave it out",
          classes);
  const bool lists_labels =
      scores_each_alone && (question.threshold || (!question.top && output.uses(Loss::BinaryCrossEntropy)));
  const std::vector<std::string> labels = labels_for(model, given_labels, classes);
  const Tensor wide = scores.as(DType::Float64);
  std::vector<tasks::Answer> answers;
  for (int64_t first = 0; first < wide.size(); first += classes) {
    const double* row = wide.values<double>().data() + first;
    answers.push_back(choose_classes(probabilities({row, row + classes}, output), labels, question, lists_labels));
  }
  return answers;
}

}  // namespace burnish::classify
