#include "tasks/classify/folder_order.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "base/wording.h"
#include "tasks/class_names.h"
#include "tasks/classify/classes.h"

namespace burnish::classify {
namespace {

/// The place of each name among them all, once they are sorted.
ClassOrder places_when_sorted(const std::vector<std::string>& names, int (*compare)(const char*, const char*)) {
  Axes sorted = axis_range(0, names.size());
  std::ranges::stable_sort(sorted,
                           [&](int64_t a, int64_t b) { return compare(names[a].c_str(), names[b].c_str()) < 0; });
  return inverse_permutation(sorted);
}

/// As numbers and as text; empty unless both are possible and they differ.
std::vector<ClassOrder> rival_orders(const std::vector<std::string>& folders, int64_t classes) {
  ClassOrder as_numbers = order_by_number(folders, classes), as_text;
  if (std::ssize(folders) == classes) {
    if (as_numbers.empty()) as_numbers = places_when_sorted(folders, strverscmp);
    as_text = axis_range(0, classes);
  } else if (!as_numbers.empty() && std::to_string(as_numbers[0]) == folders[0]) {
    const std::vector<std::string> all = tasks::completed_labels({}, classes);
    as_text = permuted(places_when_sorted(all, std::strcmp), as_numbers);
  }
  if (as_text.empty() || as_text == as_numbers) return {};
  return {as_numbers, as_text};
}

}  // namespace

std::optional<tasks::Scores> score_in_fitting_order(data::Samples& samples, int64_t classes,
                                                    FunctionRef<tasks::Scores()> score, const RunContext& context) {
  const std::vector<std::string> folders = samples.class_names;
  const std::vector<ClassOrder> rivals = rival_orders(folders, classes);
  if (rivals.empty()) return std::nullopt;
  const Tensor folder_of_sample = samples.dataset->targets;
  std::vector<tasks::Scores> results;
  std::vector<std::string> orders;
  // Of the samples whose class differs between the orders.
  double right[2] = {}, disputed = 0;
  const auto take_order = [&](const ClassOrder& order) {
    std::vector<std::string> names(classes, "-");
    for (size_t i = 0; i < folders.size(); ++i) names[order[i]] = folders[i];
    const std::string listing = listed(names, 12);
    if (order == rivals[0] && std::ssize(folders) < classes) names.clear();  // the indices name all classes
    samples.dataset->targets = folder_of_sample.clone();
    renumber_classes(samples, order, names);
    return listing;
  };
  for (const ClassOrder& order : rivals) {
    orders.push_back(take_order(order));
    const Evaluation& scores = results.emplace_back(score()).evaluation;
    disputed = 0;
    for (size_t i = 0; i < folders.size(); ++i) {
      if (rivals[0][i] == rivals[1][i] || order[i] >= std::ssize(scores.classes)) continue;
      const ClassFigures& figures = scores.classes[order[i]];
      right[results.size() - 1] += figures.recall.value_or(0) * figures.samples;
      disputed += figures.samples;
    }
    if (2 * right[0] > disputed) break;  // the other order cannot do better
  }
  const size_t best = right[1] > right[0] ? 1 : 0;
  require(2 * right[best] > disputed || right[best] - right[1 - best] > 2 * std::sqrt(right[0] + right[1]),
          "the model's classes have no names, and its answers fit neither the order {} nor the order {}; list the "
          "folders in the model's order in a file, and give that as --labels",
          orders.front(), orders.back());
  context.note("The model's classes have no names, and its answers fit the folders in this order: " +
               take_order(rivals[best]));
  return results[best];
}

}  // namespace burnish::classify
