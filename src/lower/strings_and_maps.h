// Lowering holds a string as its code (onnx/strings.h), and maps as a matrix (onnx/ml.h). These checks refuse whatever
// would take either for the numbers that it is held as.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lower/resolved_model.h"

namespace burnish::lower {

/// Whether the node has strings, and does more than to move, compare, encode or choose them.
bool computes_on_strings(const OperatorCall& call, std::span<const ElementType> output_types);

/// The nodes that have maps anywhere but at the model's inputs and outputs, or that need one and get none.
std::vector<std::string> misused_maps(const onnx::Model& model, const ResolvedModel& resolved);

}  // namespace burnish::lower
