// Builds the primitives of quantized models, and spells them out for whoever has no kernel for them.
#pragma once

#include "graph/graph.h"

namespace burnish {

inline bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }

// These take signed and unsigned bytes. Signed activations are moved up by 128, with their zero points, so that passes
// and kernels meet only unsigned ones. The moves there and back cancel.

/// The result has the type of `zero`.
Value quantize(Value x, Value scale, Value zero);
Value dequantize(Value x, Value scale, Value zero);
/// The bytes, the scale and the zero point.
Values dynamic_quantize(Value x);

/// The int32 sums of products, once the zero points are subtracted. `weight_zeros` has one number, or one for each
/// filter.
Value integer_conv(Value x, Value x_zero, Value filters, Value weight_zeros, const ConvAttrs& attrs);
/// The same for matrices, to which the zero points broadcast.
Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero);

/// Whether it is a node that the functions above make, or graph/low_bit.h.
bool is_quantized(const Node& node);
/// The same results from ordinary arithmetic, on new operands. The node has no epilogue.
Values expand_quantized(const Node& node, const Values& operands);

}  // namespace burnish
