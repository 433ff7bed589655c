#include "edit/detection/detector.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/wording.h"
#include "edit/convert/dequantize.h"
#include "edit/detection/class_axis.h"
#include "edit/detection/pyramid.h"
#include "edit/detection/selection.h"
#include "edit/metadata/metadata.h"
#include "edit/nodes.h"
#include "edit/order.h"
#include "edit/storage.h"

namespace burnish::edit {
namespace {

constexpr int64_t kSides = 4;
constexpr int64_t kLeastCandidates = 8;

/// A value with an entry for each candidate, as the made-up image leaves it.
struct Dense {
  Dense(std::string name, Tensor values, bool candidates_first)
      : columns{std::move(name), candidates_first}, tensor(std::move(values)) {
    const Shape& shape = tensor.shape();
    columns.count = columns.width = shape[shape.size() - (candidates_first ? 1 : 2)];
    candidates = shape[shape.size() - (candidates_first ? 2 : 1)];
  }

  float at(int64_t candidate, int64_t column) const {
    return tensor.values<float>()[columns.candidates_first ? candidate * columns.width + column
                                                           : column * candidates + candidate];
  }
  Columns part(int64_t first, int64_t count) const {
    return {columns.value, columns.candidates_first, columns.width, first, count};
  }
  bool lies_within(int64_t first, int64_t end, float low, float high) const {
    for (int64_t i = 0; i < candidates; ++i) {
      for (int64_t column = first; column < end; ++column) {
        if (!(at(i, column) >= low && at(i, column) <= high)) return false;
      }
    }
    return true;
  }
  bool are_probabilities(int64_t first, int64_t end) const { return lies_within(first, end, 0, 1); }
  bool are_probabilities() const { return are_probabilities(0, columns.width); }
  /// Whether the probabilities are a softmax, as SSD's are, of which this column takes most where there is only noise.
  bool is_background(int64_t column) const {
    int64_t wins = 0;
    for (int64_t i = 0; i < candidates; ++i) {
      double total = 0;
      for (int64_t c = 0; c < columns.width; ++c) total += at(i, c);
      if (std::abs(total - 1) > 0.01) return false;
      wins += at(i, column) > 0.5F ? 1 : 0;
    }
    return columns.width > 1 && 2 * wins > candidates;
  }

  Columns columns;
  Tensor tensor;
  int64_t candidates;
};

/// How closely the boxes' first column follows their cells, from -1 to 1.
double correlation_with_cells(const Dense& boxes, const std::vector<Cell>& cells) {
  double sums[5] = {};
  for (int64_t i = 0; i < boxes.candidates; ++i) {
    const double a = boxes.at(i, 0), b = cells[i].center_x();
    for (int k = 0; const double term : {a, b, a * a, b * b, a * b})
      sums[k++] += term / static_cast<double>(boxes.candidates);
  }
  const auto [a, b, aa, bb, ab] = sums;
  return (ab - a * b) / std::sqrt(std::max((aa - a * a) * (bb - b * b), 1e-30));
}

class DetectorFinder {
 public:
  DetectorFinder(onnx::Model& model, const ImageInput& image)
      : scope_(model),
        trace_(model, made_up_feeds(model, image)),
        labels_(std::ssize(labels(model))),
        detector_{.image = image} {
    const Shape input = trace_.shape(image.name);
    height_ = image.height(input);
    width_ = image.width(input);
  }

  std::optional<Detector> find() {
    std::vector<std::string> names;
    const std::optional<Selection> selection = find_selection(scope_, trace_);
    for (const onnx::ValueInfo& output : scope_.graph().outputs) names.push_back(output.name);
    if (selection) names = selection->dense;
    // Masks, key points and embeddings may come beside the boxes.
    std::erase_if(names,
                  [&](const std::string& name) { return trace_.shape(name).size() != 3 || !trace_.is_float(name); });
    if (names.empty()) return std::nullopt;
    const std::vector<Tensor> tensors = trace_.values(names);
    const bool is_known = names.size() == 1 ? read_joined(names[0], tensors[0])
                                            : read_pair(names, tensors) || read_levels(names, tensors);
    const auto has_layers = [&](const Detector::Level& level) {
      return !layers_behind(level.scores, scope_, trace_).empty();
    };
    if (!is_known || !std::ranges::all_of(detector_.levels, has_layers)) return std::nullopt;
    detector_.gives_rows = selection.has_value();
    detector_.is_one_to_one = selection ? !selection->overlap_limit : !detector_.has_cells;
    if (selection) {
      detector_.overlap_limit = selection->overlap_limit;
      detector_.least_score = selection->least_score;
    }
    return detector_;
  }

