// Quantized operators. They have no gradient. Those on 8 bits become primitives, which passes can recognize.
#include "graph/quantized.h"
#include "lower/arrays.h"
#include "lower/ops/microsoft/domain.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

std::pair<double, double> range_of(ElementType type) {
  switch (type) {
    case ElementType::UInt4: return {0, 15};
    case ElementType::Int4: return {-8, 7};
    case ElementType::UInt8: return {0, 255};
    case ElementType::Int8: return {-128, 127};
    case ElementType::UInt16: return {0, 65535};
    case ElementType::Int16: return {-32768, 32767};
    default: fail("it cannot quantize to {}", onnx::name_of(type));
  }
}

Value as_float(Value x) { return cast(x, DType::Float32); }

/// `steps` counts multiples of the scale.
Value saturate(Value steps, Value zero_point, ElementType type) {
  const auto [low, high] = range_of(type);
  const Value rounded = map(Fn::Round, {steps});
  return cast(clamp(zero_point ? rounded + cast(zero_point, rounded.dtype()) : rounded, low, high), working_type(type));
}

/// A scale or a zero point that is one number, or one for each index of an axis of x, shaped to broadcast to x.
Value per_axis(Value parameter, Value x, int64_t axis) {
  if (!parameter || parameter.size() == 1) return parameter ? as_scalar(parameter) : parameter;
  require(parameter.rank() == 1 && parameter.size() == x.dim(axis), "a scale or zero point must have 1 or {} numbers",
          x.dim(axis));
  return along_axis(parameter, axis, x.rank());
}

/// The same for the attributes of QuantizeLinear and DequantizeLinear, which may also ask for one in each block.
Value per_block(const Context& node, size_t index) {
  const Value x = node.input(0);
  const Value parameter = node.optional_input(index);
  const int64_t axis = node.integer("axis", 1);
  if (!parameter || parameter.size() == 1 || node.integer("block_size", 0) == 0) return per_axis(parameter, x, axis);
  const int64_t block = std::min<Dim>(node.count("block_size"), std::max<Dim>(x.dim(axis), 1));
  const int64_t place = normalize_axis(axis, x.rank());
  Dims blocks = x.shape();
  blocks[place] = ceil_div(x.dim(axis), block);
  if (parameter.shape() != blocks)
    fail("a scale or zero point for its blocks must have the shape {}", to_string(blocks));
  return slice(repeat_each(parameter, place, block), place, 0, x.dim(axis));
}

/// The same for the rows (-2) or the columns (-1) of matrices, which may also differ from matrix to matrix.
Value per_line(Value parameter, Value matrices, int64_t axis) {
  return parameter && parameter.rank() > 1 ? parameter : per_axis(parameter, matrices, axis);
}

Value bytes_input(const Context& node, size_t index) {
  const Value x = node.input(index);
  require(is_byte(x.dtype()), "input {} must be int8 or uint8", index);
  return x;
}

/// An absent zero point is 0.
Value zero_point_of(Value bytes, Value given) {
  require(!given || given.dtype() == bytes.dtype(), "a zero point must have the type of its tensor");
  return given ? given : scalar_like(bytes, 0);
}

/// `a_zero` may be absent.
Value matmul_sums(const Context& node, Value a, Value a_zero, size_t b_index, size_t b_zero) {
  const Value b = bytes_input(node, b_index);
  require(a.rank() > 0 && b.rank() > 0, "a scalar is no matrix");
  const Value rows = a.rank() == 1 ? unsqueeze(a, 0) : a;
  const Value columns = b.rank() == 1 ? unsqueeze(b, 1) : b;
  Value sums = integer_matmul(rows, zero_point_of(a, per_line(a_zero, rows, -2)), columns,
                              zero_point_of(b, per_line(node.optional_input(b_zero), columns, -1)));
  if (a.rank() == 1) sums = squeeze(sums, -2);
  return b.rank() == 1 ? squeeze(sums, -1) : sums;
}

