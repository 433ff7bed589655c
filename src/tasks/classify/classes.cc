#include "tasks/classify/classes.h"

#include <algorithm>
#include <map>

#include "api/model_access.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/wording.h"
#include "data/folded_name.h"
#include "edit/metadata/class_lists.h"
#include "edit/metadata/metadata.h"
#include "tasks/class_names.h"

namespace burnish::classify {
namespace {

constexpr int64_t kUnknownClass = -1;

ClassOrder order_by_name(const std::vector<std::string>& folders, const std::vector<std::string>& labels) {
  std::multimap<std::string, int64_t> by_folded_name;
  for (int64_t index = 0; index < std::ssize(labels); ++index)
    by_folded_name.emplace(data::folded_name(labels[index]), index);
  std::map<std::string, int> spellings;
  for (const std::string& name : folders) ++spellings[data::folded_name(name)];
  ClassOrder order;
  for (const std::string& name : folders) {
    const std::string folded = data::folded_name(name);
    const auto [first, end] = by_folded_name.equal_range(folded);
    const auto exact = std::find_if(first, end, [&](const auto& entry) { return labels[entry.second] == name; });
    const auto found = std::distance(first, end) == 1 && spellings[folded] == 1 ? first : exact;
    order.push_back(found == end ? kUnknownClass : found->second);
  }
  return order;
}

void match_by_name(data::Samples& samples, const std::vector<std::string>& labels, const char* whose) {
  const ClassOrder order = order_by_name(samples.class_names, labels);
  std::vector<std::string> unknown;
  for (size_t i = 0; i < order.size(); ++i) {
    if (order[i] == kUnknownClass) unknown.push_back(fmt::format("\"{}\"", samples.class_names[i]));
  }
  if (!unknown.empty()) {
    fail("{} has classes that {} has not: {}; remove their samples, or rename them to one of {}", samples.origin, whose,
         listed(unknown), listed(labels, 10));
  }
  renumber_classes(samples, order, labels);
}

}  // namespace

ClassOrder order_by_number(const std::vector<std::string>& folders, int64_t count) {
  ClassOrder order;
  for (const std::string& name : folders) {
    const int64_t index = order.emplace_back(parse_as<int64_t>(name).value_or(-1));
    if (index < 0 || index >= count) return {};
  }
  return order;
}

void match_classes(data::Samples& samples, const KnownClasses& classes, const char* whose, const RunContext& context) {
  if (samples.class_names.empty()) return;
  if (!classes.labels.empty()) return match_by_name(samples, classes.labels, whose);
  if (const ClassOrder order = order_by_number(samples.class_names, classes.count); !order.empty()) {
    return renumber_classes(samples, order, {});
  }
  const int64_t folders = samples.class_names.size();
  require(classes.count < 0 || classes.count == folders || (classes.count == 1 && folders == 2),
          "{} has {}, and the model {} without names; name them with --labels FILE, or give a Trainer `classes`",
          samples.origin, counted(folders, "class"), classes.count);
  tasks::note_assumed_order(samples.class_names, context);
}

std::vector<std::string> labels_for(const Model& model, const std::vector<std::string>& given, int64_t classes) {
  const std::vector<std::string> labels = given.empty() ? model.labels() : given;
  const bool are_foreign = given.empty() && edit::own_labels(*ModelAccess::unwrap(model)).empty();
  if (are_foreign && classes > 0 && std::ssize(labels) != std::max<int64_t>(classes, 2)) return {};
  if (!labels.empty() && classes > 1) tasks::require_label_for_each(labels, classes);
  return labels;
}

KnownClasses classes_as_given(const data::Samples& samples, const std::vector<std::string>& labels) {
  const bool are_numbers = count_known(samples.class_names, labels) < std::ssize(samples.class_names) &&
                           !order_by_number(samples.class_names, std::ssize(labels)).empty();
  return are_numbers ? KnownClasses{{}, std::ssize(labels)} : KnownClasses{labels};
}

bool numbers_stand_for(const std::vector<std::string>& folders, const std::vector<std::string>& labels) {
  const auto is_number = [](const std::string& label) { return !order_by_number({label}, INT64_MAX).empty(); };
  return std::ranges::none_of(labels, is_number) && !order_by_number(folders, std::ssize(labels)).empty();
}

int64_t count_known(const std::vector<std::string>& folders, const std::vector<std::string>& labels) {
  return std::ssize(folders) - std::ranges::count(order_by_name(folders, labels), kUnknownClass);
}

std::vector<std::string> spelled_as(const std::vector<std::string>& folders, std::vector<std::string> labels) {
  const ClassOrder order = order_by_name(folders, labels);
  for (size_t i = 0; i < order.size(); ++i) {
    if (order[i] != kUnknownClass) labels[order[i]] = folders[i];
  }
  return labels;
}

std::vector<std::string> classes_after_training(const std::vector<std::string>& folders,
                                                const std::vector<std::string>& labels) {
  if (2 * count_known(folders, labels) < std::ssize(folders)) return folders;
  const ClassOrder order = order_by_name(folders, labels);
  std::vector<std::string> all = labels;
  for (size_t i = 0; i < order.size(); ++i) {
    if (order[i] == kUnknownClass) all.push_back(folders[i]);
  }
  if (all.size() > labels.size()) std::ranges::sort(all);
  return all;
}

void name_integer_classes(data::Samples& samples, const Model& model) {
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const std::vector<std::string> listed = edit::listed_classes(file);
  data::Dataset& dataset = *samples.dataset;
  const bool has_integers = !edit::spelled_integers(listed).empty() && listed == edit::own_labels(file);
  if (!has_integers || !samples.class_names.empty() || dataset.targets.size() != dataset.size()) return;
  // The targets may lie in a mapped file, at any alignment, so they are copied first.
  Tensor targets = dataset.targets.clone().as(DType::Int64).reshaped({dataset.size()});
  std::map<int64_t, int64_t> indices;
  for (const int64_t label : targets.values<int64_t>()) indices[label] = 0;
  for (auto& [label, index] : indices) {
    index = std::ssize(samples.class_names);
    samples.class_names.push_back(std::to_string(label));
  }
  for (int64_t& target : targets.values<int64_t>()) target = indices[target];
  dataset.targets = targets;
  dataset.targets_are_classes = true;
}

}  // namespace burnish::classify