  std::string output_shapes() const {
    std::vector<std::string> shapes;
    for (const onnx::ValueInfo& output : scope_.model().graph.outputs)
      shapes.push_back(fmt::format("\"{}\" {}", output.name, to_string(trace_.shape(output.name))));
    return listed(shapes, 12);
  }

 private:
  bool has_pyramid(int64_t candidates) const { return !pyramid_cells(height_, width_, candidates).empty(); }

  /// Boxes and scores in one value.
  bool read_joined(const std::string& name, const Tensor& tensor) {
    const Shape& shape = tensor.shape();
    const Dense all(name, tensor, has_pyramid(shape[1]) || (!has_pyramid(shape[2]) && shape[1] >= shape[2]));
    const int64_t width = all.columns.width;
    if (width <= kSides || all.candidates < kLeastCandidates) return false;
    if (all.are_probabilities(kSides, width)) {
      read_box_form(all);
      const int64_t first = has_objectness(all) ? kSides + 1 : kSides;
      detector_.levels = {{all.part(0, kSides), all.part(first, width - first),
                           first > kSides ? std::optional(all.part(kSides, 1)) : std::nullopt}};
      return true;
    }
    int64_t classes = 0;
    while (classes < width && all.are_probabilities(classes, classes + 1)) ++classes;
    if (classes == 0 || (width - classes) % kSides != 0 || width - classes < 2 * kSides || !has_pyramid(all.candidates))
      return false;
    detector_.levels = {{all.part(classes, width - classes), all.part(0, classes)}};
    detector_.boxes = Detector::Boxes::Distances;
    detector_.cell_offset = 0;
    return detector_.has_cells = true;
  }

  /// It has a layer of its own, while all classes come from one. One layer for everything is YOLOv5's way if the
  /// candidates come first, and otherwise that of its successors, which have no objectness.
  bool has_objectness(const Dense& all) const {
    const int64_t rest = all.columns.width - kSides;
    if (rest == 1 || rest == labels_ || rest == labels_ + 1) return rest > 1 && rest == labels_ + 1;
    const std::vector<ClassLayer> both = layers_behind(all.part(kSides, 2), scope_, trace_);
    return both.empty() || (all.columns.candidates_first && both[0].classes.first == kSides);
  }

  /// One value of boxes, and one of scores.
  bool read_pair(const std::vector<std::string>& names, const std::vector<Tensor>& tensors) {
    // With four classes, the scores are those whose name or place says so.
    std::vector<size_t> order;
    for (size_t i = 0; i < names.size(); ++i)
      order.insert(contains(lower_case(names[i]), "box") ? order.begin() : order.end(), i);
    for (const size_t b : order) {
      const Shape& shape = tensors[b].shape();
      if (shape[2] != kSides && shape[1] != kSides) continue;
      const Dense boxes(names[b], tensors[b], shape[2] == kSides);
      for (const size_t s : order) {
        const Shape& other = tensors[s].shape();
        if (s == b || boxes.candidates < kLeastCandidates ||
            (other[1] != boxes.candidates && other[2] != boxes.candidates))
          continue;
        if (std::ranges::any_of(
                tensors, [&](const Tensor& one) { return one.shape()[2] == other[2] && one.shape()[1] != other[1]; }) &&
            names.size() > 3)
          return false;
        read_scores(boxes, Dense(names[s], tensors[s], other[1] == boxes.candidates));
        return true;
      }
    }
    return false;
  }

  void read_scores(const Dense& boxes, const Dense& scores) {
    read_box_form(boxes);
    Columns classes = scores.columns;
    if (!scores.are_probabilities()) {
      // Noise shows no object, so a class for that wins almost everywhere.
      int64_t wins = 0;
      for (int64_t i = 0; i < scores.candidates; ++i) {
        int64_t best = 0;
        for (int64_t c = 1; c < classes.width; ++c) best = scores.at(i, c) > scores.at(i, best) ? c : best;
        wins += best == classes.width - 1 && scores.at(i, best) > 0 ? 1 : 0;
      }
      const bool has_no_object = classes.width > 1 && labels_ != classes.width &&
                                 (labels_ == classes.width - 1 || 2 * wins > scores.candidates);
      detector_.scores = has_no_object ? Detector::Scores::SoftmaxLogits : Detector::Scores::Logits;
      classes.count -= has_no_object ? 1 : 0;
    } else if (labels_ != classes.width && scores.is_background(0)) {
      classes = scores.part(1, classes.width - 1);
    } else if (labels_ != classes.width && scores.is_background(classes.width - 1)) {
      classes = scores.part(0, classes.width - 1);
    }
    detector_.levels = {{boxes.columns, classes}};
  }

