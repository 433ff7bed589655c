#include "tasks/classify/suspects.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "base/elements.h"
#include "tasks/head/calibration.h"

namespace burnish::classify {
namespace {

constexpr size_t kMostSuspects = 100;
constexpr int64_t kSamplesAtOnce = 256;

std::vector<int64_t> classes_of(const data::Samples& samples) { return elements_of<int64_t>(samples.targets()); }

Suspect suspect_at(const data::Samples& samples, int64_t position, int64_t target, int64_t predicted,
                   double probability) {
  const int64_t index = samples.indices[position];
  return {.mistake = {name_of_sample(samples.dataset.get(), index), target, predicted, probability},
          .dataset = samples.dataset,
          .index = index};
}

void add_suspects(const data::Samples& samples, tasks::Matrix logits, const std::vector<double>& counts,
                  bool is_training, LabelCheck& check) {
  std::vector<Suspect>& suspects = check.suspects;
  const std::vector<int64_t> targets = classes_of(samples);
  for (int64_t i = 0; i < samples.size(); ++i) {
    const std::span<float> chances = logits[i];
    tasks::apply_softmax(chances);
    const int64_t target = targets[i], predicted = std::ranges::max_element(chances) - chances.begin();
    // A class with one sample is unknown once that is left out.
    const bool is_known = target >= 0 && target < logits.columns() && counts[target] >= 2;
    if (is_training)
      check.chances.emplace_back(is_known && chances[target] > 0 ? chances[target] : 0, samples.indices[i]);
    if (!is_known || !(chances[predicted] > chances[target])) continue;
    suspects.push_back(suspect_at(samples, i, target, predicted, chances[predicted]));
    suspects.back().chance = chances[target];
  }
  std::ranges::stable_sort(suspects, {}, &Suspect::chance);
  suspects.resize(std::min(suspects.size(), kMostSuspects));
}

}  // namespace

std::vector<std::vector<Suspect>> find_contradictions(const data::TrainingData& data) {
  struct Copy {
    uint64_t content;
    int64_t target;
    const data::Samples* samples;
    int64_t position;
  };
  std::vector<Copy> copies;
  for (const data::Samples* samples : {samples_of(data.train), samples_of(data.validation)}) {
    if (samples == nullptr || !samples->dataset->targets_are_classes || samples->dataset->file(0).empty()) continue;
    const std::vector<int64_t> targets = classes_of(*samples);
    for (int64_t i = 0; i < samples->size(); ++i)
      copies.push_back({samples->dataset->input_hash(samples->indices[i]), targets[i], samples, i});
  }
  std::ranges::stable_sort(copies, {}, [](const Copy& copy) { return std::pair(copy.content, copy.target); });
  std::vector<std::vector<Suspect>> groups;
  for (size_t i = 1; i < copies.size(); ++i) {
    const Copy &a = copies[i - 1], &b = copies[i];
    if (a.content != b.content || a.target == b.target) continue;
    groups.push_back({suspect_at(*a.samples, a.position, a.target, b.target, 0.5),
                      suspect_at(*b.samples, b.position, b.target, a.target, 0.5)});
  }
  return groups;
}

std::vector<Suspect> confident_doubts(std::vector<Suspect> suspects) {
  constexpr double kConfident = 0.8;
  std::erase_if(suspects, [](const Suspect& suspect) { return suspect.mistake.probability < kConfident; });
  return suspects;
}

std::vector<Suspect> with_contradictions(std::vector<Suspect> suspects,
                                         const std::vector<std::vector<Suspect>>& contradictions) {
  std::vector<Suspect> all;
  for (const std::vector<Suspect>& pair : contradictions) all.insert(all.end(), pair.begin(), pair.end());
  std::ranges::move(suspects, std::back_inserter(all));
  std::set<std::pair<std::string, int64_t>> seen;
  std::erase_if(all, [&](const Suspect& one) { return !seen.emplace(one.mistake.sample, one.mistake.target).second; });
  all.resize(std::min(all.size(), kMostSuspects));
  return all;
}

LabelCheck check_labels_by_fit(const tasks::HeadFit& fit, const tasks::FeatureExtractor& extractor,
                               const data::TrainingData& data, const data::Augmentation& augmentation,
                               RunContext& context) {
  const std::vector<double> counts = tasks::column_sums(tasks::target_rows(fit.samples, fit.form));
  LabelCheck result;
  add_suspects(fit.samples, fit.probe.left_out.clone(), counts, true, result);

  data::Samples rest = *samples_of(data.train);
  const std::unordered_set<int64_t> fitted(fit.samples.indices.begin(), fit.samples.indices.end());
  std::erase_if(rest.indices, [&](int64_t index) { return fitted.contains(index); });
  const data::Samples* validation = samples_of(data.validation);
  const tasks::Multiplier multiply(context.pool.size());
  ProgressMeter meter(context, "checking the labels", rest.size() + (validation != nullptr ? validation->size() : 0));
  const auto check = [&](const data::Samples& samples, const data::Augmentation& form) {
    const data::Samples sorted = samples.subset(positions_by_length(*samples.dataset, samples.indices));
    for (int64_t first = 0; first < samples.size(); first += kSamplesAtOnce) {
      const data::Samples some = sorted.subset(axis_range(first, std::min(first + kSamplesAtOnce, samples.size())));
      add_suspects(some, fit.probe.layer(extractor.pooled(some, form, context).matrix(), multiply), counts,
                   &samples == &rest, result);
      meter.advance_by(some.size());
    }
  };
  check(rest, tasks::whole(augmentation));
  if (validation != nullptr) check(*validation, {});
  return result;
}

}  // namespace burnish::classify
