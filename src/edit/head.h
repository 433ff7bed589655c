// The last layer of a classifier: a Gemm, a MatMul with or without an Add, or a Conv. Between it and the output there
// may be activations, pooling, reshapes and a Softmax. An `output` of "" means the model's first.
#pragma once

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
};

/// Throws Error, naming what is in the way, if the output does not come from such a layer.
Head find_head(const onnx::Model& model, const std::string& output = "");

struct NewHead {
  int64_t classes = 0;
  /// None, or one for each class. They become the model's labels.
  std::vector<std::string> labels;
  uint64_t seed = 0;
};

/// Gives the layer fresh weights for other classes. A class that the model's labels already name keeps its weights, so
/// a model with just these labels stays as it is. Reshape targets and the declared shapes follow.
Head replace_head(onnx::Model& model, const NewHead& wanted, const std::string& output = "");

}  // namespace burnish::edit