  /// For each level of a pyramid, scores and distributions of distances.
  bool read_levels(const std::vector<std::string>& names, const std::vector<Tensor>& tensors) {
    std::map<int64_t, Detector::Level, std::greater<>> levels;
    int64_t candidates = 0;
    for (size_t i = 0; i < names.size(); ++i) {
      const Dense one(names[i], tensors[i], true);
      Detector::Level& level = levels[one.candidates];
      const bool are_scores = level.scores.count == 0 && one.are_probabilities();
      (are_scores ? level.scores : level.boxes) = one.columns;
      candidates += are_scores ? one.candidates : 0;
    }
    for (const auto& [count, level] : levels) {
      const Detector::Level& first = levels.begin()->second;
      if (level.scores.count == 0 || level.boxes.count < 2 * kSides || level.boxes.count % kSides != 0 ||
          level.scores.count != first.scores.count || level.boxes.count != first.boxes.count) {
        return false;
      }
      detector_.levels.push_back(level);
    }
    detector_.boxes = Detector::Boxes::Distances;
    return detector_.has_cells = names.size() == 2 * levels.size() && has_pyramid(candidates);
  }

  void read_box_form(const Dense& boxes) {
    constexpr double kFollowsCells = 0.6, kNearlyAll = 0.97;
    constexpr float kLargestShare = 4;
    if (has_pyramid(boxes.candidates)) {
      const auto follows = [&](bool order) {
        return correlation_with_cells(boxes, pyramid_cells(height_, width_, boxes.candidates, order));
      };
      detector_.has_cells = true;
      const double finest_first = follows(true), coarsest_first = follows(false);
      if (std::max(finest_first, coarsest_first) < kFollowsCells && boxes.lies_within(0, kSides, -32, 32)) {
        detector_.boxes = Detector::Boxes::CellOffsets;
        return;
      }
      detector_.finest_first = finest_first >= coarsest_first;
    }
    double ordered = 0;
    for (int64_t i = 0; i < boxes.candidates; ++i)
      ordered += boxes.at(i, 2) >= boxes.at(i, 0) && boxes.at(i, 3) >= boxes.at(i, 1) ? 1 : 0;
    // Distances that are not bounded may be negative where there is no object, but then the box is still near its cell.
    double apart = 0;
    for (int64_t i = 0; i < boxes.candidates; ++i) apart += boxes.at(i, 2) >= 0.5 * boxes.at(i, 0) ? 0 : 1;
    const bool are_corners = std::max(ordered, static_cast<double>(boxes.candidates) - 4 * apart) >=
                             kNearlyAll * static_cast<double>(boxes.candidates);
    detector_.boxes = are_corners ? Detector::Boxes::Corners : Detector::Boxes::Centers;
    detector_.is_relative = boxes.lies_within(0, kSides, -kLargestShare, kLargestShare);
  }

  Scope scope_;
  Trace trace_;
  int64_t labels_;
  int64_t height_ = 0, width_ = 0;
  Detector detector_;
};

}  // namespace

std::vector<std::string> Detector::values() const {
  std::vector<std::string> names;
  for (const Level& level : levels) {
    for (const std::string& name : {level.boxes.value, level.scores.value}) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

bool may_be_detector(const onnx::Model& model) {
  const auto has_candidates = [](const onnx::ValueInfo& output) { return !output.shape || output.shape->size() == 3; };
  const auto suppresses = [](const onnx::Node& node) { return is(node, "NonMaxSuppression"); };
  return find_image_input(model) && (std::ranges::any_of(model.graph.outputs, has_candidates) ||
                                     std::ranges::any_of(model.graph.nodes, suppresses));
}

Detector find_detector(const onnx::Model& model) {
  const std::optional<ImageInput> image = find_image_input(model);
  require(image.has_value(),
          "the model is no detector, since it has no input for a batch of images; give one that has");
  onnx::Model floats = model;
  dequantize(floats);
  lift_constants(floats);
  sort_nodes(floats);
  DetectorFinder finder(floats, *image);
  const std::optional<Detector> found = finder.find();
  require(
      found.has_value(),
      "the model's outputs are {}, which is no detector's layout that burnish knows. Export it with one of these, or "
      "with a TopK or a NonMaxSuppression after it:\n  [B, 4+C, N] or [B, N, 5+C], as YOLOs have it\n  for each "
      "level, scores [B, n, C] and distances [B, n, 4·bins]\n  boxes [B, N, 4] beside scores or logits [B, N, C]",
      finder.output_shapes());
  return *found;
}

}  // namespace burnish::edit
