#include "tasks/classify/focus.h"

#include <algorithm>

#include "tasks/leader.h"

namespace burnish::classify {

std::optional<data::Focus> choose_focus(const LabelCheck& check, double skill, const Replicas& replicas) {
  constexpr double kLeastSkill = 0.85, kLeastSamples = 2000;
  // The hard samples are the mistakes and the near misses. Without the easy ones, a model would forget those.
  constexpr double kHardForEachMistake = 2.5, kLeastHardShare = 0.15, kEasyShare = 0.2;
  const auto samples = static_cast<double>(check.chances.size());
  if (skill < kLeastSkill || samples < kLeastSamples) return std::nullopt;
  std::vector<std::pair<double, int64_t>> chances = check.chances;
  std::ranges::sort(chances);
  std::vector<double> hard(static_cast<size_t>(samples * std::max(kLeastHardShare, kHardForEachMistake * (1 - skill))));
  for (size_t i = 0; i < hard.size(); ++i) hard[i] = static_cast<double>(chances[i].second);
  tasks::follow_leader(hard, replicas);
  std::ranges::sort(hard);
  return data::Focus{{hard.begin(), hard.end()}, static_cast<int64_t>(samples * kEasyShare)};
}

}  // namespace burnish::classify
