#include "tasks/segment/map_output.h"

#include <algorithm>
#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "data/image/preprocessing.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "edit/nodes.h"

namespace burnish::segment {
namespace {

/// In a checkpoint: the output that the exposed scores stand for.
constexpr const char* kIndexOutputKey = "burnish.index_output";
/// Classifiers' last feature maps have a stride of 32.
constexpr int64_t kLargestStride = 16;

/// Goes back by first operands, to the first node that it does not pass; null if there is none. The nodes are in the
/// order in which they run.
const onnx::Node* node_behind(const onnx::Model& model, std::string value, bool (*passes)(const onnx::Node&)) {
  for (auto node = model.graph.nodes.rbegin(); node != model.graph.nodes.rend(); ++node) {
    if (node->outputs.empty() || node->outputs[0] != value) continue;
    if (!passes(*node)) return &*node;
    value = edit::input_of(*node, 0);
  }
  return nullptr;
}

const onnx::Node* arg_max_behind(const onnx::Model& model, const std::string& value) {
  const onnx::Node* source = node_behind(model, value, [](const onnx::Node& node) {
    return edit::is_reshaping(node) || edit::is(node, {"Identity", "Cast", "Resize", "Upsample"});
  });
  return source != nullptr && edit::is(*source, "ArgMax") ? source : nullptr;
}

data::Size size_beside(const Shape& shape, int class_axis) {
  return shape.size() == 4 && class_axis == 1 ? data::Size{shape[2], shape[3]} : data::Size{shape[1], shape[2]};
}

/// How far the map's shape is from the input's, as a logarithm.
double distortion(data::Size map, data::Size input) {
  return std::abs(std::log(1.0 * map.height / input.height * input.width / map.width));
}

}  // namespace

std::optional<data::Size> given_size(const Model& model, const ImageOptions& options) {
  try {
    const auto size_with = [&](int64_t side) {
      return data::find_preprocessing(model, options, {{side, side}}).format;
    };
    const data::InputFormat one = size_with(1), other = size_with(2);
    if (one.layout == data::InputFormat::Layout::Flat) return std::nullopt;
    return data::Size{one.size.height == other.size.height ? one.size.height : -1,
                      one.size.width == other.size.width ? one.size.width : -1};
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool may_be_map(const TensorInfo& output, data::Size input) {
  const auto side_fits = [](int64_t side, int64_t whole) {
    return side < 0 || (side > 1 && (whole < 0 || (side <= 2 * whole && side >= whole / kLargestStride)));
  };
  const auto fits = [&](data::Size map) {
    const bool is_open = std::min({map.height, map.width, input.height, input.width}) < 0;
    return side_fits(map.height, input.height) && side_fits(map.width, input.width) &&
           (is_open || distortion(map, input) < 0.15);
  };
  const Shape& shape = output.shape;
  if (!output.has_shape) return true;
  return (shape.size() == 3 || shape.size() == 4) && (fits(size_beside(shape, 1)) || fits(size_beside(shape, 3)));
}

MapOutput find_map_output(const Model& model, const LossOptions& options) {
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const edit::TrainingRecord record = edit::read_training_record(file);
  const std::vector<TensorInfo> outputs = model.outputs();
  const data::Size input = given_size(model, {}).value_or(data::Size{-1, -1});
  const auto unfitness = [&](const TensorInfo& output) {
    return std::tuple(output.name != record.output, !may_be_map(output, input),
                      !is_float(output.dtype) || arg_max_behind(file, output.name) != nullptr);
  };
  const std::string usual = outputs.empty() ? "" : std::ranges::min(outputs, {}, unfitness).name;
  const std::string name = edit::find_output(file, options.output.value_or(usual)).name;
  MapOutput found{name, name};
  found.class_axis = options.class_axis || name != usual ? options.class_axis : record.class_axis;
  onnx::Model exposed = file;
  if (const onnx::Node* arg_max = arg_max_behind(file, name)) {
    found.scores = edit::input_of(*arg_max, 0);
    found.class_axis = edit::integer_attribute(*arg_max, "axis", 0);
    expose_scores(exposed, found);
  }
  found.activation = edit::find_logits(exposed, found.scores).activation;
  return found;
}

bool is_pooled(const onnx::Model& model, const std::string& value) {
  const onnx::Node* source = node_behind(model, value, [](const onnx::Node& node) {
    return edit::is_elementwise(node) || edit::is(node, {"Conv", "BatchNormalization", "Softmax", "LogSoftmax"});
  });
  return source != nullptr && edit::is(*source, {"GlobalAveragePool", "GlobalMaxPool", "ReduceMean"});
}

ScoreLayout layout_of(const MapOutput& output, const Shape& shape, data::Size input) {
  require((shape.size() == 3 || shape.size() == 4) && element_count(shape) > 0,
          "\"{}\" has the shape {}, and a segmenter's scores are [N, C, H, W], [N, H, W, C] or [N, H, W]; name another "
          "output with --loss-output, or give another --task",
          output.scores, to_string(shape));
  if (shape.size() == 3) return {.size = size_beside(shape, 1)};
  const bool seems_last = distortion(size_beside(shape, 3), input) < distortion(size_beside(shape, 1), input);
  const int axis = normalize_axis(output.class_axis.value_or(seems_last ? 3 : 1), 4);
  require(axis == 1 || axis == 3, "\"{}\" cannot have its classes along axis {}; give --class-axis 1 or 3",
          output.scores, axis);
  return {axis, shape[axis], size_beside(shape, axis)};
}

void expose_scores(onnx::Model& model, const MapOutput& output) {
  if (std::ranges::count(model.graph.outputs, output.scores, &onnx::ValueInfo::name) > 0) return;
  model.graph.outputs.push_back({.name = output.scores});
  edit::set_metadata(model, kIndexOutputKey, output.name);
}

void hide_scores(onnx::Model& model) {
  const std::optional<std::string> indices = edit::metadata(model, kIndexOutputKey);
  if (!indices) return;
  edit::TrainingRecord record = edit::read_training_record(model);
  std::erase_if(model.graph.outputs, [&](const onnx::ValueInfo& output) { return output.name == record.output; });
  edit::erase_metadata(model, kIndexOutputKey);
  record.output = *indices;
  edit::write_training_record(model, record);
}

}  // namespace burnish::segment
