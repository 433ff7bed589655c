#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

struct GradientStop {
  /// Such as `ArgMax node "best"`.
  std::string node;
  /// One of the stored float matrices before it that are no weights.
  std::string tensor;
};

/// The nodes without a gradient that keep a layer from learning. It goes by the file alone, so it sees all branches.
std::vector<GradientStop> find_gradient_stops(onnx::Model model);

}  // namespace burnish::edit