Value conv_sums(const Context& node, Value x, size_t x_zero, size_t w_index, size_t w_zero) {
  const Value filters = bytes_input(node, w_index);
  const Value zero = zero_point_of(x, node.optional_input(x_zero));
  require(zero.size() == 1, "the input's zero point must be one number");
  return convolve_bytes(node, x, as_scalar(zero), filters,
                        zero_point_of(filters, per_axis(node.optional_input(w_zero), filters, 0)));
}

/// The last step of QLinearMatMul and QLinearConv, whose output's scale and zero point are inputs 6 and 7.
Value requantize(const Context& node, Value sums, Value scale) {
  const Value zero_point = as_scalar(node.input(7));
  require(is_byte(zero_point.dtype()), "input 7 must be int8 or uint8");
  return quantize(sums * scale, as_scalar(node.input(6)), zero_point);
}

ElementType quantized_type(const NodeInfo& node, size_t /*output*/) {
  return node.has_input(2) ? node.input_type(2) : type_attribute(node, "output_dtype", ElementType::UInt8);
}

Value lower_quantize_linear(const Context& node) {
  const ElementType precision = type_attribute(node, "precision", node.input_type(1));
  const bool is_other_float =
      precision == ElementType::Float16 || precision == ElementType::BFloat16 || precision == ElementType::Float64;
  const auto rounded = [&](Value x) { return is_other_float ? cast_to(x, precision) : as_float(x); };
  require(node.has_input(1), "it needs a scale");
  const Value zero_point = per_block(node, 2);
  // Where the model leaves a type undeclared, the value has it.
  const ElementType declared = quantized_type(node, 0);
  const ElementType type = declared != ElementType::Undefined ? declared : onnx::to_element_type(zero_point.dtype());
  const Value x = rounded(node.input(0));
  const Value scale = rounded(per_block(node, 1));
  if (is_other_float || (type != ElementType::UInt8 && type != ElementType::Int8)) {
    return saturate(rounded(x / scale), zero_point, type);
  }
  return quantize(x, scale, zero_point ? zero_point : scalar(node.graph(), working_type(type), 0));
}

ElementType dequantized_type(const NodeInfo& node, size_t /*output*/) {
  return type_attribute(node, "output_dtype", node.input_type(1));
}

Value lower_dequantize_linear(const Context& node) {
  require(node.has_input(1), "it needs a scale");
  const Value x = node.input(0);
  const Value scale = as_float(per_block(node, 1));
  const Value zero_point = per_block(node, 2);
  if (is_byte(x.dtype())) return dequantize(x, scale, zero_point_of(x, zero_point));
  return (zero_point ? as_float(x) - as_float(zero_point) : as_float(x)) * scale;
}

ElementType dynamic_types(const NodeInfo& /*node*/, size_t output) {
  return output == 1 ? ElementType::Float32 : ElementType::UInt8;
}

Values lower_dynamic_quantize_linear(const Context& node) { return dynamic_quantize(node.input(0)); }

Value lower_matmul_integer(const Context& node) {
  return matmul_sums(node, bytes_input(node, 0), node.optional_input(2), 1, 3);
}

Value lower_qlinear_matmul(const Context& node) {
  const Value scale = per_line(node.input(1), node.input(0), -2) * per_line(node.input(4), node.input(3), -1);
  if (node.input(3).is_constant())
    return requantize(node, as_float(matmul_sums(node, bytes_input(node, 0), node.optional_input(2), 3, 5)), scale);
  // No integer kernel takes two activations, and float32 is close enough for sums that are rounded to bytes.
  const auto centered = [&](size_t index, int64_t axis) {
    const Value x = bytes_input(node, index);
    return dequantize(x, scalar_like(scale, 1), zero_point_of(x, per_line(node.optional_input(index + 2), x, axis)));
  };
  return requantize(node, numpy_matmul(centered(0, -2), centered(3, -1)), scale);
}

