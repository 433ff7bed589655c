#include "graph/ops.h"
#include "passes/patterns.h"

namespace burnish::passes {
namespace {

using IsShared = FunctionRef<bool(Value)>;

Value parameter_vector(Value value, Value like) {
  if (like.rank() == 0) return {};
  // A single number is broadcast to a vector, since an epilogue's bias has an element for each channel.
  if (value.size() == 1 && value.is_constant() && value.rank() <= like.rank() && like.rank() == 4) {
    return gather(reshape(value, {1}), full(value.graph(), DType::Int64, {like.dim(-1)}, 0), 0);
  }
  const Value vector = as_channel_vector(value, like);
  return vector && is_parameter(vector) ? vector : Value();
}

struct Biased {
  Value product;
  Value bias;
};

bool is_gemm(Value value) {
  return value.is(Op::Conv) || value.is(Op::ConvInputGrad) || (value.is(Op::MatMul) && value.operand(1).rank() == 2);
}

/// A MatMul or a convolution, with or without a bias, that nothing else reads.
Biased parse_layer(Value value, IsShared is_shared) {
  if (is_shared(value)) return {};
  if (is_gemm(value)) return {value};
  // A batch norm over tokens sees them flattened.
  if (value.is(Op::Reshape) && value.rank() > 0 && value.operand(0).rank() > 0 &&
      value.dim(-1) == value.operand(0).dim(-1)) {
    return parse_layer(value.operand(0), is_shared);
  }
  if (!value.is(Fn::Add)) return {};
  for (const size_t slot : {0, 1}) {
    const Value product = value.operand(slot);
    if (!is_gemm(product) || is_shared(product)) continue;
    if (const Value bias = parameter_vector(value.operand(1 - slot), product)) return {product, bias};
  }
  return {};
}

Value scaled_weights(Value product, Value scale) {
  const Value weights = product.operand(1);
  if (product.is(Op::MatMul)) return weights * scale;
  if (product.is(Op::Conv)) return weights * reshape(scale, {-1, 1, 1, 1});
  const int64_t groups = product.node().attrs<ConvAttrs>().groups;
  const Value grouped = reshape(weights, {groups, weights.dim(0) / groups, weights.dim(1), -1});
  return reshape(grouped * reshape(scale, {groups, 1, -1, 1}), weights.shape());
}

}  // namespace

Value match_weight_scale(Value value, IsShared is_shared) {
  if (!value.is(Fn::Mul) && !value.is(Fn::Add)) return {};
  for (const size_t slot : {0, 1}) {
    const auto [product, bias] = parse_layer(value.operand(slot), is_shared);
    const Value vector = product ? parameter_vector(value.operand(1 - slot), value.operand(slot)) : Value();
    if (!vector) continue;
    if (value.is(Fn::Add)) return reshape(product + (bias ? bias + vector : vector), value.shape());
    // Folding a trainable scale into frozen weights would need the weight gradient, which freezing them is meant to
    // save.
    if (product.operand(1).is_constant() && !vector.is_constant()) continue;
    const Node& node = product.node();
    const Value scaled =
        value.graph().add(node.op, node.attributes, {node.inputs[0], scaled_weights(product, vector)})[0];
    return reshape(bias ? scaled + bias * vector : scaled, value.shape());
  }
  return {};
}

Value match_padded_conv(Value value) {
  if (!value.is(Op::Conv) || !value.operand(0).is(Op::Pad)) return {};
  const Value padded = value.operand(0);
  const Value x = padded.operand(0);
  const auto& where = padded.node().attrs<SliceAttrs>();
  if (padded.operand(1).uniform() != 0.0 || where.steps != Shape(4, 1) || x.dim(0) != padded.dim(0) ||
      x.dim(3) != padded.dim(3)) {
    return {};
  }
  const auto margin = [&](int64_t axis) { return padded.dim(axis) - x.dim(axis); };
  if (where.starts.is_open() || margin(1).is_open() || margin(2).is_open()) return {};
  ConvAttrs attrs = value.node().attrs<ConvAttrs>();
  for (const auto& [window, axis] : {std::pair(&attrs.rows, 1), std::pair(&attrs.columns, 2)}) {
    window->pad_before += where.starts[axis];
    window->pad_after += margin(axis) - where.starts[axis];
  }
  return conv(x, value.operand(1), attrs);
}

}  // namespace burnish::passes
