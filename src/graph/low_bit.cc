#include "graph/low_bit.h"

#include <algorithm>

#include "graph/ops.h"
#include "graph/type_rules.h"

namespace burnish {
namespace {

/// Where each level of a byte begins.
Value level_shifts(Graph& graph, int bits) {
  return cast(iota(graph, 8 / bits) * static_cast<double>(bits), DType::UInt8);
}

/// The shape of x, with `sizes` in the place of its last `count` axes.
Dims with_last_axes(Value x, int64_t count, const Dims& sizes) {
  Dims shape(x.shape().begin(), x.shape().end() - count);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return shape;
}

/// [N, K], or [matrices, N, K].
Value dequantized_weights(const LowBitAttrs& attrs, const Values& in) {
  const auto by_block = [](Value given) { return unsqueeze(cast(given, DType::Float32), -1); };
  const Value levels = cast(unpack_levels(in[kLevelsSlot], attrs.bits), DType::Float32);
  const Value zeros = in[kBlockZerosSlot] ? by_block(in[kBlockZerosSlot]) : scalar_like(levels, 1 << (attrs.bits - 1));
  const Value blocks = (levels - zeros) * by_block(in[kBlockScalesSlot]);
  return slice(reshape(blocks, with_last_axes(blocks, 2, {blocks.dim(-2) * blocks.dim(-1)})), -1, 0, in[0].dim(-1));
}

Value times_weights(Value x, Value weights, Value choices) {
  if (choices) return chosen_matmul(x, weights, choices);
  return x.rank() == 1 ? squeeze(matmul(unsqueeze(x, 0), weights), 0) : matmul(x, weights);
}

Value spelled_out_product(const LowBitAttrs& attrs, const Values& in) {
  return times_weights(in[0], transposed(dequantized_weights(attrs, in)), in[kChoicesSlot]);
}

}  // namespace

Value unpack_levels(Value bytes, int bits) {
  if (bits == 8) return bytes;
  const Value shifted = map(Fn::ShiftRight, {unsqueeze(bytes, -1), level_shifts(bytes.graph(), bits)});
  return reshape(map(Fn::And, {shifted, scalar_like(bytes, (1 << bits) - 1)}),
                 with_last_axes(bytes, 1, {bytes.dim(-1) * (8 / bits)}));
}

Value pack_levels(Value levels, int bits) {
  const Value by_byte = reshape(levels, with_last_axes(levels, 1, {levels.dim(-1) / (8 / bits), 8 / bits}));
  return squeeze(sum(map(Fn::ShiftLeft, {by_byte, level_shifts(levels.graph(), bits)}), {-1}), -1);
}

Value low_bit_matmul(Value x, const LowBitWeights& weights, const LowBitAttrs& attrs, Value choices) {
  const Dims blocks = with_last_axes(weights.levels, 1, {});
  // Scales that the file has in float16 stay so, which spares a tenth of the bytes that a row reads.
  const bool is_widened = weights.scales.is(Fn::Cast) && weights.scales.operand(0).dtype() == DType::Float16;
  Values in(kChoicesSlot + 1);
  in[0] = x;
  in[kLevelsSlot] = weights.levels;
  in[kBlockScalesSlot] = reshape(is_widened ? weights.scales.operand(0) : weights.scales, blocks);
  in[kBlockZerosSlot] = weights.zeros ? reshape(weights.zeros, blocks) : Value();
  in[kChoicesSlot] = choices;
  const Type result = infer_types(Op::LowBitMatMul, attrs, in)[0];
  if (x.size() == 0) return full(x.graph(), result.dtype, result.shape, 0);
  const bool is_stored = std::all_of(in.begin() + kLevelsSlot, in.begin() + kChoicesSlot,
                                     [](Value operand) { return !operand || operand.is_constant(); });
  return is_stored ? x.graph().add(Op::LowBitMatMul, attrs, in)[0] : spelled_out_product(attrs, in);
}

Value chosen_matmul(Value x, Value matrices, Value choices) {
  const Dim count = choices.size();
  const Value rows = reshape(x, {count, x.dim(-1)});
  const Value chosen = reshape(choices, {count});
  const Dims shape = with_last_axes(x, 1, {matrices.dim(2)});
  if (count < matrices.dim(0)) return reshape(matmul(unsqueeze(rows, 1), gather(matrices, chosen, 0)), shape);
  const Value products = reshape(matmul(rows, matrices), {matrices.dim(0) * count, matrices.dim(2)});
  return reshape(gather(products, chosen * count + iota(x.graph(), count), 0), shape);
}

Value expand_low_bit_matmul(const Node& node, const Values& operands) {
  return spelled_out_product(node.attrs<LowBitAttrs>(), operands);
}

Value low_bit_input_gradient(const Node& node, Value dy) {
  return times_weights(dy, dequantized_weights(node.attrs<LowBitAttrs>(), node.inputs), node.inputs[kChoicesSlot]);
}

}  // namespace burnish
