// The arithmetic between quantized layers that no epilogue and no table has taken.
#include <algorithm>
#include <utility>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/int8/quantization.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

using Kind = Activation::Kind;

/// With fewer channels, most of each vector would be empty.
constexpr int64_t kFewestChannels = 8;

/// [outer, length, inner], where the axes [begin, end) make the length.
Dims around_axes(const Dims& shape, int64_t begin, int64_t end) {
  return {element_count(shape, 0, begin), element_count(shape, begin, end), element_count(shape, end, shape.size())};
}

/// That shape of `whole`, if `part` is [outer, 1, inner] of it.
std::optional<Dims> repeating_shape(const Dims& whole, Dims part) {
  part.insert(part.begin(), whole.size() - part.size(), 1);
  const int64_t begin = std::mismatch(whole.begin(), whole.end(), part.begin()).first - whole.begin();
  const int64_t end = whole.rend() - std::mismatch(whole.rbegin(), whole.rend(), part.rbegin()).first;
  if (begin >= end || element_count(part, begin, end) != 1) return {};
  const Dims shape = around_axes(whole, begin, end);
  return shape[2] >= kFewestChannels ? std::optional(shape) : std::nullopt;
}

/// These two step from the result of such a node to its operand, and return what else it had.
Activation peel_activation(Value& value) {
  if (!value.is(Fn::Activate)) return {};
  return std::exchange(value, value.operand(0)).node().attrs<MapAttrs>().activation;
}

Value peel_smaller_operand(Value& value, Fn fn) {
  for (const size_t slot : {0, 1}) {
    if (value.is(fn) && value.operand(slot).shape() == value.shape() && value.operand(1 - slot).size() < value.size()) {
      return std::exchange(value, value.operand(slot)).operand(1 - slot);
    }
  }
  return {};
}

Value match_byte_map(Value value) {
  const std::optional<Quantization> result = quantization_of(value, Fn::Quantize);
  if (!result) return {};
  Value floats = value.operand(0);
  const Activation clamp = peel_activation(floats);
  if ((!floats.is(Fn::Add) && !floats.is(Fn::Mul)) || (clamp && clamp.kind != Kind::Clamp)) return {};
  const std::optional<Quantization> a = quantization_of(floats.operand(0), Fn::Dequantize);
  const std::optional<Quantization> b = quantization_of(floats.operand(1), Fn::Dequantize);
  if (!a || !b || floats.operand(0).shape() != floats.operand(1).shape()) return {};
  if (floats.is(Fn::Add) && !(adds_accurately(*a, *result) && adds_accurately(*b, *result))) return {};
  return value.graph().add(Op::ByteMap, ByteArithmeticAttrs{*a, *b, *result, clamp, floats.is(Fn::Mul)},
                           {floats.operand(0).operand(0), floats.operand(1).operand(0)})[0];
}

/// A gate, a batch norm, or an activation between scales for each channel, from bytes or to bytes.
Value match_by_channel(Value floats, std::optional<Quantization> result) {
  Value x = floats;
  const Value last_factor = peel_smaller_operand(x, Fn::Mul);
  const Activation activation = peel_activation(x);
  const Value term = peel_smaller_operand(x, Fn::Add);
  const Value factor = peel_smaller_operand(x, Fn::Mul);
  const std::optional<Quantization> of_x = quantization_of(x, Fn::Dequantize);
  Values operands = {{}, factor, term, last_factor};
  Dims row(x.rank(), 1);
  for (const Value operand : operands) row = operand ? broadcast_shapes(row, operand.shape()) : row;
  if (activation && x.rank() > 0 && element_count(row) == 1) row.back() = x.dim(-1);
  const std::optional<Dims> shape = repeating_shape(x.shape(), row);
  if (!shape || (!of_x && !result)) return {};
  for (Value& operand : operands) {
    if (operand) operand = reshape(broadcast_to(operand, row), {shape->front(), 1, shape->back()});
  }
  operands[0] = reshape(of_x ? x.operand(0) : x, *shape);
  const ByteArithmeticAttrs attrs{.a = of_x, .result = result, .activation = activation};
  return reshape(x.graph().add(Op::Requantize, attrs, operands)[0], floats.shape());
}

Value match_quantize(Value value) {
  const std::optional<Quantization> result = quantization_of(value, Fn::Quantize);
  if (!result) return {};
  if (const Value fused = match_by_channel(value.operand(0), result)) return fused;
  const Value row = reshape(value.operand(0), {1, 1, value.size()});
  return reshape(value.graph().add(Op::Requantize, ByteArithmeticAttrs{.result = result}, {row})[0], value.shape());
}

Value match_byte_sum(Value value) {
  if (!value.is(Op::Reduce) || value.node().attrs<CombineAttrs>().combine != Combine::Sum) return {};
  const Value x = value.operand(0);
  const std::optional<Quantization> of_x = quantization_of(x, Fn::Dequantize);
  const std::optional<Dims> shape = of_x ? repeating_shape(x.shape(), value.shape()) : std::nullopt;
  if (!shape || shape->at(1) > INT32_MAX / 255) return {};
  return reshape(value.graph().add(Op::ByteSum, ByteArithmeticAttrs{*of_x}, {reshape(x.operand(0), *shape)})[0],
                 value.shape());
}

}  // namespace

GraphPtr form_byte_arithmetic(const Graph& graph) {
  const Readers readers(graph);
  return rewrite(graph, [&](Graph& target, const Node& node, const Values& operands) {
    Values results = rebuild(target, node, operands);
    const Value value = results[0];
    if (value.is_constant() || value.size() == 0 || (node.op == Op::Reduce && operands[0].size() == 0)) return results;
    for (const auto match : {match_byte_map, match_quantize, match_byte_sum}) {
      if (const Value better = match(value)) return Values{better};
    }
    // A chain of floats ends where something other than a Map reads it.
    const auto is_map = [](const Node* reader) { return reader->op == Op::Map; };
    if (value.dtype() == DType::Float32 && !std::ranges::all_of(readers.of(node.outputs[0]), is_map)) {
      if (const Value fused = match_by_channel(value, std::nullopt)) return Values{fused};
    }
    return results;
  });
}

}  // namespace burnish::passes
