// The output that gives a segmenter's classes, and how to read it.
#pragma once

#include <optional>
#include <string>

#include "burnish/evaluate.h"
#include "data/image/image.h"
#include "edit/heads/logits.h"

namespace burnish::segment {

struct MapOutput {
  using Activation = edit::Logits::Activation;

  /// Whether it comes from an ArgMax.
  bool gives_indices() const { return name != scores; }

  std::string name;
  /// The value with a score for each class: the output itself, or what its ArgMax reads.
  std::string scores;
  /// Of the scores.
  Activation activation = Activation::None;
  /// Absent where only the shapes can tell.
  std::optional<int> class_axis;
};

/// The one that the options or the model's record name. Else the first with the shape of a map, scores before indices.
MapOutput find_map_output(const Model& model, const LossOptions& options = {});

/// That of the model's input, with -1 for a side that nobody has given. Nothing unless it takes photos.
std::optional<data::Size> given_size(const Model& model, const ImageOptions& options);

/// Whether the declared shapes allow that it is a map of an input of this size, whose open sides are -1.
bool may_be_map(const TensorInfo& output, data::Size input);

/// Whether the value has been pooled over all places, as a classifier's scores are, whatever shape it declares.
bool is_pooled(const onnx::Model& model, const std::string& value);

/// How a batch of scores lies in its tensor.
struct ScoreLayout {
  /// One score stands for two classes.
  int64_t classes() const { return std::max<int64_t>(channels, 2); }

  /// 1 or 3; absent for one score without an axis of its own.
  std::optional<int> class_axis;
  int64_t channels = 1;
  data::Size size;
};

/// Throws Error unless the `shape`, with the samples first, is that of a map.
ScoreLayout layout_of(const MapOutput& output, const Shape& shape, data::Size input);

/// A loss cannot read through an ArgMax, so while a model is trained or scored, the scores are an output too.
void expose_scores(onnx::Model& model, const MapOutput& output);
/// Undoes that, if it was done.
void hide_scores(onnx::Model& model);

}  // namespace burnish::segment
