#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::lower {

struct Weight {
  std::string name;
  Tensor tensor;
};

/// The stored float tensors of rank > 0 from which a gradient can reach an output of the model, in the file's order:
/// initializers and Constant nodes, in subgraphs too. Running statistics and operator settings are left out, and so is
/// a name that two subgraphs both define. Options::variable is asked only about these, and their like of rank 0.
/// Which of them learn is for edit/weights/roles.h to say.
/// Throws ModelError for a malformed graph; an unsupported operator counts as differentiable.
std::vector<Weight> candidate_weights(const onnx::Model& model);

}  // namespace burnish::lower