Value lower_conv_integer(const Context& node) { return conv_sums(node, bytes_input(node, 0), 2, 1, 3); }

Value lower_qlinear_conv(const Context& node) {
  // Only com.microsoft's has this attribute.
  const bool is_last = node.flag("channels_last");
  const Value x = bytes_input(node, 0);
  Value sums = as_float(conv_sums(node, is_last ? channels_first(x) : x, 2, 3, 5));
  if (const Value bias = node.optional_input(8)) {
    require(bias.size() == sums.dim(1), "the bias must have one number for each of the {} filters", sums.dim(1));
    sums = sums + along_axis(as_float(flatten(bias)), 1, sums.rank());
  }
  const Value y = requantize(node, sums, as_scalar(node.input(1)) * per_axis(node.input(4), sums, 1));
  return is_last ? channels_last(y) : y;
}

/// The graph optimizer does not tell the two scales apart, so either may be the one that varies by column.
Value scaled_sums(const Context& node, Value sums, Value a_scale, Value b_scale, size_t bias) {
  const Value y = as_float(sums) * (a_scale * b_scale);
  require(y.size() == sums.size(), "its scales do not fit the product");
  return plus_vector(node, bias, reshape(y, sums.shape()));
}

Value lower_matmul_integer_to_float(const Context& node) {
  require(node.input(2).rank() != 1 || node.input(2).size() == 1 || node.input(3).size() == 1,
          "only one of its scales may be a vector");
  return scaled_sums(node, matmul_sums(node, bytes_input(node, 0), node.optional_input(4), 1, 5), node.input(2),
                     node.input(3), 6);
}

Value lower_dynamic_quantize_matmul(const Context& node) {
  const Values a = dynamic_quantize(node.input(0));
  return scaled_sums(node, matmul_sums(node, a[0], a[2], 1, 3), a[1], node.input(2), 4);
}

constexpr Traits exact(TypeRule types) { return {.types = types, .differentiable = false}; }

const Family kQuantizationFamily("Quantization",
                                 {
                                     {"QuantizeLinear", lower_quantize_linear, exact(quantized_type)},
                                     {"DequantizeLinear", lower_dequantize_linear, exact(dequantized_type)},
                                     {"DynamicQuantizeLinear", lower_dynamic_quantize_linear, exact(dynamic_types)},
                                     {"MatMulInteger", lower_matmul_integer, exact(always<ElementType::Int32>)},
                                     {"QLinearMatMul", lower_qlinear_matmul, exact(like_input<7>)},
                                     {"ConvInteger", lower_conv_integer, exact(always<ElementType::Int32>)},
                                     {"QLinearConv", lower_qlinear_conv, exact(like_input<7>)},
                                 });

constexpr Traits exact_in_runtime(TypeRule types, size_t inputs, std::string_view attributes = "") {
  return {.types = types, .differentiable = false, .max_inputs = inputs, .attributes = attributes};
}

// ONNX Runtime's quantizer writes the first two for types that the model's opset lacks, or where it is asked to. Its
// graph optimizer writes the others.
const Family kRuntimeQuantizationFamily(
    "Quantization",
    {
        {"QuantizeLinear", lower_quantize_linear, exact_in_runtime(quantized_type, 3, "axis")},
        {"DequantizeLinear", lower_dequantize_linear, exact_in_runtime(dequantized_type, 3, "axis")},
        {"MatMulIntegerToFloat", lower_matmul_integer_to_float, exact_in_runtime(like_input<2>, 7)},
        {"DynamicQuantizeMatMul", lower_dynamic_quantize_matmul, exact_in_runtime(like_input<0>, 5)},
        {"QLinearConv", lower_qlinear_conv,
         exact_in_runtime(like_input<7>, 9, "auto_pad channels_last dilations group kernel_shape pads strides")},
    },
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
