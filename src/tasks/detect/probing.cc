#include "tasks/detect/probing.h"

#include <algorithm>
#include <set>

#include "api/batch_runner.h"
#include "api/model_access.h"
#include "base/error.h"
#include "base/wording.h"
#include "tasks/detect/average_precision.h"
#include "tasks/inner_values.h"
#include "tasks/leader.h"
#include "tasks/photos.h"

namespace burnish::detect {
namespace {

constexpr int64_t kPhotosForNormalization = 12, kPhotosForEachClass = 4, kMostProbedPhotos = 200;

const data::BoxDataset& photos_of(const data::Samples& samples) {
  return static_cast<const data::BoxDataset&>(*samples.dataset);
}

/// A few photos of each class.
std::vector<int64_t> covering_samples(const data::Samples& samples) {
  std::vector<int64_t> chosen, seen(samples.class_names.size());
  for (const int64_t sample : balanced_sample(samples, samples.size(), SIZE_MAX, 0).indices) {
    std::set<int32_t> classes;
    for (const data::Object& object : photos_of(samples).boxes(sample)) classes.insert(object.class_index);
    if (std::ranges::none_of(classes, [&](int32_t index) { return seen[index] < kPhotosForEachClass; })) continue;
    for (const int32_t index : classes) ++seen[index];
    chosen.push_back(sample);
    if (std::ssize(chosen) == kMostProbedPhotos) break;
  }
  return chosen;
}

}  // namespace

data::Preprocessing usual_preprocessing(data::Preprocessing open, const edit::Detector& detector, bool knows_resize) {
  using Resize = data::InputFormat::Resize;
  const bool is_yolox = detector.boxes == edit::Detector::Boxes::CellOffsets;
  // PaddleDetection asks for a scale, and the first DETRs have a class for no object.
  const bool asks_for_scale =
      std::ranges::count(open.format.size_inputs, data::SizeInput::Holds::Ones, &data::SizeInput::holds) > 0;
  const bool is_standardized = detector.boxes == edit::Detector::Boxes::Distances ||
                               detector.scores == edit::Detector::Scores::SoftmaxLogits || asks_for_scale;
  data::InputFormat& format = open.format;
  if (!knows_resize)
    format.resize = is_yolox                                 ? Resize::LetterboxCorner
                    : is_standardized || !detector.has_cells ? Resize::Stretch
                                                             : Resize::Letterbox;
  if (!open.normalize.empty()) return open;
  open.normalize = is_yolox ? "raw" : is_standardized ? "imagenet" : "unit";
  format.normalization = data::normalization_named(open.normalize);
  if (!open.order_is_known) format.bgr = is_yolox;
  return open;
}

Probe::Probe(const Model& model, const edit::Detector& detector, const data::Samples& samples,
             const ComputeOptions& compute, RunContext& context)
    : detector_(detector),
      samples_(samples),
      session_(tasks::session_up_to(*ModelAccess::unwrap(model), detector.values(), compute)),
      decoder_(detector),
      context_(context) {}

std::pair<Found, std::vector<data::Object>> Probe::look_at(int64_t sample) const {
  const data::Shard shard = samples_.dataset->batch({&sample, 1}, {}, context_.pool);
  require(!shard.samples.empty(), "{} has gone or changed since it was read; put it back, and start again",
          samples_.dataset->file(sample));
  const auto feeds = [&](int64_t /*first*/, int64_t /*count*/) { return shard.inputs; };
  const TensorMap values = run_samples(session_, feeds, 1, detector_.values());
  std::vector<data::Object> objects;
  const Box* box = static_cast<const Box*>(shard.targets.at(data::kBoxesName).data());
  for (const int64_t index : shard.targets.at(data::kClassesName).values<int64_t>()) {
    if (index >= 0) objects.push_back({*box++, static_cast<int32_t>(index)});
  }
  return {decoder_.candidates(values, shard.inputs.at(detector_.image.name).shape()), objects};
}

void Probe::choose_normalization(const data::Preprocessing& open, data::AnnotationReader& reader) const {
  // Objects that the detector has never seen are found by luck, under any normalization.
  constexpr double kClearFactor = 1.5, kClearGap = 0.05;
  const data::Samples some = balanced_sample(samples_, kPhotosForNormalization, SIZE_MAX, 0);
  const auto precision_under = [&](const data::Preprocessing& candidate) {
    reader.set_preprocessing(candidate);
    AveragePrecision precision;
    for (const int64_t sample : some.indices) {
      auto [found, objects] = look_at(sample);
      std::vector<float> best;
      for (auto scores = found.scores.values<float>(); !scores.empty(); scores = scores.subspan(detector_.classes()))
        best.push_back(std::ranges::max(scores.first(detector_.classes())));
      found.scores = Tensor({1, std::ssize(best), 1}, best);
      for (data::Object& object : objects) object.class_index = 0;
      precision.add(sample, decoder_.select(found, 0, kLeastScore), objects);
    }
    const std::vector<ClassPrecision> all = precision.by_class();
    return tasks::from_leader(all.empty() ? 0 : all[0].average_at_half, context_.replicas);
  };
  const data::Preprocessing usual = reader.preprocessing();
  data::Preprocessing chosen = usual;
  double to_beat = kClearFactor * precision_under(usual) + kClearGap;
  std::vector<data::Preprocessing> candidates = normalization_candidates(open);
  ProgressMeter meter(context_, "choosing the scaling", std::ssize(candidates) * some.size());
  for (data::Preprocessing& candidate : candidates) {
    candidate.format.resize = usual.format.resize;
    candidate.format.range = usual.format.range;
    const bool is_usual = candidate.normalize == usual.normalize && candidate.format.bgr == usual.format.bgr;
    // Objects are found about as well with red and blue swapped, and then get the wrong classes.
    const double handicap = candidate.format.bgr == usual.format.bgr ? 1 : kClearFactor;
    if (const double own = is_usual || to_beat >= 1 ? 0 : precision_under(candidate) / handicap; own > to_beat) {
      chosen = candidate;
      to_beat = own;
    }
    meter.advance_by(some.size());
  }
  reader.set_preprocessing(chosen);
  const bool has_changed = chosen.normalize != usual.normalize || chosen.format.bgr != usual.format.bgr;
  context_.note(fmt::format("Chose {}: {}", tasks::flags_of(chosen),
                            has_changed ? "the detector finds the objects best under it"
                                        : "it is usual for such a detector, and no other did clearly better"));
}

std::vector<int64_t> Probe::nearest_classes() const {
  const int64_t known = detector_.classes();
  std::vector<double> votes(samples_.class_names.size() * known);
  for (const int64_t sample : covering_samples(samples_)) {
    const auto [found, objects] = look_at(sample);
    const std::span<const Box> boxes = found.boxes_of(0);
    for (const data::Object& object : objects) {
      std::vector<float> strongest(known);
      for (size_t i = 0; i < boxes.size(); ++i) {
        if (overlap(boxes[i], object.box) < 0.5F) continue;
        std::ranges::transform(strongest, found.scores_of(0).subspan(i * known, known), strongest.begin(),
                               [](float a, float b) { return std::max(a, b); });
      }
      for (int64_t c = 0; c < known; ++c) votes[object.class_index * known + c] += strongest[c];
    }
    context_.poll_interrupt();
  }
  tasks::follow_leader(votes, context_.replicas);
  std::vector<int64_t> nearest;
  for (auto first = votes.begin(); first != votes.end(); first += known)
    nearest.push_back(std::max_element(first, first + known) - first);
  return nearest;
}

}  // namespace burnish::detect
