// Whether a model and its data ask for segmentation.
#include <algorithm>

#include "api/model_access.h"
#include "edit/heads/head.h"
#include "edit/nodes.h"
#include "tasks/segment/map_output.h"
#include "tasks/segment/segment.h"

namespace burnish::segment {
namespace {

/// Whether the shapes allow a segmenter. Those of a backbone or an autoencoder do too.
bool gives_map(const Model& model) {
  const std::optional<data::Size> input = given_size(model, {});
  return input &&
         std::ranges::any_of(model.outputs(), [&](const TensorInfo& output) { return may_be_map(output, *input); });
}

}  // namespace

bool is_segmenter(const Model& model) {
  if (tasks::recorded_task(model) == kName) return true;
  if (!gives_map(model)) return false;
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const MapOutput output = find_map_output(model);
  if (is_pooled(file, output.scores)) return false;
  const Shape shape =
      edit::sizes_of(edit::find_output(file, output.name).shape.value_or(std::vector<onnx::Dimension>()));
  if (output.gives_indices()) return shape.size() > 2;
  // Rows of boxes and tokens have three axes too, and then the last layer has more than one result.
  const std::optional<edit::Head> head = edit::head_if_any(file, output.name);
  if (shape.size() != 4) return shape.size() == 3 && head && head->classes == 1;
  // A backbone's maps are wide, and fill vectors.
  const auto is_hidden_width = [](int64_t width) { return width >= 64 && width % 16 == 0; };
  const int64_t width = head ? head->classes : shape[1];
  return output.activation != MapOutput::Activation::None || std::ssize(model.labels()) == width ||
         (width > 0 && !is_hidden_width(width));
}

/// An output with a map's shape may also be a picture, so `run` shows it as it is unless it is asked for more.
bool recognizes(tasks::Request& request) {
  if (!request.part) {
    const bool is_asked = request.wants_ranking || request.wants_referee;
    return tasks::recorded_task(request.model) == kName || (is_asked && is_segmenter(request.model));
  }
  return has_masks(*request.part) &&
         (is_segmenter(request.model) || (!has_boxes(*request.part) && gives_map(request.model)));
}

}  // namespace burnish::segment
