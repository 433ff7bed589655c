#include "graph/quantized.h"

#include "base/error.h"
#include "graph/low_bit.h"
#include "graph/ops.h"

namespace burnish {
namespace {

/// This many products of two bytes' differences stay below 2^24, where float32 adds integers exactly.
constexpr int64_t kExactTerms = 256;

Value with_top_bit_flipped(Value bytes) {
  if (bytes.is(Fn::Xor) && bytes.operand(1).uniform() == 128.0) return bytes.operand(0);
  return map(Fn::Xor, {bytes, scalar_like(bytes, 128)});
}

Value as_unsigned(Value x, int moves = 0) {
  if (x.dtype() == DType::UInt8) return x;
  // Files often move the bytes between two operators.
  constexpr int kMostMoves = 8;
  const bool only_moves = x.is(Op::Reshape) || x.is(Op::Transpose) || x.is(Op::Slice) || x.is(Op::Broadcast);
  if (only_moves && moves < kMostMoves && !x.is_constant()) {
    return rebuild(x.graph(), x.node(), {as_unsigned(x.operand(0), moves + 1)})[0];
  }
  const bool was_unsigned = x.is(Fn::BitCast) && x.operand(0).dtype() == DType::UInt8;
  return with_top_bit_flipped(was_unsigned ? x.operand(0) : bit_cast(x, DType::UInt8));
}

Value centered(Value x, Value zero) { return cast(x, DType::Float32) - cast(zero, DType::Float32); }

Value saturated(Value steps, Value zero) {
  return cast(clamp(map(Fn::Round, {steps}) + cast(zero, DType::Float32), 0, 255), DType::UInt8);
}

Value exact_matmul(Value a, Value b) {
  const int64_t depth = a.dim(-1);
  require(b.dim(-2) == depth, "the matrices' inner sizes differ");
  Value total;
  for (int64_t start = 0; start < depth || !total; start += kExactTerms) {
    const int64_t count = std::min(kExactTerms, depth - start);
    const Value part = cast(matmul(slice(a, -1, start, count), slice(b, -2, start, count)), DType::Int32);
    total = total ? total + part : part;
  }
  return total;
}

/// Multiplies the windows as rows of a matrix, since a convolution of floats may use transforms that are not exact.
Value exact_conv(Value x, Value filters, const IntegerAttrs& attrs, const Dims& result) {
  const auto& [rows, columns, groups, epilogue] = attrs;
  const int64_t depth = filters.dim(1);
  if (groups > 1 && groups == filters.dim(0) && depth == 1 && rows.size * columns.size <= kExactTerms) {
    return cast(conv(x, filters, {rows, columns, groups}), DType::Int32);
  }
  const Value padded =
      pad(x, {0, rows.pad_before, columns.pad_before, 0}, {0, rows.pad_after, columns.pad_after, 0}, scalar_like(x, 0));
  Values taps;
  for (int64_t i = 0; i < rows.size; ++i) {
    for (int64_t j = 0; j < columns.size; ++j) {
      const Value tap = slice(padded, {{0, i * rows.dilation, j * columns.dilation, 0},
                                       {1, rows.stride, columns.stride, 1},
                                       {result[0], result[1], result[2], x.dim(3)}});
      taps.push_back(reshape(tap, {-1, groups, depth}));
    }
  }
  const Value matrices = reshape(transpose(filters, {0, 2, 3, 1}), {groups, filters.dim(0) / groups, -1});
  const Value sums = exact_matmul(transpose(concat(taps, 2), {1, 0, 2}), transposed(matrices));
  return reshape(transpose(sums, {1, 0, 2}), result);
}

Values expand_dynamic_quantize(Value x) {
  const auto extreme = [&](Combine combine) { return reshape(reduce(reshape(x, {x.size()}), combine, {0}), {}); };
  const Value low = minimum(extreme(Combine::Min), 0.0);
  const Value high = maximum(extreme(Combine::Max), 0.0);
  const Value scale = select(equal(low, high), 1.0, (high - low) / 255);
  const Value zero = saturated(-low / scale, scalar_like(x, 0));
  return {saturated(x / scale, zero), scale, zero};
}

Value integer_layer(Op op, const IntegerAttrs& attrs, Value x, Value x_zero, Value weights, Value weight_zeros) {
  const int64_t filters = weights.dim(op == Op::IntegerConv ? 0 : 1);
  const Value sums = x.graph().add(op, attrs,
                                   {as_unsigned(x), weights, reshape(as_unsigned(x_zero), {}),
                                    broadcast_to(reshape(weight_zeros, {weight_zeros.size()}), {filters})})[0];
  return x.size() == 0 || weights.size() == 0 ? zeros_like(sums) : sums;
}

}  // namespace

Value quantize(Value x, Value scale, Value zero) {
  const Value bytes = map(Fn::Quantize, {x, scale, as_unsigned(zero)});
  return zero.dtype() == DType::UInt8 ? bytes : bit_cast(with_top_bit_flipped(bytes), DType::Int8);
}

Value dequantize(Value x, Value scale, Value zero) {
  return map(Fn::Dequantize,
             x.is_constant() ? Values{x, scale, zero} : Values{as_unsigned(x), scale, as_unsigned(zero)});
}

Values dynamic_quantize(Value x) {
  return x.size() == 0 ? expand_dynamic_quantize(x) : x.graph().add(Op::DynamicQuantize, {}, {x});
}

Value integer_conv(Value x, Value x_zero, Value filters, Value weight_zeros, const ConvAttrs& attrs) {
  return integer_layer(Op::IntegerConv, {attrs.rows, attrs.columns, attrs.groups}, x, x_zero, filters, weight_zeros);
}

Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero) {
  const bool is_by_column = b_zero.size() == 1 || (b_zero.size() == b.dim(-1) && b_zero.dim(-1) == b.dim(-1));
  if (b.rank() != 2 || a_zero.size() != 1 || !is_by_column || a_zero.rank() > a.rank() || b_zero.rank() > 2) {
    return exact_matmul(centered(a, a_zero), centered(b, b_zero));
  }
  return integer_layer(Op::IntegerMatMul, {}, a, a_zero, b, b_zero);
}

bool is_quantized(const Node& node) {
  return node.op == Op::DynamicQuantize || node.op == Op::IntegerConv || node.op == Op::IntegerMatMul ||
         node.op == Op::LowBitMatMul || node.outputs[0].is(Fn::Quantize) || node.outputs[0].is(Fn::Dequantize);
}

Values expand_quantized(const Node& node, const Values& in) {
  if (node.op == Op::DynamicQuantize) return expand_dynamic_quantize(in[0]);
  if (node.op == Op::LowBitMatMul) return {expand_low_bit_matmul(node, in)};
  if (node.outputs[0].is(Fn::Quantize)) return {saturated(in[0] / in[1], in[2])};
  if (node.outputs[0].is(Fn::Dequantize)) return {centered(in[0], in[2]) * in[1]};
  const Value x = centered(in[0], in[kInputZeroSlot]);
  if (node.op == Op::IntegerMatMul) return {exact_matmul(x, centered(in[1], in[kWeightZerosSlot]))};
  const Value filters = centered(in[1], reshape(in[kWeightZerosSlot], {in[1].dim(0), 1, 1, 1}));
  return {exact_conv(x, filters, node.attrs<IntegerAttrs>(), node.outputs[0].shape())};
}

}  // namespace burnish
