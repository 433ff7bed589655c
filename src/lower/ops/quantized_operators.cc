// What ONNX Runtime's quantizer writes beside QLinearConv and QLinearMatMul, in its QOperator format. Each operator is
// defined as its float namesake between DequantizeLinear and QuantizeLinear, and the passes make integer work of that.
#include "graph/quantized.h"
#include "lower/arrays.h"
#include "lower/ops/activations.h"
#include "lower/ops/microsoft/domain.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

/// Input `index` is the bytes, and the next two their scale and zero point. Those may be vectors along `axis`.
Value dequantized_input(const Context& node, size_t index, std::optional<int64_t> axis = {}) {
  const Value x = node.input(index);
  const Value zero = node.has_input(index + 2) ? node.input(index + 2) : scalar_like(x, 0);
  require(is_byte(x.dtype()) && zero.dtype() == x.dtype(), "input {} and its zero point must both be int8 or uint8",
          index);
  const auto shaped = [&](Value given) {
    if (!axis || given.size() == 1) return as_scalar(given);
    require(given.size() == x.dim(*axis), "a scale or zero point must have 1 or {} numbers", x.dim(*axis));
    return along_axis(flatten(given), *axis, x.rank());
  };
  return dequantize(x, shaped(node.input(index + 1)), shaped(zero));
}

/// Input `index` is the scale, and the next the zero point. The type is that of the input `like`.
Value quantized_output(const Context& node, Value y, size_t index, size_t like = 0) {
  const Value zero = node.has_input(index + 1) ? as_scalar(node.input(index + 1)) : scalar_like(node.input(like), 0);
  require(zero.dtype() == node.input(like).dtype() && is_byte(zero.dtype()),
          "its zero points must all be int8 or uint8");
  return quantize(y, as_scalar(node.input(index)), zero);
}

template <Fn kFunction>
Value lower_qlinear_binary(const Context& node) {
  return quantized_output(node, map(kFunction, {dequantized_input(node, 0), dequantized_input(node, 3)}), 6);
}

Value lower_qlinear_sigmoid(const Context& node) {
  return quantized_output(node, sigmoid(dequantized_input(node, 0)), 3);
}

Value lower_qlinear_leaky_relu(const Context& node) {
  return quantized_output(node, leaky_relu(dequantized_input(node, 0), node.real("alpha", 0.01F)), 3);
}

Value lower_qlinear_softmax(const Context& node) {
  const Value x = dequantized_input(node, 0);
  const int64_t axis = normalize_axis(node.integer("axis", -1), x.rank());
  // Before opset 13, Softmax works on all axes from `axis` on.
  const Value y = node.integer("opset") >= 13 ? softmax(x, axis) : softmax(merge_axes(x, axis, x.rank()), -1);
  return quantized_output(node, reshape(y, x.shape()), 3);
}

template <bool kIsGlobal>
Value lower_qlinear_average_pool(const Context& node) {
  const bool is_last = node.flag("channels_last");
  const Value given = dequantized_input(node, 0);
  const Value x = is_last ? channels_first(given) : given;
  const Value y = kIsGlobal ? mean(x, axis_range(2, 2 + std::ssize(spatial_sizes(x)))) : average_pool(node, x);
  return quantized_output(node, is_last ? channels_last(y) : y, 3);
}

Value lower_qlinear_concat(const Context& node) {
  require(node.input_count() % 3 == 2, "each of its tensors needs a scale and a zero point");
  Values parts;
  for (size_t index = 2; index < node.input_count(); index += 3) parts.push_back(dequantized_input(node, index));
  return quantized_output(node, concat(parts, node.integer("axis")), 0, 1);
}

Value lower_qlinear_where(const Context& node) {
  return quantized_output(node, select(node.input(0), dequantized_input(node, 1), dequantized_input(node, 4)), 7, 1);
}

Value lower_qgemm(const Context& node) {
  require(node.input(0).rank() == 2 && node.input(3).rank() == 2, "it takes two matrices");
  const Value a = dequantized_input(node, 0);
  const Value b = dequantized_input(node, 3, node.flag("transB") ? 0 : 1);
  Value y = matmul(node.flag("transA") ? transposed(a) : a, node.flag("transB") ? transposed(b) : b);
  if (const Value c = node.optional_input(6)) {
    require(broadcast_shapes(c.shape(), y.shape()) == y.shape(), "input 6 is larger than the product");
    y = y + cast(c, DType::Float32) * (as_scalar(node.input(1)) * flatten(node.input(4)));
  }
  y = y * node.real("alpha", 1);
  return node.has_input(7) ? quantized_output(node, y, 7, node.has_input(8) ? 8 : 0) : y;
}

ElementType qgemm_type(const NodeInfo& node, size_t /*output*/) {
  return node.has_input(7) ? node.input_type(node.has_input(8) ? 8 : 0) : ElementType::Float32;
}

constexpr Traits on_bytes(size_t inputs, std::string_view attributes = "", TypeRule types = like_input<0>) {
  return {.types = types, .differentiable = false, .max_inputs = inputs, .attributes = attributes};
}

const Family kQuantizedOperatorsFamily(
    "Quantization",
    {
        {"QLinearAdd", lower_qlinear_binary<Fn::Add>, on_bytes(8)},
        {"QLinearMul", lower_qlinear_binary<Fn::Mul>, on_bytes(8)},
        {"QLinearSigmoid", lower_qlinear_sigmoid, on_bytes(5)},
        {"QLinearLeakyRelu", lower_qlinear_leaky_relu, on_bytes(5, "alpha")},
        {"QLinearSoftmax", lower_qlinear_softmax, on_bytes(5, "axis opset")},
        {"QLinearGlobalAveragePool", lower_qlinear_average_pool<true>, on_bytes(5, "channels_last")},
        {"QLinearAveragePool", lower_qlinear_average_pool<false>,
         on_bytes(5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides")},
        {"QLinearConcat", lower_qlinear_concat, on_bytes(SIZE_MAX, "axis", like_input<1>)},
        {"QLinearWhere", lower_qlinear_where, on_bytes(9, "", like_input<1>)},
        {"QGemm", lower_qgemm, on_bytes(9, "alpha transA transB", qgemm_type)},
    },
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
