// One view of every family of detectors: N candidates, each with a box and a score for each class. A family shows in
// the graph and in what the model gives for a made-up image, never in its name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "edit/detection/image_input.h"

namespace burnish::edit {

/// Some of the `width` numbers that a value has for each candidate.
struct Columns {
  std::string value;
  /// [B, N, width], or else [B, width, N].
  bool candidates_first = true;
  int64_t width = 0;
  int64_t first = 0;
  int64_t count = 0;
};

struct Detector {
  enum class Boxes {
    Corners,      ///< left, top, right, bottom
    Centers,      ///< x, y, width, height
    CellOffsets,  ///< x and y from the cell's corner, and the logarithms of width and height, in strides
    Distances,    ///< for each side, logits over its distance from the cell, in strides
  };
  enum class Scores {
    Probabilities,
    Logits,
    /// Of a softmax over the classes and one more, which stands for no object.
    SoftmaxLogits,
  };
  /// The candidates of one tensor.
  struct Level {
    Columns boxes, scores;
    /// A probability that multiplies the scores.
    std::optional<Columns> objectness;
  };

  int64_t classes() const { return levels[0].scores.count; }
  /// The values that the levels read, each once.
  std::vector<std::string> values() const;

  ImageInput image;
  std::vector<Level> levels;
  Boxes boxes = Boxes::Corners;
  Scores scores = Scores::Probabilities;
  /// Whether boxes are shares of the input's size.
  bool is_relative = false;
  /// Where in its cell a distance starts, from 0 to 1.
  double cell_offset = 0.5;
  /// Whether each candidate belongs to a cell, as `pyramid_cells` lists them.
  bool has_cells = false;
  bool finest_first = true;

  /// Whether the graph selects among the candidates, so that its outputs are rows and the levels lie inside it.
  bool gives_rows = false;
  /// Whether each object must have just one candidate, since nothing suppresses the others.
  bool is_one_to_one = false;
  /// What the graph's own suppression is set to.
  std::optional<double> overlap_limit;
  double least_score = 0;
};

/// False for most other models, at little cost.
bool may_be_detector(const onnx::Model& model);

/// Throws Error, with the shapes found and the layouts known, unless the model is a detector.
Detector find_detector(const onnx::Model& model);

}  // namespace burnish::edit
