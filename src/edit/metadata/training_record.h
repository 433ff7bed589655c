// The entries of a model's metadata that say what it was trained for, so that `run`, `eval` and a later `train` need
// not guess. They are read and written only here.
#pragma once

#include <optional>
#include <string>

#include "onnx/model.h"

namespace burnish::edit {

/// Each is "" or absent where it is not recorded.
struct TrainingRecord {
  std::string task;
  /// The name of a built-in loss.
  std::string loss;
  std::string output;
  std::optional<int> class_axis;
};

TrainingRecord read_training_record(const onnx::Model& model);

/// With a task, this replaces the earlier record, and leaves out only what a reader would assume. Without one, as from
/// a Trainer, it adds only what the scores would be misread without, and corrects the entries that are there.
void write_training_record(onnx::Model& model, const TrainingRecord& record);

/// For data of another kind, which the recorded loss and class axis say nothing about.
void forget_loss(onnx::Model& model);

}  // namespace burnish::edit
