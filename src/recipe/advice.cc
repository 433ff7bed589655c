#include "recipe/advice.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/wording.h"
#include "recipe/arrays.h"

namespace burnish::recipe {
namespace {

/// Wilson's 95% interval, which unlike the usual one holds for few samples and for shares near 1.
std::pair<double, double> likely_range(double share, double samples) {
  constexpr double kZ = 1.96;
  const double pull = kZ * kZ / samples;
  const double center = (share + pull / 2) / (1 + pull);
  const double margin = kZ * std::sqrt(share * (1 - share) / samples + pull / (4 * samples)) / (1 + pull);
  return {center - margin, center + margin};
}

void judge_accuracy(const Evaluation& validation, std::vector<std::string>& advice) {
  int64_t answers = 0;
  int64_t commonest = 0;
  std::vector<std::string> weak;
  for (const ClassFigures& figures : validation.classes) {
    answers += figures.samples;
    commonest = std::max(commonest, figures.samples);
    if (figures.samples >= 5 && figures.recall < 0.5) weak.push_back(figures.label);
  }
  const auto [low, high] = likely_range(*validation.accuracy, validation.samples);
  if (answers == validation.samples && !validation.confusion.empty()) {
    advice.push_back(fmt::format("Going by {}, the accuracy on new data of the same kind is likely {:.0f}% to {:.0f}%.",
                                 counted(validation.samples, "validation sample"), 100 * low, 100 * high));
  }
  const double guessing = static_cast<double>(commonest) / answers;
  if (!validation.confusion.empty() && low <= guessing) {
    advice.push_back(
        fmt::format("That is not clearly better than always answering the commonest class ({:.0f}%): check "
                    "the labels, add data, or train longer.",
                    100 * guessing));
  } else if (!weak.empty()) {
    advice.push_back(
        fmt::format("These classes are recognized less than half of the time: {}. Add samples, or check their labels.",
                    listed(weak)));
  }
}

/// The mean squared error of always answering each output's mean.
double error_of_the_mean(const Tensor& targets) {
  const int64_t samples = targets.shape()[0];
  std::vector<double> sums(targets.size() / samples);
  double squares = 0;
  visit_blocks(targets, [&](std::span<const double> block, int64_t index) {
    for (const double value : block) {
      sums[index++ % sums.size()] += value;
      squares += value * value;
    }
  });
  for (const double sum : sums) squares -= sum * sum / samples;
  return squares / targets.size();
}

void judge_regression(double loss, const Samples& validation, std::vector<std::string>& advice) {
  const double baseline = error_of_the_mean(validation.targets());
  if (!(baseline > 0)) return;
  const double explained = 1 - loss / baseline;
  advice.push_back(
      explained > 0.05
          ? fmt::format("The model explains {:.1f}% of the variance of the validation targets.", 100 * explained)
          : "The model does no better than the targets' mean: scale inputs and targets to about 1, or try "
            "--optimizer adamw.");
}

}  // namespace

std::vector<std::string> advise(const TrainResult& result, const TrainingData& data, const Task& task) {
  if (!result.validation)
    return {"Nothing was held out for validation: try the model on new data before you trust it."};
  std::vector<std::string> advice;
  const auto* samples = std::get_if<Samples>(&*data.validation);
  if (result.validation->accuracy) {
    judge_accuracy(*result.validation, advice);
  } else if (task.uses(Loss::MeanSquaredError) && samples != nullptr) {
    judge_regression(result.validation->loss, *samples, advice);
  }
  if (data.leaked > 0) {
    advice.push_back(fmt::format("The score is too good: it counts {} that the model was trained on.",
                                 counted(data.leaked, "sample")));
  }
  const std::vector<EpochResult>& epochs = result.epochs;
  if (epochs.size() > 1 && epochs.back().best &&
      epochs.back().val_loss < 0.9 * epochs[epochs.size() - 2].val_loss.value_or(0)) {
    advice.emplace_back("The model was still improving: more --epochs may help.");
  }
  return advice;
}

}  // namespace burnish::recipe
