#include "data/splitting.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/hash.h"

namespace burnish::data {
namespace {

/// Sorted, those with one key follow each other. That takes a fraction of the time and memory that a map would.
struct Member {
  uint64_t key;
  int64_t stratum;
  int64_t position;
  auto operator<=>(const Member&) const = default;
};

/// Takes the first members off `rest`, as far as they agree in the `field`.
template <typename Field>
std::span<const Member> take_run(std::span<const Member>& rest, Field Member::*field) {
  const auto end = std::ranges::find_if(rest, [&](const Member& one) { return one.*field != rest[0].*field; });
  const std::span<const Member> run(rest.begin(), end);
  rest = rest.subspan(run.size());
  return run;
}

/// Marks about `wanted` of the positions. Those with one key stay together, unless none could be marked so.
void mark_some(const std::vector<int64_t>& positions, const std::vector<uint64_t>& keys, size_t wanted,
               std::vector<bool>& marked) {
  std::vector<Member> members;
  members.reserve(positions.size());
  for (const int64_t position : positions) members.push_back({keys[position], 0, position});
  std::ranges::sort(members);
  size_t left = wanted;
  for (std::span<const Member> rest = members; !rest.empty() && left > 0;) {
    const std::span<const Member> group = take_run(rest, &Member::key);
    if (group.size() > left) continue;
    left -= group.size();
    for (const Member& member : group) marked[member.position] = true;
  }
  for (size_t i = 0; left == wanted && i < wanted; ++i) marked[members[i].position] = true;
}

/// For each label of samples that may have several, the positions that have it.
std::vector<std::vector<int64_t>> members_by_label(const Samples& samples) {
  const std::span<const float> flags = samples.dataset->targets.values<float>();
  std::vector<std::vector<int64_t>> members(samples.class_names.size());
  for (int64_t position = 0; position < samples.size(); ++position) {
    for (size_t label = 0; label < members.size(); ++label) {
      if (flags[samples.indices[position] * members.size() + label] != 0) members[label].push_back(position);
    }
  }
  return members;
}

/// Each sample counts for the rarest of its labels, and those without any for -1.
ClassMembers members_by_rarest_label(const Samples& samples) {
  const std::vector<std::vector<int64_t>> members = members_by_label(samples);
  std::vector<int64_t> rarest(samples.size(), -1);
  for (int64_t label = 0; label < std::ssize(members); ++label) {
    for (const int64_t position : members[label]) {
      int64_t& own = rarest[position];
      if (own < 0 || members[label].size() < members[own].size()) own = label;
    }
  }
  ClassMembers strata;
  for (int64_t position = 0; position < samples.size(); ++position) strata[rarest[position]].push_back(position);
  return strata;
}

/// A label whose samples have all been held out for other labels gets one back, with its copies.
void keep_each_label(const Samples& samples, const std::vector<uint64_t>& keys, std::vector<bool>& held_out) {
  for (const std::vector<int64_t>& members : members_by_label(samples)) {
    if (members.empty() || !std::ranges::all_of(members, [&](int64_t position) { return held_out[position]; }))
      continue;
    for (size_t position = 0; position < keys.size(); ++position) {
      if (keys[position] == keys[members[0]]) held_out[position] = false;
    }
  }
}

size_t share_to_hold_out(size_t members, double fraction) {
  return std::min<size_t>(std::max<size_t>(1, std::lround(fraction * members)), members - 1);
}

/// Marks whole groups, in the order of their keys, as long as they fit into the share of each stratum that they have
/// members in. Returns whether that came to half of the shares.
bool mark_groups(const ClassMembers& strata, const std::vector<uint64_t>& keys, const std::vector<bool>& must_stay,
                 double fraction, std::vector<bool>& marked) {
  std::vector<size_t> room;
  std::vector<Member> members;
  members.reserve(keys.size());
  size_t wanted = 0, taken = 0;
  for (const auto& [target, positions] : strata) {
    const size_t free = std::ranges::count_if(positions, [&](int64_t position) { return !must_stay[position]; });
    for (const int64_t position : positions) members.push_back({keys[position], std::ssize(room), position});
    wanted += room.emplace_back(std::min(share_to_hold_out(positions.size(), fraction), free));
  }
  std::ranges::sort(members);
  marked.assign(keys.size(), false);
  for (std::span<const Member> rest = members; !rest.empty() && taken < wanted;) {
    const std::span<const Member> group = take_run(rest, &Member::key);
    bool fits = std::ranges::none_of(group, [&](const Member& member) { return must_stay[member.position]; });
    for (std::span<const Member> parts = group; fits && !parts.empty();) {
      const std::span<const Member> part = take_run(parts, &Member::stratum);
      fits = part.size() <= room[part[0].stratum];
    }
    if (!fits) continue;
    taken += group.size();
    for (const Member& member : group) {
      --room[member.stratum];
      marked[member.position] = true;
    }
  }
  return 2 * taken >= wanted;
}

}  // namespace

Samples split_off(Samples& train, double fraction, uint64_t seed, const TrainedSamples& trained) {
  std::vector<uint64_t> keys;
  for (const int64_t index : train.indices) {
    keys.push_back(hash_combine(seed, train.dataset->file(index).empty() ? index : train.dataset->input_hash(index)));
  }
  std::optional<ClassMembers> strata = is_multilabel(train) ? members_by_rarest_label(train) : members_by_class(train);
  // Integers that hardly repeat are quantities, not classes.
  if (!strata || (train.class_names.empty() && strata->size() > train.indices.size() / 4)) {
    strata = ClassMembers{{0, axis_range(0, train.size())}};
  }
  std::vector<bool> held_out(train.size()), was_trained;
  for (const int64_t index : train.indices) was_trained.push_back(trained.may_hold(*train.dataset, index));
  const std::vector<std::vector<uint64_t>> groupings = train.dataset->groupings();
  for (const std::vector<uint64_t>& groups : groupings) {
    std::ranges::transform(train.indices, keys.begin(),
                           [&](int64_t index) { return hash_combine(seed, groups[index]); });
    if (mark_groups(*strata, keys, was_trained, fraction, held_out)) break;
  }
  for (const auto& [target, positions] : *strata) {
    if (!groupings.empty()) break;
    std::vector<int64_t> unseen = positions;
    std::erase_if(unseen, [&](int64_t position) { return was_trained[position]; });
    mark_some(unseen, keys, std::min(share_to_hold_out(positions.size(), fraction), unseen.size()), held_out);
  }
  if (is_multilabel(train)) keep_each_label(train, keys, held_out);
  std::vector<int64_t> kept;
  std::vector<int64_t> taken;
  for (int64_t position = 0; position < train.size(); ++position)
    (held_out[position] ? taken : kept).push_back(position);
  Samples validation = train.subset(taken);
  train.indices = train.subset(kept).indices;
  return validation;
}

std::vector<std::string> find_leaks(const Samples& train, const Samples& validation) {
  // By the hashes of the validation samples, which are the fewer: the first training sample with each.
  std::unordered_map<uint64_t, std::optional<int64_t>> twins;
  std::vector<const std::optional<int64_t>*> twin_of;
  for (const int64_t index : validation.indices) twin_of.push_back(&twins[validation.dataset->identity_hash(index)]);
  for (const int64_t index : train.indices) {
    const auto found = twins.find(train.dataset->identity_hash(index));
    if (found != twins.end() && !found->second) found->second = index;
  }
  std::vector<std::string> pairs;
  for (size_t i = 0; i < twin_of.size(); ++i) {
    if (const std::optional<int64_t> twin = *twin_of[i]) {
      pairs.push_back(name_of_sample(validation.dataset.get(), validation.indices[i]) + " = " +
                      name_of_sample(train.dataset.get(), *twin));
    }
  }
  return pairs;
}

}  // namespace burnish::data
