#include "data/trained_samples.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/base64.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/shallow_json.h"
#include "edit/metadata/metadata.h"

namespace burnish::data {
namespace {

constexpr const char* kTrainedOnKey = "burnish.trained_on";
/// With a byte for each sample, 3% of strangers pass. Written models rely on these numbers and on `bit_of`.
constexpr int kBitsPerSample = 3;
constexpr int64_t kLeastFilterBytes = 64, kMostFilterBytes = int64_t{1} << 20;
/// Up to a size, photos get more room, so that even one of them stands out among strangers. A row of numbers can be
/// guessed, so the record should be no surer of it than it must.
constexpr int64_t kBytesPerPhoto = 8, kRoomyFilterBytes = int64_t{1} << 14;

/// The byte, and the mask within it.
std::pair<size_t, int> bit_of(const std::string& filter, uint64_t content, int draw) {
  const uint64_t bit = hash_combine(content, draw) % (8 * filter.size());
  return {bit / 8, 1 << (bit % 8)};
}

bool filter_holds(const std::string& filter, uint64_t content) {
  for (int draw = 0; draw < kBitsPerSample; ++draw) {
    const auto [byte, mask] = bit_of(filter, content, draw);
    if ((filter[byte] & mask) == 0) return false;
  }
  return true;
}

}  // namespace

TrainedSamples::TrainedSamples(const onnx::Model& model) {
  const std::optional<std::string> text = edit::metadata(model, kTrainedOnKey);
  if (!text) return;
  const Json rounds = shallow_json(*text);
  for (const Json& round : rounds) filters_.push_back(round.is_string() ? from_base64(round) : "");
  require<ModelError>(rounds.is_array() && std::ranges::count(filters_, "") == 0,
                      "the model's metadata entry {} is damaged; remove it", kTrainedOnKey);
}

bool TrainedSamples::may_hold(const Dataset& dataset, int64_t sample) const {
  if (filters_.empty()) return false;
  const uint64_t content = dataset.input_hash(sample);
  return std::ranges::any_of(filters_, [&](const std::string& filter) { return filter_holds(filter, content); });
}

int64_t TrainedSamples::count_among(const Samples& samples) const {
  const int64_t hits =
      std::ranges::count_if(samples.indices, [&](int64_t sample) { return may_hold(*samples.dataset, sample); });
  double misses = 1;
  for (const std::string& filter : filters_) {
    double ones = 0;
    for (const unsigned char byte : filter) ones += std::popcount(byte);
    misses *= 1 - std::pow(ones / static_cast<double>(8 * filter.size()), kBitsPerSample);
  }
  const double expected = (1 - misses) * static_cast<double>(samples.size());
  return static_cast<double>(hits) > expected + 4 * std::sqrt(expected * misses) + 0.5 ? hits : 0;
}

void TrainedSamples::add(const Samples& trained) {
  std::vector<int64_t> added = trained.indices;
  std::erase_if(added, [&](int64_t sample) { return may_hold(*trained.dataset, sample); });
  const int64_t roomy =
      trained.dataset->file(0).empty() ? 0 : std::min(kBytesPerPhoto * std::ssize(added), kRoomyFilterBytes);
  std::string filter(std::clamp(std::max(std::ssize(added), roomy), kLeastFilterBytes, kMostFilterBytes), '\0');
  for (const int64_t sample : added) {
    const uint64_t content = trained.dataset->input_hash(sample);
    for (int draw = 0; draw < kBitsPerSample; ++draw) {
      const auto [byte, mask] = bit_of(filter, content, draw);
      filter[byte] = static_cast<char>(filter[byte] | mask);
    }
  }
  if (!added.empty()) filters_.push_back(std::move(filter));
}

void TrainedSamples::write(onnx::Model& model) const {
  Json rounds = Json::array();
  for (const std::string& filter : filters_) rounds.push_back(to_base64(filter));
  edit::set_metadata(model, kTrainedOnKey, rounds.dump());
}

}  // namespace burnish::data
