#include "tasks/head/normalization_probe.h"

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "tasks/head/ridge.h"
#include "tasks/leader.h"
#include "tasks/photos.h"

namespace burnish::tasks {
namespace {

/// Each round adds samples, and drops the normalizations whose error is more than `reach` times the best.
struct Round {
  int64_t samples;
  double reach;
};
constexpr Round kRounds[] = {{32, 1.2}, {64, 1.08}, {96, 1}};
constexpr size_t kProbedClasses = 6;
/// Close scores are noise. ImageNet's normalization in RGB is the likeliest, and the best start for an untrained model.
constexpr double kHeadStart = 0.96;
/// Added to all errors, so that those near 0 are close too.
constexpr double kNegligibleError = 0.04;

struct Candidate {
  data::Preprocessing preprocessing;
  double handicap = 1;
  PooledFeatures features;
  double error = 0;
};

/// Only the classes that occur get a column.
Matrix probe_targets(const data::Samples& sample) {
  const Tensor targets = sample.targets().as(DType::Float32);
  const std::optional<data::ClassMembers> members = members_by_class(sample);
  if (!members) return Matrix(targets.reshaped({sample.size(), targets.size() / sample.size()}));
  Matrix rows(sample.size(), std::ssize(*members));
  for (int64_t column = 0; const auto& [index, positions] : *members) {
    for (const int64_t position : positions) rows[position][column] = 1;
    ++column;
  }
  return rows;
}

}  // namespace

data::Preprocessing choose_normalization(const FeatureExtractor& extractor, const data::Samples& train,
                                         data::ImageDataset& images, data::Preprocessing open, bool will_crop,
                                         RunContext& context) {
  const data::Samples sample = balanced_sample(train, std::end(kRounds)[-1].samples, kProbedClasses, 0);
  const Matrix targets = probe_targets(sample);
  std::vector<Candidate> candidates;
  for (data::Preprocessing& one : data::normalization_candidates(open))
    candidates.push_back({std::move(one), candidates.empty() ? kHeadStart : 1});
  const Multiplier multiply(1);
  ProgressMeter meter(context, "choosing the scaling", sample.size());
  int64_t done = 0;
  for (const Round& round : kRounds) {
    for (const int64_t end = std::min(round.samples, sample.size()); done < end; meter.advance_to(done)) {
      // Cropped as in training, since the cache holds photos in one form only.
      const std::vector<data::Image> batch =
          images.images(extractor.batch_at(sample, done, end), {will_crop}, context.pool);
      for (Candidate& candidate : candidates) {
        extractor.add_pooled(stack_images(batch, candidate.preprocessing.format), std::ssize(batch), context,
                             candidate.features);
        poll_interrupt();
      }
      done += std::ssize(batch);
    }
    for (Candidate& candidate : candidates) {
      const Ridge ridge(candidate.features.matrix(), Matrix(take_rows(targets.tensor, axis_range(0, done))),
                        std::vector<double>(done, 1), true, multiply);
      constexpr double kUseless = 1e3;
      const double error = ridge.is_usable() ? ridge.fit(kUsualPenalty).error : kUseless;
      candidate.error = from_leader((error + kNegligibleError) * candidate.handicap, context.replicas);
    }
    std::ranges::stable_sort(candidates, {}, &Candidate::error);
    const double limit = candidates[0].error * round.reach;
    std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.error > limit; });
    if (candidates.size() == 1) break;
  }
  meter.advance_to(sample.size());
  const data::Preprocessing& best = candidates[0].preprocessing;
  context.note(fmt::format("Chose {}: it did best in a linear probe on {}", flags_of(best), counted(done, "image")));
  return best;
}

}  // namespace burnish::tasks
