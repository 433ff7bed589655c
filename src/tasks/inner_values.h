#pragma once

#include <string>
#include <vector>

#include "api/model_access.h"
#include "burnish/session.h"

namespace burnish::tasks {

/// Runs a model up to some values of its main graph, which are then its only outputs.
inline Session session_up_to(onnx::Model model, const std::vector<std::string>& values, const ComputeOptions& compute) {
  model.graph.outputs.clear();
  for (const std::string& name : values) model.graph.outputs.push_back({.name = name});
  return Session(ModelAccess::wrap(std::move(model)), compute);
}

}  // namespace burnish::tasks
