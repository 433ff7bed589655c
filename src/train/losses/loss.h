// What every loss provides. docs/contributing/README.md says how to add one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "burnish/trainer.h"
#include "lower/lower.h"
#include "train/losses/loss_input.h"

namespace burnish::training {

/// A batch's targets, checked and in the form that the loss's graph reads.
struct PreparedTargets {
  std::vector<Tensor> tensors;
  /// What the loss is a mean over, such as elements or the targets' class weights. Absent if it is the samples.
  std::optional<double> weight;
};

struct LossValues {
  /// A float32 scalar.
  Value loss;
  /// Backpropagation starts at the `roots`, from the loss's `gradients` for them. A loss may leave all of the work to
  /// autodiff, with itself as the root and 1 as the gradient.
  Values roots;
  Values gradients;
};

/// A number from any of the model's outputs and any count of named targets, none included.
class LossFunction {
 public:
  virtual ~LossFunction() = default;

  /// Runs on the host for every batch, with a tensor for each of `targets` and a shape for each of `inputs`. Throws
  /// Error if they do not fit.
  virtual PreparedTargets prepare(const std::vector<Tensor>& given, const std::vector<Shape>& scores) const = 0;
  /// Adds the loss to the graph, once for each kind of batch. `prepared` stand for the tensors that `prepare` made.
  virtual LossValues append(const Values& scores, const Values& prepared,
                            lower::ConstantEvaluator& evaluator) const = 0;

  std::vector<LossInput> inputs;
  /// The names under which a caller gives them.
  std::vector<std::string> targets;
  /// Whether the first target has a part for each sample, as classes have and a list of boxes has not.
  bool target_counts_samples = false;
};

/// What a built-in loss is made from.
struct LossSetup {
  const onnx::Model& model;
  std::string output;
  int class_axis;
  std::vector<float> class_weights;
  LossSettings settings;
};

/// A row of the table of built-in losses.
struct BuiltInLoss {
  Loss kind;
  std::string_view name;
  bool has_classes;
  std::unique_ptr<LossFunction> (*make)(const LossSetup& setup);
};

const BuiltInLoss& row_of(Loss kind);

// Each is in the file or the folder of its name.
std::unique_ptr<LossFunction> cross_entropy(const LossSetup& setup);
std::unique_ptr<LossFunction> binary_cross_entropy(const LossSetup& setup);
std::unique_ptr<LossFunction> mean_squared_error(const LossSetup& setup);
std::unique_ptr<LossFunction> l1(const LossSetup& setup);
std::unique_ptr<LossFunction> detection(const LossSetup& setup);
std::unique_ptr<LossFunction> similarity(const LossSetup& setup);
/// The user's own `loss`, on `model`'s outputs. `output` is TrainerOptions's.
std::unique_ptr<LossFunction> loss_model(const Model& loss, const onnx::Model& model, const std::string& output);

}  // namespace burnish::training
