// Products with weights of 2, 4 or 8 bits that have a scale for each block, and their spelled-out forms.
#pragma once

#include "graph/graph.h"

namespace burnish {

/// As LowBitSlot describes them, except that scales and zero points need only have the right number of elements.
struct LowBitWeights {
  Value levels;
  Value scales;
  Value zeros;
};

/// Gives each level of `bits` a byte of its own, along the last axis. A byte's first level is in its lowest bits.
Value unpack_levels(Value bytes, int bits);
/// The inverse.
Value pack_levels(Value levels, int bits);

/// x [..., K] times the transpose of the weights [N, K]; with `choices`, each row times the matrix that it chooses.
/// It is a LowBitMatMul if the weights are constants, and otherwise spelled out.
Value low_bit_matmul(Value x, const LowBitWeights& weights, const LowBitAttrs& attrs, Value choices = {});
/// Each row of x [..., K] times the one of `matrices` [count, K, N] that `choices` [...] names. It takes the time of
/// all rows with all matrices, unless there are fewer rows than matrices.
Value chosen_matmul(Value x, Value matrices, Value choices);

/// These two go through the dequantized weights. The node has no epilogue.
Value expand_low_bit_matmul(const Node& node, const Values& operands);
Value low_bit_input_gradient(const Node& node, Value dy);

}  // namespace burnish
