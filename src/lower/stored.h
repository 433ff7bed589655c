// The tensors that a file stores, as lowering holds them.
#pragma once

#include "lower/operator.h"

namespace burnish::lower {

/// Whether lowering can hold values of this type; see working_type.
bool is_supported(ElementType type);

/// The elements, with bfloat16 widened to float32 and 4-bit integers to 8. Absent for a type that is not supported.
Tensor decode(const onnx::StoredTensor& stored);

/// The value of a Constant node, whichever attribute gives it.
onnx::StoredTensor constant_value(const NodeInfo& node);

}  // namespace burnish::lower
