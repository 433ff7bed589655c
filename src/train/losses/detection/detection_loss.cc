// One loss for every family of detectors. docs/reference/detectors.md has the equations.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/ops.h"
#include "train/losses/detection/assignment.h"
#include "train/losses/detection/candidates.h"
#include "train/losses/output_loss.h"

namespace burnish::training {
namespace {

constexpr double kClassGain = 0.5, kOverlapGain = 7.5, kDistanceGain = 2;

enum AssignedResult { kWantedBoxes, kWantedScores, kBoxWeights };

std::span<const Box> boxes_in(const Tensor& tensor, int64_t sample, int64_t count) {
  static_assert(sizeof(Box) == 4 * sizeof(float));
  return {static_cast<const Box*>(tensor.data()) + sample * tensor.shape()[1], static_cast<size_t>(count)};
}

/// Takes the candidates' boxes and scores, and the objects' boxes and classes.
void assign(std::span<const Tensor> given, std::span<Tensor> results, std::span<const edit::Cell> cells,
            bool is_one_to_one) {
  const int64_t count = given[1].shape()[1], classes = given[1].shape()[2], slots = given[3].shape()[1];
  auto* wanted = static_cast<Box*>(results[kWantedBoxes].data());
  std::fill_n(wanted, given[1].shape()[0] * count, Box{0, 0, 1, 1});
  const std::span<float> scores = results[kWantedScores].values<float>(),
                         weights = results[kBoxWeights].values<float>();
  std::ranges::fill(scores, 0);
  std::ranges::fill(weights, 0);
  for (int64_t sample = 0; sample < given[1].shape()[0]; ++sample) {
    const int64_t* labels = given[3].values<int64_t>().data() + sample * slots;
    const Scene scene{boxes_in(given[0], sample, count),
                      given[1].values<float>().data() + sample * count * classes,
                      classes,
                      cells,
                      boxes_in(given[2], sample, std::find(labels, labels + slots, -1) - labels),
                      labels};
    for (const Match& match : is_one_to_one ? match_one_to_one(scene) : match_one_to_many(scene)) {
      const int64_t place = sample * count + match.candidate;
      wanted[place] = scene.objects[match.object];
      scores[place * classes + labels[match.object]] = match.score;
      weights[place] = match.weight;
    }
  }
}

/// For each candidate: one minus the distance-IoU (Zheng et al., 2020), and the distance of its sides in sizes of the
/// wanted box.
Value box_loss(Value boxes, Value wanted) {
  const auto low = [](Value box) { return slice(box, 2, 0, 2); };
  const auto high = [](Value box) { return slice(box, 2, 2, 2); };
  const auto area = [](Value sides) { return slice(sides, 2, 0, 1) * slice(sides, 2, 1, 1); };
  const auto squared = [](Value sides) { return sum(sides * sides, {2}); };
  const Value size = high(wanted) - low(wanted);
  const Value shared = area(relu(minimum(high(boxes), high(wanted)) - maximum(low(boxes), low(wanted))));
  const Value overlap = shared / (area(relu(high(boxes) - low(boxes))) + area(size) - shared);
  const Value hull = maximum(high(boxes), high(wanted)) - minimum(low(boxes), low(wanted));
  const Value shift = (low(boxes) + high(boxes) - low(wanted) - high(wanted)) * 0.5;
  const Value distance = sum(abs(boxes - wanted), {2}) / (2 * sum(size, {2}));
  return kOverlapGain * (1 - overlap + squared(shift) / squared(hull)) + kDistanceGain * log(1 + distance);
}

class DetectionLoss final : public LossFunction {
 public:
  explicit DetectionLoss(const LossSetup& setup) : detector_(edit::find_detector(setup.model)) {
    for (const std::string& value : detector_.values()) inputs.emplace_back(value);
    targets = {"boxes", "classes"};
    target_counts_samples = true;
  }

  /// Moves the usable objects to the front.
  PreparedTargets prepare(const std::vector<Tensor>& given, const std::vector<Shape>& /*scores*/) const override {
    const Shape& shape = given[1].shape();
    require(shape.size() == 2 && shape[1] > 0 && given[0].shape() == Shape{shape[0], shape[1], 4},
            "the targets \"boxes\" and \"classes\" have the shapes {} and {}; give [B, M, 4] and [B, M], with the "
            "class -1 as padding",
            to_string(given[0].shape()), to_string(shape));
    const Tensor boxes = given[0].as(DType::Float32), labels = given[1].as(DType::Int64);
    PreparedTargets prepared{
        {Tensor(DType::Float32, boxes.shape()), Tensor(shape, std::vector<int64_t>(labels.size(), -1))}};
    for (int64_t sample = 0; sample < shape[0]; ++sample) {
      int64_t next = sample * shape[1];
      for (int64_t slot = next; const Box& box : boxes_in(boxes, sample, shape[1])) {
        const int64_t label = labels.values<int64_t>()[slot++];
        require(label < detector_.classes(),
                "the target holds the class {}, but the detector has {}; number them from 0", label,
                detector_.classes());
        if (label < 0 || !box.has_area()) continue;
        static_cast<Box*>(prepared.tensors[0].data())[next] = box;
        prepared.tensors[1].values<int64_t>()[next++] = label;
      }
    }
    return prepared;
  }

  LossValues append(const Values& values, const Values& prepared,
                    lower::ConstantEvaluator& /*evaluator*/) const override {
    const Values& fed = values[0].graph().inputs();
    const Value images = *std::ranges::find(fed, detector_.image.name,
                                            [](Value input) { return input.node().attrs<InputAttrs>().name; });
    const Candidates found = candidates_of(detector_, values, images.shape());
    const auto function = [cells = found.cells, one = detector_.is_one_to_one](std::span<const Tensor> given,
                                                                               std::span<Tensor> results) {
      assign(given, results, cells, one);
    };
    const Values assigned = found.boxes.graph().add(
        Op::HostCall,
        HostCallAttrs{
            "assign objects",
            function,
            {found.boxes.type(), found.scores.type(), {DType::Float32, {found.boxes.dim(0), found.boxes.dim(1), 1}}}},
        {found.boxes, found.scores, prepared[0], prepared[1]});

    // Binary cross entropy on the probabilities, since an objectness leaves no single logit.
    const Value chance = found.scores, wanted = assigned[kWantedScores], weights = assigned[kBoxWeights];
    const Value classes = 0 - total(wanted * log(chance + 1e-12) + (1 - wanted) * log(relu(1 - chance) + 1e-7));
    const Value boxes = total(weights * box_loss(found.boxes, assigned[kWantedBoxes]));
    const Value loss = ((detector_.is_one_to_one ? 3 : 1) * kClassGain * classes + boxes) / maximum(total(weights), 1);
    return {loss, {loss}, {scalar_like(loss, 1)}};
  }

 private:
  edit::Detector detector_;
};

}  // namespace

std::unique_ptr<LossFunction> detection(const LossSetup& setup) { return std::make_unique<DetectionLoss>(setup); }

}  // namespace burnish::training
