#pragma once

#include <string>
#include <vector>

#include "edit/heads/logits.h"
#include "graph/graph.h"

namespace burnish::training {

/// An output of the model, as a loss reads it. The loss gets its *scores*: the output itself, or the logits behind it,
/// in the output's shape.
class LossInput {
 public:
  enum class Kind {
    /// The output with its own type and shape.
    Untouched,
    /// The output as float32.
    Values,
    /// The logits of a final Softmax or LogSoftmax; any other output counts as logits itself.
    SoftmaxLogits,
    /// The same for a final Sigmoid.
    SigmoidLogits,
  };

  /// An `output` of "" means the model's first.
  LossInput(const onnx::Model& model, const std::string& output, Kind kind, int class_axis);

  /// Any value of the main graph, untouched.
  explicit LossInput(const std::string& value)
      : output_(value), kind_(Kind::Untouched), class_axis_(0), logits_{.value = value} {}

  const std::string& output() const { return output_; }
  /// Counted from the front. Throws Error if the scores have no such axis.
  int64_t class_axis(const Shape& scores) const;

  /// The values of the model that `scores` takes: the output first, then those that lead back to the logits.
  std::vector<std::string> wanted_values() const;
  /// The output for one sample, with its batch axis back if the model has squeezed it down to a vector.
  Value as_one_row(Value output) const;
  Value scores(const Values& wanted) const;

 private:
  Value logits_from_probabilities(Value output) const;
  void check_softmax_axis(const Values& wanted) const;

  std::string output_;
  Kind kind_;
  int class_axis_;
  edit::Logits logits_;
};

}  // namespace burnish::training
