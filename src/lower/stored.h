// The tensors that a file stores, as lowering holds them.
#pragma once

#include "lower/operator.h"

namespace burnish::lower {

/// Whether lowering can hold values of this type; see working_type.
bool is_supported(ElementType type);

/// The elements, with bfloat16 widened to float32, 4-bit integers to 8, and strings as their codes. Absent for a type
/// that is not supported.
Tensor decode(const onnx::StoredTensor& stored);

/// The value of a Constant node, whichever attribute gives it.
onnx::StoredTensor constant_value(const NodeInfo& node);

}  // namespace burnish::lower
