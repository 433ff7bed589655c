#include "tasks/head/scored_output.h"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/wording.h"
#include "data/array_statistics.h"
#include "edit/heads/head.h"
#include "edit/metadata/training_record.h"
#include "edit/sample_axis.h"
#include "onnx/ml.h"
#include "tasks/choices.h"
#include "train/losses/names.h"

namespace burnish::tasks {
namespace {

TensorInfo output_named(const Model& model, const std::string& name) {
  std::vector<std::string> names;
  for (const TensorInfo& output : model.outputs()) {
    if (name.empty() || output.name == name) return output;
    names.push_back(output.name);
  }
  fail("the model has no output \"{}\"; choose one of {}", name, listed(names, 10));
}

/// "" if the record names none, or one that another tool has since removed. A classifier of ai.onnx.ml needs no record:
/// it gives its label first, and then its scores.
std::string trained_output(const Model& model) {
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const std::string name = edit::read_training_record(file).output;
  const std::vector<std::string> floats = float_outputs(model);
  if (name.empty() && floats.size() == 1 && onnx::imports_ml(file)) return floats[0];
  return std::ranges::count(floats, name) > 0 ? name : "";
}

/// The given output, else the one that the model was trained on, else the first. Throws Error unless it is float.
TensorInfo output_to_score(const Model& model, const std::optional<std::string>& given) {
  const TensorInfo output = output_named(model, given.value_or(trained_output(model)));
  if (is_float(output.dtype)) return output;
  const std::vector<std::string> others = float_outputs(model);
  fail("the output \"{}\" is {}, and a loss needs scores; {}", output.name, name_of(output.dtype),
       others.empty() ? "export the model with a float output, such as what its ArgMax reads"
                      : format_message("give --loss-output {}", listed(others, 10, " or ")));
}

int64_t width_of(const onnx::Model& model, const TensorInfo& output, int class_axis) {
  const int64_t rank = output.shape.size();
  if (output.has_shape && rank < 2) return 1;
  if (class_axis >= -rank && class_axis < rank && output.shape[normalize_axis(class_axis, rank)] > 0) {
    return output.shape[normalize_axis(class_axis, rank)];
  }
  const std::optional<edit::Head> head = edit::head_if_any(model, output.name);
  return head ? head->classes : -1;
}

int64_t axes_that_vary(const Shape& shape) {
  return shape.empty() ? 0 : std::count_if(shape.begin() + 1, shape.end(), [](int64_t size) { return size != 1; });
}

/// Axis 1, unless the shapes leave only the last, as with a class for each token.
int likely_class_axis(const ScoredOutput& scored, const Shape& targets) {
  const Shape& output = scored.info.shape;
  if (scored.is_time_major) return -1;
  if (output.size() < 3 || output.back() <= 1) return 1;
  const bool lacks_last_axis =
      targets.size() == output.size() - 1 && targets[1] == output[1] && targets.back() != output.back();
  return output[1] < 0 || lacks_last_axis || (output[1] == 1 && targets.size() == 1) ? -1 : 1;
}

Loss likely_loss(const ScoredOutput& output, const data::Samples& samples) {
  if (output.activation == Activation::Softmax || output.activation == Activation::LogSoftmax)
    return Loss::CrossEntropy;
  const bool is_sigmoid = output.activation == Activation::Sigmoid;
  const Tensor& targets = samples.dataset->targets;
  const data::ArrayStatistics values = data::statistics_of(targets);
  const bool are_shares = values.least >= 0 && values.greatest <= 1;
  if (is_sigmoid && are_shares) return Loss::BinaryCrossEntropy;
  const bool fills_output = output.is_filled_by(targets);
  if (!fills_output && (!is_float(targets.dtype()) || (values.all_whole && values.greatest < output.width))) {
    const bool one_each = output.width > 1 && output.is_row() && axes_that_vary(targets.shape()) == 0;
    return is_sigmoid && one_each ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
  }
  require(
      !is_sigmoid || (values.least > -0.5 && values.greatest < 1.5),
      "the targets in {} run from {:g} to {:g}, and the model's sigmoid gives only 0 to 1; scale them to that range",
      samples.origin, values.least, values.greatest);
  if (!fills_output) return Loss::MeanSquaredError;
  const double rows = targets.shape()[0];
  if (are_shares && targets.size() > rows && std::abs(values.sum - rows) < 1e-5 * rows) return Loss::CrossEntropy;
  return are_shares && values.all_whole ? Loss::BinaryCrossEntropy : Loss::MeanSquaredError;
}

constexpr int kWhite = 255;

/// Which gray levels the targets hold; none if they hold anything else.
std::bitset<kWhite + 1> gray_levels_in(const Tensor& targets) {
  std::bitset<kWhite + 1> levels;
  bool is_image = true;
  data::visit_blocks(targets, [&](std::span<const double> block, int64_t /*first*/) {
    for (size_t i = 0; is_image && i < block.size(); ++i) {
      is_image = block[i] >= 0 && block[i] <= kWhite && block[i] == std::trunc(block[i]);
      if (is_image) levels.set(block[i]);
    }
  });
  return is_image ? levels : 0;
}

template <typename T>
Tensor as_shares_of_white(const Tensor& levels) {
  Tensor shares(dtype_of<T>(), levels.shape());
  T* next = shares.values<T>().data();
  data::visit_blocks(levels, [&](std::span<const double> block, int64_t /*first*/) {
    for (const double level : block) *next++ = static_cast<T>(static_cast<float>(level) / kWhite);
  });
  return shares;
}

}  // namespace

bool ScoredOutput::takes_indices() const {
  const auto* own = std::get_if<Model>(&loss.loss);
  return own != nullptr ? !is_float(own->inputs().back().dtype) : uses(Loss::CrossEntropy);
}

bool ScoredOutput::is_filled_by(const Tensor& targets) const {
  return axes_that_vary(targets.shape()) >= (info.has_shape ? axes_that_vary(info.shape) : 1);
}

bool ScoredOutput::is_row() const { return axes_that_vary(info.shape) <= 1; }

std::vector<std::string> float_outputs(const Model& model) {
  std::vector<std::string> names;
  for (const TensorInfo& output : model.outputs()) {
    if (is_float(output.dtype)) names.push_back(output.name);
  }
  return names;
}

std::optional<TensorInfo> output_to_rank(const Model& model) {
  const std::string trained = trained_output(model);
  for (const TensorInfo& output : model.outputs()) {
    if (is_float(output.dtype) && (trained.empty() || output.name == trained)) return output;
  }
  return std::nullopt;
}

ScoredOutput describe_output(const Model& model, const TrainerOptions& options) {
  ScoredOutput output{options, output_named(model, options.output)};
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const std::string& name = output.loss.output = output.info.name;
  Shape& shape = output.info.shape;
  output.activation = edit::find_logits(file, name).activation;
  output.is_time_major = shape.size() > 1 && edit::time_major_values(file).contains(name);
  if (output.is_time_major) std::swap(shape[0], shape[1]);
  if (shape.size() == 1 && !edit::is_single_score(file, name)) shape.insert(shape.begin(), 1);
  output.width = width_of(file, output.info, options.class_axis);
  return output;
}

ScoredOutput choose_loss(const Model& model, const LossOptions& options, const data::Samples* samples) {
  const edit::TrainingRecord record = edit::read_training_record(*ModelAccess::unwrap(model));
  const std::string name = output_to_score(model, options.output).name;
  const bool is_trained_output = !options.output || name == output_named(model, trained_output(model)).name;
  const std::optional<int> class_axis =
      options.class_axis || !is_trained_output ? options.class_axis : record.class_axis;
  const bool is_recorded = built_in_loss(record.loss).has_value();
  const TrainerOptions loss =
      with_given_settings({.loss = find_loss(options.name.value_or(is_recorded ? record.loss : "cross_entropy")),
                           .output = name,
                           .class_axis = class_axis.value_or(1)},
                          options);
  const auto* own = std::get_if<Model>(&loss.loss);
  require(own == nullptr || own->inputs().size() == 2, "a loss model must take two inputs: the output and the target");
  ScoredOutput output = describe_output(model, loss);
  if (samples == nullptr) return output;
  scale_masks(output, *samples);
  if (!options.name && !is_recorded) output.loss.loss = likely_loss(output, *samples);
  if (class_axis || !output.uses(Loss::CrossEntropy)) return output;
  output.loss.class_axis = likely_class_axis(output, samples->dataset->targets.shape());
  return describe_output(model, output.loss);
}

void scale_masks(const ScoredOutput& output, const data::Samples& samples) {
  Tensor& targets = samples.dataset->targets;
  const bool is_sigmoid = output.activation == Activation::Sigmoid;
  const bool is_built_in = std::holds_alternative<Loss>(output.loss.loss);
  if (axes_that_vary(targets.shape()) == 0 || !is_built_in || !(is_sigmoid || output.uses_entropy())) return;
  const auto levels = gray_levels_in(targets);
  if (!levels[kWhite]) return;
  const bool is_binary = levels.count() == 1U + levels[0];
  const bool has_two_classes = output.width == 2 || (output.info.shape.size() > 2 && output.info.shape.back() == 2);
  if (is_binary && (output.is_filled_by(targets) || has_two_classes)) {
    targets = as_shares_of_white<std::uint8_t>(targets);
  } else if (is_sigmoid && output.is_filled_by(targets)) {
    require(levels.count() != 2U + levels[0] || !levels[1],
            "the targets in {} hold both 1 and 255; give masks of 0 and 1, or of 0 and 255", samples.origin);
    targets = as_shares_of_white<float>(targets);
  }
}

}  // namespace burnish::tasks
