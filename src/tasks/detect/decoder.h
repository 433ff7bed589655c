// From a detector's candidates to the objects that it finds.
#pragma once

#include <memory>
#include <vector>

#include "base/box.h"
#include "edit/detection/detector.h"
#include "engine/plan.h"
#include "tasks/answer.h"

namespace burnish::detect {

/// From this score on, an object counts as found, unless the user says.
constexpr double kUsualThreshold = 0.25;
/// Average precision looks at all answers, however unsure.
constexpr double kLeastScore = 0.001;

struct Detection {
  Box box;
  float score = 0;
  int32_t class_index = 0;
};

/// Best first.
using Detections = std::vector<Detection>;

/// The candidates of a batch: boxes [B, N, 4] in the input's pixels, and probabilities [B, N, C].
struct Found {
  std::span<const Box> boxes_of(int64_t sample) const;
  std::span<const float> scores_of(int64_t sample) const;

  Tensor boxes, scores;
};

class Decoder {
 public:
  explicit Decoder(edit::Detector detector);

  /// `values` has the detector's, for images of this shape.
  Found candidates(const TensorMap& values, const Shape& images) const;
  /// Selects as the graph does, or else as its users do: by suppression within each class, where that is needed.
  Detections select(const Found& found, int64_t sample, double least_score) const;

 private:
  edit::Detector detector_;
  std::shared_ptr<Runtime> runtime_;
  mutable engine::PlanCache programs_{4};
};

/// Moves boxes from the input's pixels to the photo's, and cuts them to its edges.
void move_to_photo(Detections& detections, const tasks::PhotoPlace& where);

}  // namespace burnish::detect
