#include "recipe/classes.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/wording.h"
#include "data/folded_name.h"

namespace burnish::recipe {
namespace {

void match_by_name(Samples& samples, const std::vector<std::string>& labels, const char* whose) {
  std::vector<int64_t> new_index;
  std::vector<std::string> unknown;
  std::multimap<std::string, int64_t> by_folded_name;
  for (int64_t index = 0; index < std::ssize(labels); ++index)
    by_folded_name.emplace(data::folded_name(labels[index]), index);
  for (const std::string& name : samples.class_names) {
    const auto [first, end] = by_folded_name.equal_range(data::folded_name(name));
    const auto exact = std::find_if(first, end, [&](const auto& entry) { return labels[entry.second] == name; });
    const auto found = std::distance(first, end) == 1 ? first : exact;
    if (found == end) {
      unknown.push_back(fmt::format("\"{}\"", name));
    } else {
      new_index.push_back(found->second);
    }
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
