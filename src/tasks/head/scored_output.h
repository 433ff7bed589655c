// The one output that a loss reads, and how the data's targets relate to it.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "burnish/evaluate.h"
#include "burnish/trainer.h"
#include "data/samples.h"
#include "edit/heads/logits.h"

namespace burnish::tasks {

using Activation = edit::Logits::Activation;

struct ScoredOutput {
  bool uses(Loss kind) const { return std::holds_alternative<Loss>(loss.loss) && std::get<Loss>(loss.loss) == kind; }
  bool uses_entropy() const { return uses(Loss::CrossEntropy) || uses(Loss::BinaryCrossEntropy); }
  /// Whether the loss takes class indices as they are.
  bool takes_indices() const;
  /// Whether the targets have an entry for each class or quantity, and not one that picks a class.
  bool is_filled_by(const Tensor& targets) const;
  /// Whether it is one row of scores for each sample.
  bool is_row() const;

  /// Only the options that concern the loss are set.
  TrainerOptions loss;
  /// Its shape has the samples first, wherever the model has them.
  TensorInfo info;
  Activation activation = Activation::None;
  /// Along the class axis; -1 if the model does not say.
  int64_t width = -1;
  bool is_time_major = false;
};

std::vector<std::string> float_outputs(const Model& model);
/// The output to rank classes by: the one that the model was trained on, else the first float one.
std::optional<TensorInfo> output_to_rank(const Model& model);

/// The output that these options read.
ScoredOutput describe_output(const Model& model, const TrainerOptions& options);

/// What the options leave open follows from the model's record, and else from the model and the samples, if there are
/// any. Their masks are scaled to suit it.
ScoredOutput choose_loss(const Model& model, const LossOptions& options, const data::Samples* samples);

/// Masks are saved as images, in which 255 is the foreground. Where the output cannot reach that, it becomes 1.
void scale_masks(const ScoredOutput& output, const data::Samples& samples);

}  // namespace burnish::tasks
