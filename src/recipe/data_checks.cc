#include "recipe/data_checks.h"

#include <algorithm>
#include <unordered_map>

#include "base/wording.h"

namespace burnish::recipe {
namespace {

constexpr size_t kTinyClass = 10;
constexpr size_t kLopsidedRatio = 5;

}  // namespace

void warn_of_thin_classes(const Samples& samples, const Job& job) {
  if (samples.images() == nullptr) return;
  const ClassMembers members = members_by_class(samples).value();
  const auto describe = [&](const ClassMembers::value_type& entry) {
    const std::string name =
        samples.class_names.empty() ? std::to_string(entry.first) : samples.class_names[entry.first];
    return fmt::format("{} ({})", name, entry.second.size());
  };
  std::vector<std::string> tiny;
  for (const auto& entry : members) {
    if (entry.second.size() < kTinyClass) tiny.push_back(describe(entry));
  }
  if (!tiny.empty()) {
    job.warn(fmt::format("tiny classes, with fewer than {} images: {}; add more of them", kTinyClass, listed(tiny)));
  }
  const auto [fewest, most] = std::minmax_element(
      members.begin(), members.end(), [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  if (most->second.size() >= kLopsidedRatio * fewest->second.size()) {
    job.warn(
        fmt::format("the classes are lopsided, from {} to {}; add images to the small ones, or use --balance-classes",
                    describe(*fewest), describe(*most)));
  }
}

int64_t count_leaks(const Samples& train, const Samples& validation, const Job& job) {
  // Equal rows of arrays with other targets are other samples; one photo in two classes is still one photo.
  const auto key = [](const Samples& samples, int64_t position) {
    const int64_t index = samples.indices[position];
    const uint64_t target = samples.images() != nullptr ? 0 : data::hash_row(samples.dataset->targets, index);
    return samples.dataset->content_hash(index) + target;
  };
  std::unordered_map<uint64_t, int64_t> trained;
  for (int64_t i = 0; i < train.size(); ++i) trained.emplace(key(train, i), i);
  std::vector<std::string> pairs;
  for (int64_t i = 0; i < validation.size(); ++i) {
    const auto twin = trained.find(key(validation, i));
    if (twin != trained.end()) pairs.push_back(validation.name(i) + " = " + train.name(twin->second));
  }
  if (!pairs.empty()) {
    job.warn(fmt::format("the same samples are in both training and validation ({}: {}); remove these duplicates",
                         pairs.size(), listed(pairs, 3)));
  }
  return pairs.size();
}

}  // namespace burnish::recipe
