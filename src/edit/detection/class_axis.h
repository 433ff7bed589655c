// Follows the classes of a detector through the nodes that rearrange its last layers' results.
#pragma once

#include <optional>
#include <vector>

#include "edit/detection/detector.h"
#include "edit/scope.h"
#include "edit/trace.h"

namespace burnish::edit {

/// Where a value has its classes. The size of `axis` is outer · extent · inner, and the classes are entries of the
/// middle factor, from `first` on. So a layer for three anchors has an outer factor of 3, and an extent of 5 + classes.
struct ClassAxis {
  int64_t axis = 0;
  int64_t extent = 0;
  int64_t first = 0;
  int64_t inner = 1;
};

/// The same classes in the same elements under another shape; nothing if that spreads them over several axes.
std::optional<ClassAxis> reshaped(const ClassAxis& classes, const Shape& from, const Shape& to);

/// The order of a Transpose's axes.
Axes permutation_of(const onnx::Node& transpose, int64_t rank);

/// Of a Split, a Concat or a Gather, counted from the front.
int64_t axis_of(const onnx::Node& node, int64_t rank);

/// The bounds of a Slice along one axis, as the file has them, with their place in its lists.
struct SliceBounds {
  size_t position;
  int64_t start, end;
};
class Evaluator;
std::optional<SliceBounds> slice_bounds(const onnx::Node& slice, int64_t axis, int64_t rank, Evaluator& evaluator);

struct ClassLayer {
  onnx::Node* node;
  /// In its result.
  ClassAxis classes;
};

/// The layers that compute these columns. None if the way to them passes a node that mixes the columns.
std::vector<ClassLayer> layers_behind(const Columns& columns, const Scope& scope, const Trace& trace);

}  // namespace burnish::edit
