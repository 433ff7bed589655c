#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::lower {

/// The names of one BatchNormalization's running mean and variance.
struct RunningStatistics {
  std::string mean;
  std::string variance;
  /// Whether those names find them among the model's stored tensors. If not, they cannot be updated.
  bool are_stored = false;
};

/// In subgraphs and functions too. Throws ModelError for a malformed graph.
std::vector<RunningStatistics> running_statistics(const onnx::Model& model);

}  // namespace burnish::lower
