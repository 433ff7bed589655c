#include "recipe/classes.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/wording.h"

namespace burnish::recipe {
namespace {

void match_by_name(Samples& samples, const std::vector<std::string>& labels, const char* whose) {
  std::vector<int64_t> new_index;
  std::vector<std::string> unknown;
  for (const std::string& name : samples.class_names) {
    new_index.push_back(std::find(labels.begin(), labels.end(), name) - labels.begin());
    if (new_index.back() == std::ssize(labels)) unknown.push_back(fmt::format("\"{}\"", name));
  }
  if (!unknown.empty()) {
    fail("{} has classes that {} has not: {}; remove those folders, or rename them to one of {}", samples.origin, whose,
         listed(unknown), listed(labels, 10));
  }
  renumber_classes(samples, new_index, labels);
}

/// Folders that are all named by numbers below `count` stand for those indices.
bool match_by_number(Samples& samples, int64_t count) {
  std::vector<int64_t> new_index;
  for (const std::string& name : samples.class_names) {
    int64_t& index = new_index.emplace_back();
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    if (error != std::errc() || *end != '\0' || index < 0 || index >= count) return false;
  }
  renumber_classes(samples, new_index, {});
  return true;
}

}  // namespace

void renumber_classes(Samples& samples, const std::vector<int64_t>& new_index, std::vector<std::string> new_names) {
  for (int64_t& target : samples.dataset->targets.values<int64_t>()) target = new_index[target];
  samples.class_names = std::move(new_names);
}

void match_classes(Feed& feed, const KnownClasses& classes, const char* whose, const Job& job) {
  auto* samples = std::get_if<Samples>(&feed);
  if (samples == nullptr || samples->class_names.empty()) return;
  if (!classes.labels.empty()) return match_by_name(*samples, classes.labels, whose);
  if (match_by_number(*samples, classes.count)) return;
  const int64_t folders = samples->class_names.size();
  require(classes.count < 0 || classes.count == folders || (classes.count == 1 && folders == 2),
          "{} has {}, and the model {} without names; name them with --labels FILE, or give a Trainer `classes`",
          samples->origin, counted(folders, "class"), classes.count);
  job.note("The model's classes have no names, so they are taken to be the folders in this order: " +
           listed(samples->class_names, 10));
}

}  // namespace burnish::recipe
