#include "edit/metadata/training_record.h"

#include <charconv>

#include "edit/heads/logits.h"
#include "edit/metadata/metadata.h"
#include "edit/nodes.h"

namespace burnish::edit {
namespace {

constexpr const char* kTaskKey = "burnish.task";
constexpr const char* kLossKey = "burnish.loss";
constexpr const char* kOutputKey = "burnish.loss_output";
constexpr const char* kClassAxisKey = "burnish.class_axis";
constexpr const char* kUsualLoss = "cross_entropy";

}  // namespace

TrainingRecord read_training_record(const onnx::Model& model) {
  const auto entry = [&](const char* key) { return metadata(model, key).value_or(""); };
  TrainingRecord record{entry(kTaskKey), entry(kLossKey), entry(kOutputKey)};
  const std::string text = entry(kClassAxisKey);
  int axis = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), axis).ec == std::errc()) record.class_axis = axis;
  return record;
}

void write_training_record(onnx::Model& model, const TrainingRecord& record) {
  const onnx::ValueInfo& output = find_output(model, record.output);
  if (record.task != "regress") adopt_config_labels(model, output);
  const int class_axis = record.class_axis.value_or(1);
  const bool is_usual = record.loss == kUsualLoss;
  bool needs_loss = record.loss == "bce", needs_axis = class_axis != 1;
  if (!record.task.empty()) {
    forget_loss(model);
    erase_metadata(model, kOutputKey);
    set_metadata(model, kTaskKey, record.task);
    needs_loss = !is_usual || find_logits(model, output.name).activation == Logits::Activation::Sigmoid;
    needs_axis |= is_usual && output.shape && output.shape->size() > 2;
  } else if (!record.loss.empty() && record.loss != metadata(model, kLossKey).value_or(kUsualLoss)) {
    erase_metadata(model, kTaskKey);  // another loss may well mean another task
  }
  const auto write = [&](const char* key, const std::string& value, bool is_needed) {
    if (is_needed || metadata(model, key)) set_metadata(model, key, value);
  };
  write(kOutputKey, output.name, output.name != model.graph.outputs[0].name);
  write(kClassAxisKey, std::to_string(class_axis), needs_axis);
  record.loss.empty() ? erase_metadata(model, kLossKey) : write(kLossKey, record.loss, needs_loss);
}

void forget_loss(onnx::Model& model) {
  for (const char* key : {kLossKey, kClassAxisKey}) erase_metadata(model, key);
}

}  // namespace burnish::edit
