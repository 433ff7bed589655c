#include "tasks/classify/advice.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/wording.h"
#include "report/highlights.h"
#include "report/html.h"
#include "tasks/class_names.h"

namespace burnish::classify {
namespace {

/// Wilson's 95% interval, which unlike the usual one holds for few samples and for shares near 1.
std::pair<double, double> likely_range(double share, double samples) {
  constexpr double kZ = 1.96;
  const double pull = kZ * kZ / samples;
  const double center = (share + pull / 2) / (1 + pull);
  const double margin = kZ * std::sqrt(share * (1 - share) / samples + pull / (4 * samples)) / (1 + pull);
  return {center - margin, center + margin};
}

std::string threshold_advice(const Evaluation& scores, const OperatingPoint& best) {
  const size_t rarer = scores.classes[0].samples < scores.classes[1].samples ? 0 : 1;
  const ClassFigures& now = scores.classes[rarer];
  const std::string text = fmt::format("For \"{}\", precision is {} and recall {:.0f}%", now.label,
                                       now.precision ? fmt::format("{:.0f}%", 100 * *now.precision) : "undefined",
                                       100 * now.recall.value_or(0));
  if (best.threshold == 0.5) return text + "; the usual threshold of 0.5 did best.";
  return text + format_message("; with --threshold {} on the probability of \"{}\", they were {:.0f}% and {:.0f}%.",
                               best.threshold, scores.classes[1].label, 100 * best.precision[rarer],
                               100 * best.recall[rarer]);
}

}  // namespace

std::vector<std::string> judge_classes(const Evaluation& scores) {
  std::vector<std::string> lost, weak, advice;
  for (const ClassFigures& figures : scores.classes) {
    if (figures.recall == 0) lost.push_back(fmt::format("{} (0 of {})", figures.label, counted(figures.samples)));
    if (figures.recall > 0 && figures.recall < 0.5 && figures.samples >= 5) weak.push_back(figures.label);
  }
  if (!lost.empty()) advice.push_back(fmt::format("Never found: {}.", listed(lost)));
  if (!weak.empty()) advice.push_back(fmt::format("Found less than half of the time: {}.", listed(weak)));
  if (scores.best_threshold) advice.push_back(threshold_advice(scores, *scores.best_threshold));
  return advice;
}

std::vector<std::string> judge_accuracy(const Evaluation& scores) {
  int64_t answers = 0, occurring = 0;
  for (const ClassFigures& figures : scores.classes) {
    answers += figures.samples;
    occurring += figures.samples > 0 ? 1 : 0;
  }
  // Pixels, tokens and several labels of one sample are not independent trials.
  const auto balanced = scores.metrics.find("balanced_accuracy");
  if (answers != scores.samples || !picks_one_class(scores) || balanced == scores.metrics.end()) return {};
  std::vector<std::string> advice;
  const auto samples = static_cast<double>(scores.samples);
  const auto [low, high] = likely_range(scores.accuracy.value_or(0), samples);
  advice.push_back(fmt::format("Going by {}, the accuracy on new data of the same kind is likely {:.0f}% to {:.0f}%.",
                               counted(scores.samples, "sample"), 100 * low, 100 * high));
  if (occurring > 1 && likely_range(balanced->second, samples).first <= 1 / static_cast<double>(occurring))
    advice.emplace_back("With all classes counting alike, that is not clearly better than guessing.");
  return advice;
}

std::vector<std::string> judge_coverage(const Evaluation& scores, const std::vector<int64_t>& trained) {
  std::vector<std::string> unscored;
  for (size_t c = 0; c < std::min(trained.size(), scores.classes.size()); ++c) {
    if (trained[c] > 0 && scores.classes[c].samples == 0) unscored.push_back(scores.classes[c].label);
  }
  if (unscored.empty()) return {};
  return {fmt::format("The validation has no sample of: {}.", listed(unscored))};
}

std::vector<std::string> judge_labels(const std::vector<Suspect>& suspects,
                                      const std::vector<std::vector<Suspect>>& contradictions,
                                      const std::vector<std::string>& labels, bool are_files) {
  std::vector<std::string> advice, twins, doubts;
  for (const std::vector<Suspect>& pair : contradictions)
    twins.push_back(report::short_path(pair[0].mistake.sample) + " = " + report::short_path(pair[1].mistake.sample));
  if (!twins.empty()) {
    advice.push_back(fmt::format("{} in two classes: {}. Keep the right one of each.",
                                 twins.size() == 1 ? "One photo is" : counted(std::ssize(twins), "photo") + " are",
                                 listed(twins, 3)));
  }
  for (const Suspect& suspect : suspects) {
    doubts.push_back(fmt::format("{} (looks like {})",
                                 are_files ? report::short_path(suspect.mistake.sample) : suspect.mistake.sample,
                                 tasks::label_of(suspect.mistake.predicted, labels)));
  }
  if (!doubts.empty())
    advice.push_back(fmt::format("{} may be wrong: {}.", counted(std::ssize(doubts), "label"), listed(doubts, 3)));
  return advice;
}

}  // namespace burnish::classify
