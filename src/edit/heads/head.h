// The last layer of a classifier: a Gemm, a MatMul with or without an Add, a Conv or a ConvTranspose. Between it and
// the output there may be activations, pooling, reshapes and a Softmax. An `output` of "" means the model's first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

struct Head {
  /// The value of the main graph that the layer reads; the first one's, where several are added up.
  std::string features;
  /// The names of the stored tensors of the layer and of what follows it.
  std::vector<std::string> weights;
  int64_t classes = 0;

  /// What bends the layer's result on its way to the output, other than a softmax.
  enum class Activation { None, Relu, Other } activation = Activation::None;
  /// Whether the layer's matrix has its classes along the first axis.
  bool classes_first = false;
  /// Whether it is one layer, which reads one position at a time.
  bool is_pointwise = false;
  bool has_bias = false;
};

/// Throws Error, naming what is in the way, if the output does not come from such a layer.
Head find_head(const onnx::Model& model, const std::string& output = "");
std::optional<Head> head_if_any(const onnx::Model& model, const std::string& output = "");

/// Lets each of the head's results take any value, whatever the others are: its softmax and its ReLU go. With
/// `as_probabilities`, a softmax becomes a sigmoid instead. Returns whether there was anything to change.
bool free_head(onnx::Model& model, const std::string& output, bool as_probabilities);

struct NewHead {
  int64_t classes = 0;
  /// None, or one for each class. They become the model's labels.
  std::vector<std::string> labels;
  uint64_t seed = 0;
};

/// The names of the present classes, by which a new head with the `wanted` classes can keep their weights. Another
/// tool's names count only if they include all wanted ones, since a general model may share a name such as "daisy" by
/// chance.
std::vector<std::string> reusable_labels(const onnx::Model& model, const std::vector<std::string>& wanted);

/// Whether the output is one score for each sample, with no axis that more classes could lie along.
bool is_single_score(const onnx::Model& model, const std::string& output = "");

/// Gives the layer fresh weights for other classes. A class among the reusable labels keeps its weights, so a model
/// with just these labels stays as it is. Reshape targets, the declared shapes and other tools' class names follow.
Head replace_head(onnx::Model& model, const NewHead& wanted, const std::string& output = "");

}  // namespace burnish::edit
