#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

/// The float32 weights that are worth storing as float16 and that it can hold. Those of the last layers come first:
/// they tend to be the largest, and their rounding has the fewest layers to grow in.
std::vector<std::string> float16_candidates(onnx::Model model);

/// Stores these weights as float16, each behind a Cast. One that is listed as an input changes its type there, on which
/// ONNX Runtime 1.26 crashes, so call this through `keeping_defaults`.
void store_as_float16(onnx::Model& model, const std::vector<std::string>& weights);

/// Makes a model compute in float32 wherever it did in float16. Its inputs and outputs keep their types, behind Casts.
/// Takes a model after `lift_constants`.
void widen_float16(onnx::Model& model);

}  // namespace burnish::edit
