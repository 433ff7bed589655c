// Class names as other tools record them in a model's metadata, such as Ultralytics' `names`, or in a file beside it.
#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

/// The names in the first such entry, else in the file, or none.
std::vector<std::string> foreign_labels(const onnx::Model& model);

/// Rewrites every such entry in its own notation, and those that count the classes or map names back to indices.
void update_foreign_labels(onnx::Model& model, const std::vector<std::string>& names);

}  // namespace burnish::edit
