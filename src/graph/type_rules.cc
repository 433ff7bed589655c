#include "graph/type_rules.h"

#include <algorithm>
#include <bit>

#include "base/chain.h"
#include "base/error.h"
#include "base/numbers.h"
#include "graph/quantized.h"

namespace burnish {
namespace {

using Types = std::vector<Type>;

Type floats(Dims shape) { return {DType::Float32, std::move(shape)}; }

std::string describe(const Type& type) { return fmt::format("{} {}", name_of(type.dtype), to_string(type.shape)); }

void expect_type(Value value, const Type& type, const char* role) {
  if (value && value.type() != type) fail("{} is {}, but must be {}", role, describe(value.type()), describe(type));
}

void expect_floats(Value value, int64_t min_rank, int64_t max_rank, const char* role) {
  if (value.dtype() != DType::Float32) fail("{} is {}, but only float32 works here", role, name_of(value.dtype()));
  if (value.rank() < min_rank || value.rank() > max_rank) {
    fail("{} has the shape {}, but needs {} axes", role, to_string(value.shape()), min_rank);
  }
}

void expect_same_dtype(Value a, Value b) {
  if (a.dtype() != b.dtype()) fail("the types {} and {} differ", name_of(a.dtype()), name_of(b.dtype()));
}

void expect_arithmetic(Value x) { require(x.dtype() != DType::Float16, "float16 must be cast before arithmetic"); }

void expect_broadcast(const Dims& from, const Dims& to) {
  if (broadcast_shapes(from, to) != to) fail("{} does not broadcast to {}", to_string(from), to_string(to));
}

void expect_axis(int64_t axis, Value x) {
  require(axis >= 0 && axis < x.rank(), "axis {} is out of range for a tensor with {} axes", axis, x.rank());
}

// Movement.

Type reshape_type(Value x, const Dims& shape) {
  if (element_count(shape) != x.size()) fail("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
  return {x.dtype(), shape};
}

Type transpose_type(Value x, const Axes& order) {
  const Axes all = axis_range(0, x.rank());
  if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end())) {
    fail("{} is not an order of the axes of {}", to_string(order), to_string(x.shape()));
  }
  return {x.dtype(), permuted(x.shape(), order)};
}

void expect_inside(const SliceAttrs& where, const Dims& part, const Dims& whole) {
  const size_t rank = whole.size();
  bool inside = where.starts.size() == rank && where.steps.size() == rank && part.size() == rank;
  const bool empty = element_count(part) == 0;
  for (size_t axis = 0; inside && !empty && axis < rank; ++axis) {
    const Dim first = where.starts[axis];
    const Dim reach = (part[axis] - 1) * where.steps[axis];
    int64_t unwrapped = 0;
    inside = first >= 0 && first < whole[axis] && where.steps[axis] != 0 &&
             !__builtin_mul_overflow(part[axis].example() - 1, where.steps[axis], &unwrapped) && reach >= -first &&
             reach < whole[axis] - first;
  }
  if (!inside) fail("a part {} at {} is outside {}", to_string(part), to_string(where.starts), to_string(whole));
}

Type concat_type(const Values& parts, int64_t axis) {
  Type result = parts[0].type();
  expect_axis(axis, parts[0]);
  Dim total = 0;
  for (const Value part : parts) {
    expect_same_dtype(parts[0], part);
    if (part.rank() == parts[0].rank()) total += result.shape[axis] = part.shape()[axis];
    if (part.shape() != result.shape) {
      fail("cannot join {} and {} along axis {}", to_string(parts[0].shape()), to_string(part.shape()), axis);
    }
  }
  result.shape[axis] = total;
  return result;
}

Type gather_type(Value x, Value indices, int64_t axis) {
  expect_axis(axis, x);
  if (indices.dtype() != DType::Int64) fail("indices must be integers, not {}", name_of(indices.dtype()));
  require(x.shape()[axis] > 0 || indices.size() == 0, "cannot index an empty axis");
  Dims shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return {x.dtype(), shape};
}

// Arithmetic.

bool accepts(Fn fn, DType dtype) {
  if (dtype == DType::Float16) return false;
  if (fn == Fn::Not || (fn >= Fn::And && fn <= Fn::Xor)) return !is_float(dtype);
  if (fn == Fn::ShiftLeft || fn == Fn::ShiftRight) return is_integer(dtype);
  if ((fn >= Fn::Floor && fn <= Fn::Activate) || fn == Fn::ActivateGrad) return is_float(dtype);
  return fn >= Fn::Equal || dtype != DType::Bool;
}

Type map_type(const MapAttrs& attrs, const Values& inputs) {
  const Fn fn = attrs.fn;
  require(fn != Fn::Literal && inputs.size() == arity(fn), "{} takes {} operands", name_of(fn), arity(fn));
  const Value last = inputs.back();
  if (fn == Fn::Cast || fn == Fn::BitCast) {
    require(fn == Fn::Cast || size_of(attrs.dtype) == size_of(last.dtype()), "a bit cast needs types of one size");
    return {attrs.dtype, last.shape()};
  }
  if (fn == Fn::Quantize || fn == Fn::Dequantize) {
    const bool fits = fn == Fn::Quantize ? inputs[0].dtype() == DType::Float32 && last.dtype() == DType::UInt8
                                         : inputs[0].dtype() == last.dtype() && is_byte(last.dtype());
    require(fits && inputs[1].dtype() == DType::Float32, "{} takes float32 and bytes of one type", name_of(fn));
    return {attrs.dtype, broadcast_shapes(broadcast_shapes(inputs[0].shape(), inputs[1].shape()), last.shape())};
  }
  if (!accepts(fn, last.dtype())) fail("{} does not take {}", name_of(fn), name_of(last.dtype()));
  Dims shape = last.shape();
  for (size_t i = 0; i + 1 < inputs.size(); ++i) {
    if (fn == Fn::Select && i == 0) {
      require(inputs[0].dtype() == DType::Bool, "a condition must be bool");
    } else {
      expect_same_dtype(inputs[i], last);
    }
    shape = broadcast_shapes(inputs[i].shape(), shape);
  }
  return {attrs.dtype, shape};
}

Types pointwise_types(const PointwiseAttrs& attrs, const Values& inputs) {
  for (const Value input : inputs) expect_broadcast(input.shape(), attrs.shape);
  Types types;
  for (const int result : attrs.formula.results) {
    const bool is_input = result < inputs.size();
    types.push_back(
        {is_input ? inputs[result].dtype() : attrs.formula.instructions[result - inputs.size()].dtype, attrs.shape});
    if (types.size() + attrs.summed_results <= attrs.formula.results.size()) continue;
    std::fill(types.back().shape.begin() + attrs.sum_begin, types.back().shape.begin() + attrs.sum_end, 1);
  }
  return types;
}

Type reduce_type(Value x, const Axes& axes) {
  expect_arithmetic(x);
  Type result = x.type();
  for (const int64_t axis : axes) {
    expect_axis(axis, x);
    result.shape[axis] = 1;
  }
  return result;
}

Types top_k_types(Value x, Dim k) {
  expect_arithmetic(x);
  require(k >= 0 && k <= x.dim(-1), "cannot take {} of {} elements", k, x.dim(-1));
  Dims shape = x.shape();
  shape.back() = k;
  return {{x.dtype(), shape}, {DType::Int64, shape}};
}

Types with_epilogue(const Type& product, const Epilogue& epilogue, const Values& inputs) {
  expect_type(inputs[kBiasSlot], floats({product.shape.back()}), "the bias");
  expect_type(inputs[kResidualSlot], product, "the residual");
  expect_type(inputs[kSavedActivationSlot], product, "the saved activation");
  return Types(epilogue.saves_preactivation ? 2 : 1, product);
}

Type matmul_type(Value a, Value b) {
  expect_same_dtype(a, b);
  if (!accepts(Fn::Mul, a.dtype())) fail("cannot multiply matrices of {}", name_of(a.dtype()));
  if (a.rank() < 2 || b.rank() < 2 || a.dim(-1) != b.dim(-2)) {
    fail("cannot multiply the matrices {} and {}", to_string(a.shape()), to_string(b.shape()));
  }
  Dims shape = broadcast_shapes({a.shape().begin(), a.shape().end() - 2}, {b.shape().begin(), b.shape().end() - 2});
  shape.insert(shape.end(), {a.dim(-2), b.dim(-1)});
  return {a.dtype(), shape};
}

// Images.

Dim slide(const Window& window, Dim input) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  const auto within = [](int64_t value, int64_t least) { return value >= least && value <= kLimit; };
  require(within(window.size, 1) && within(window.stride, 1) && within(window.dilation, 1),
          "a kernel's size, stride and dilation must be from 1 to 2^30");
  require(within(window.pad_before, 0) && within(window.pad_after, 0) && within(window.overhang, 0),
          "pads must be from 0 to 2^30");
  return window.output_size(input);
}

Type slid_type(const Dims& x, const Window& rows, const Window& columns, Dim channels) {
  return floats({x[0], slide(rows, x[1]), slide(columns, x[2]), channels});
}

Type conv_type(const Dims& x, const Dims& filters, const ConvAttrs& attrs) {
  if (attrs.groups < 1 || filters[0] % attrs.groups != 0 || x[3] % attrs.groups != 0 ||
      filters[1] != x[3] / attrs.groups) {
    fail("filters {} in {} groups do not fit {} input channels", to_string(filters), attrs.groups, x[3]);
  }
  if (filters[2] != attrs.rows.size || filters[3] != attrs.columns.size) {
    fail("filters {} do not fit a kernel of {}x{}", to_string(filters), attrs.rows.size, attrs.columns.size);
  }
  return slid_type(x, attrs.rows, attrs.columns, filters[0]);
}

Types conv_types(Op op, const ConvAttrs& attrs, const Values& in) {
  expect_floats(in[0], 4, 4, "a convolution's input");
  expect_floats(in[1], 4, 4, "a convolution's second input");
  if (op == Op::Conv) return with_epilogue(conv_type(in[0].shape(), in[1].shape(), attrs), attrs.epilogue, in);
  require(attrs.groups >= 1 && attrs.groups <= INT32_MAX, "a convolution cannot have {} groups", attrs.groups);
  if (op == Op::ConvInputGrad) {
    const Type x = floats({in[0].dim(0), attrs.height, attrs.width, in[1].dim(1) * attrs.groups});
    element_count(x.shape);
    expect_type(in[0], conv_type(x.shape, in[1].shape(), attrs), "a transposed convolution's input");
    return with_epilogue(x, attrs.epilogue, in);
  }
  const Type filters = floats({in[1].dim(3), in[0].dim(3) / attrs.groups, attrs.rows.size, attrs.columns.size});
  expect_type(in[1], conv_type(in[0].shape(), filters.shape, attrs), "a convolution's gradient");
  return {filters};
}

Type pool_type(Op op, const PoolAttrs& attrs, const Values& in) {
  if (op == Op::Pool && attrs.kind == PoolKind::Max && in[0].dtype() == DType::UInt8 && in[0].rank() == 4) {
    return {DType::UInt8, slid_type(in[0].shape(), attrs.rows, attrs.columns, in[0].dim(3)).shape};
  }
  expect_floats(in[0], 4, 4, "a pool's input");
  if (op == Op::Pool) return slid_type(in[0].shape(), attrs.rows, attrs.columns, in[0].dim(3));
  Type x = floats({in[0].dim(0), attrs.height, attrs.width, in[0].dim(3)});
  expect_type(in[0], slid_type(x.shape, attrs.rows, attrs.columns, x.shape[3]), "a pool's gradient");
  expect_type(in[1], x, "a pool's input");
  return x;
}

// Quantized models.

Type integer_layer_type(Op op, const IntegerAttrs& attrs, const Values& in) {
  const Value x = in[0];
  const Value weights = in[1];
  require(x.dtype() == DType::UInt8 && is_byte(weights.dtype()), "{} takes bytes", name_of(op));
  Dims shape = x.shape();
  if (op == Op::IntegerConv) {
    require(x.rank() == 4 && weights.rank() == 4, "a convolution's operands need 4 axes");
    shape = conv_type(shape, weights.shape(), {attrs.rows, attrs.columns, attrs.groups}).shape;
  } else if (x.rank() >= 2 && weights.rank() == 2 && x.dim(-1) == weights.dim(0)) {
    shape.back() = weights.dim(1);
  } else {
    fail("cannot multiply the matrices {} and {}", to_string(shape), to_string(weights.shape()));
  }
  expect_type(in[kInputZeroSlot], {DType::UInt8, {}}, "the input's zero point");
  expect_type(in[kWeightZerosSlot], {weights.dtype(), {shape.back()}}, "the weights' zero point");
  expect_type(in[kScaleSlot], floats({shape.back()}), "the scale");
  expect_type(in[kIntegerBiasSlot], floats({shape.back()}), "the bias");
  expect_type(in[kIntegerResidualSlot], {attrs.epilogue.residual ? DType::UInt8 : DType::Float32, shape},
              "the residual");
  expect_type(in[kTableSlot], {DType::UInt8, {256}}, "the table");
  return {!in[kScaleSlot] ? DType::Int32 : attrs.epilogue.result ? DType::UInt8 : DType::Float32, shape};
}

Types low_bit_types(const LowBitAttrs& attrs, const Values& in) {
  const Value x = in[0];
  const Value choices = in[kChoicesSlot];
  expect_floats(x, 1, kMaxRank, "what is multiplied");
  require((attrs.bits == 2 || attrs.bits == 4 || attrs.bits == 8) && attrs.block >= 16 &&
              std::has_single_bit(static_cast<uint64_t>(attrs.block)),
          "weights cannot have {} bits in blocks of {}", attrs.bits, attrs.block);
  Dims shape(x.shape().begin(), x.shape().end() - 1);
  expect_type(choices, {DType::Int64, shape}, "the choice of matrices");

  Dims blocks = {in[kLevelsSlot].dim(-3), ceil_div(x.dim(-1), attrs.block)};
  shape.push_back(blocks[0]);
  if (choices) blocks.insert(blocks.begin(), in[kLevelsSlot].dim(0));
  const auto float_or = [&](DType other, Value given) {
    return given && given.dtype() == other ? Type{other, blocks} : floats(blocks);
  };
  expect_type(in[kBlockScalesSlot], float_or(DType::Float16, in[kBlockScalesSlot]), "the tensor of scales");
  expect_type(in[kBlockZerosSlot], float_or(DType::UInt8, in[kBlockZerosSlot]), "the tensor of zero points");
  blocks.emplace_back(attrs.block / 8 * attrs.bits);
  expect_type(in[kLevelsSlot], {DType::UInt8, blocks}, "the tensor of levels");
  return with_epilogue(floats(shape), attrs.epilogue, in);
}

// Norms and attention.

Types chain_types(const Chain& chain) {
  Types types;
  for (int output = 0; output < chain.outputs; ++output) types.push_back(floats(chain.values[chain.inputs + output]));
  return types;
}

Types norm_types(Op op, const Values& in) {
  expect_floats(in[0], 1, kMaxRank, "a norm's input");
  const Type x = in[0].type();
  const Type vector = floats({in[0].dim(-1)});
  const bool is_gradient = op == Op::BatchNormGrad || op == Op::LayerNormGrad;
  const bool has_residual = op == Op::BatchNorm || op == Op::LayerNormGrad;
  for (size_t slot = 1; slot < in.size(); ++slot) {
    const bool is_full = (is_gradient && slot == 1) || (has_residual && slot == 3);
    expect_type(in[slot], is_full ? x : vector, "a norm's operand");
  }
  if (op == Op::LayerNorm) return {x};
  return {x, vector, vector};
}

Types attention_types(Value q, Value k, Value v, Value mask) {
  for (const Value operand : {q, k, v}) expect_floats(operand, 4, 4, "an input of attention");
  expect_type(k, floats({q.dim(0), k.dim(1), q.dim(2), q.dim(3)}), "attention's keys");
  expect_type(v, floats({q.dim(0), k.dim(1), q.dim(2), v.dim(3)}), "attention's values");
  if (mask) {
    expect_floats(mask, 4, 4, "attention's mask");
    expect_broadcast(mask.shape(), {q.dim(0), q.dim(2), q.dim(1), k.dim(1)});
  }
  return {floats({q.dim(0), q.dim(1), q.dim(2), v.dim(3)}), floats({q.dim(0), q.dim(2), q.dim(1)})};
}

Types attention_grad_types(const Values& in) {
  const Types forward = attention_types(in[1], in[2], in[3], in[4]);
  expect_type(in[0], forward[0], "attention's gradient");
  expect_type(in[5], forward[0], "attention's result");
  expect_type(in[6], forward[1], "attention's log-sum-exp");
  return {in[1].type(), in[2].type(), in[3].type()};
}

Types scan_types(const ScanAttrs& attrs, const Values& in) {
  const Graph& body = *attrs.body;
  require(body.inputs().size() == in.size() && body.outputs().size() >= attrs.carries,
          "a loop's body does not fit its operands");
  const auto whole = [&](Type type) {
    if (attrs.shares > 1) type.shape[0] = type.shape[0] * attrs.shares;
    return type;
  };
  const auto stacked = [&](const Type& entry) {
    Type type = whole(entry);
    type.shape.insert(type.shape.begin(), attrs.length);
    return type;
  };
  for (int i = 0; i < in.size(); ++i) {
    const Type& type = body.inputs()[i].type();
    const bool is_invariant = i >= attrs.carries + attrs.sequences;
    expect_type(in[i],
                is_invariant        ? (attrs.splits_invariants ? whole(type) : type)
                : i < attrs.carries ? whole(type)
                                    : stacked(type),
                "a loop's operand");
  }
  Types types;
  for (const Value output : body.outputs()) {
    const bool is_carry = types.size() < attrs.carries;
    if (is_carry) expect_type(output, body.inputs()[types.size()].type(), "a value that a loop carries");
    types.push_back(is_carry ? whole(output.type()) : stacked(output.type()));
  }
  return types;
}

bool may_be_absent(Op op, size_t slot) {
  switch (op) {
    case Op::MatMul:
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::LayerNormGrad: return slot >= 2;
    case Op::Requantize:
    case Op::PoolGrad:
    case Op::LayerNorm: return slot >= 1;
    case Op::BatchNorm:
    case Op::Attention: return slot == 3;
    case Op::AttentionGrad: return slot == 4;
    case Op::IntegerConv:
    case Op::IntegerMatMul: return slot >= kScaleSlot;
    case Op::LowBitMatMul: return slot > kLevelsSlot && slot != kBlockScalesSlot;
    default: return false;
  }
}

}  // namespace

size_t operand_slots(Op op) {
  switch (op) {
    case Op::Input:
    case Op::Constant:
    case Op::SizeTable:
    case Op::Concat:
    case Op::Map:
    case Op::Pointwise:
    case Op::HostCall:
    case Op::Chain:
    case Op::Scan: return 0;
    case Op::Pad:
    case Op::Gather:
    case Op::ConvFilterGrad:
    case Op::Lookup:
    case Op::ByteMap:
    case Op::PoolGrad: return 2;
    case Op::Scatter:
    case Op::LayerNorm: return 3;
    case Op::BatchNorm:
    case Op::LayerNormGrad:
    case Op::Requantize:
    case Op::Attention: return 4;
    case Op::MatMul:
    case Op::Conv:
    case Op::ConvInputGrad: return 5;
    case Op::BatchNormGrad: return 6;
    case Op::AttentionGrad: return 7;
    case Op::IntegerConv:
    case Op::IntegerMatMul: return kTableSlot + 1;
    case Op::LowBitMatMul: return kChoicesSlot + 1;
    default: return 1;
  }
}

std::vector<Type> infer_types(Op op, const Attributes& attributes, const Values& in) {
  for (size_t slot = 0; slot < in.size(); ++slot) {
    if (!in[slot] && !may_be_absent(op, slot)) fail("{} lacks an operand", name_of(op));
  }
  switch (op) {
    case Op::Input: return {{std::get<InputAttrs>(attributes).dtype, std::get<InputAttrs>(attributes).shape}};
    case Op::Constant: {
      const Tensor& tensor = std::get<ConstantAttrs>(attributes).tensor;
      require(static_cast<bool>(tensor), "a constant has no elements");
      return {{tensor.dtype(), tensor.shape()}};
    }
    case Op::SizeTable: return {std::get<SizeTableAttrs>(attributes).type};
    case Op::Random:
      expect_type(in[0], {DType::Int64, {}}, "a seed");
      return {floats(std::get<RandomAttrs>(attributes).shape)};
    case Op::Reshape: return {reshape_type(in[0], std::get<ShapeAttrs>(attributes).shape)};
    case Op::Broadcast:
      expect_broadcast(in[0].shape(), std::get<ShapeAttrs>(attributes).shape);
      return {{in[0].dtype(), std::get<ShapeAttrs>(attributes).shape}};
    case Op::Transpose: return {transpose_type(in[0], std::get<AxesAttrs>(attributes).axes)};
    case Op::Slice: {
      const auto& part = std::get<SliceAttrs>(attributes);
      expect_inside(part, part.shape, in[0].shape());
      return {{in[0].dtype(), part.shape}};
    }
    case Op::Pad: {
      const auto& where = std::get<SliceAttrs>(attributes);
      expect_inside(where, in[0].shape(), where.shape);
      expect_type(in[1], {in[0].dtype(), {}}, "the value to pad with");
      return {{in[0].dtype(), where.shape}};
    }
    case Op::Concat:
      require(!in.empty(), "there is nothing to join");
      return {concat_type(in, std::get<AxisAttrs>(attributes).axis)};
    case Op::Copy: return {in[0].type()};
    case Op::Gather: return {gather_type(in[0], in[1], std::get<AxisAttrs>(attributes).axis)};
    case Op::Scatter:
      expect_type(in[2], gather_type(in[0], in[1], std::get<CombineAttrs>(attributes).axes.at(0)), "the update");
      return {in[0].type()};
    case Op::Map: return {map_type(std::get<MapAttrs>(attributes), in)};
    case Op::Pointwise: return pointwise_types(std::get<PointwiseAttrs>(attributes), in);
    case Op::Reduce: return {reduce_type(in[0], std::get<CombineAttrs>(attributes).axes)};
    case Op::Cumulate: reduce_type(in[0], std::get<CombineAttrs>(attributes).axes); return {in[0].type()};
    case Op::TopK: return top_k_types(in[0], std::get<TopKAttrs>(attributes).k);
    case Op::MatMul: return with_epilogue(matmul_type(in[0], in[1]), std::get<Epilogue>(attributes), in);
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvFilterGrad: return conv_types(op, std::get<ConvAttrs>(attributes), in);
    case Op::Pool:
    case Op::PoolGrad: return {pool_type(op, std::get<PoolAttrs>(attributes), in)};
    case Op::BatchNorm:
    case Op::BatchNormGrad:
    case Op::LayerNorm:
    case Op::LayerNormGrad: return norm_types(op, in);
    case Op::Softmax: expect_floats(in[0], 1, kMaxRank, "a softmax's input"); return {in[0].type()};
    case Op::Attention: return attention_types(in[0], in[1], in[2], in[3]);
    case Op::AttentionGrad: return attention_grad_types(in);
    case Op::DynamicQuantize:
      expect_floats(in[0], 0, kMaxRank, "what is quantized");
      return {{DType::UInt8, in[0].shape()}, floats({}), {DType::UInt8, {}}};
    case Op::IntegerConv:
    case Op::IntegerMatMul: return {integer_layer_type(op, std::get<IntegerAttrs>(attributes), in)};
    case Op::Lookup:
    case Op::ByteMap: return {{DType::UInt8, in[0].shape()}};
    case Op::Requantize:
      return {{std::get<ByteArithmeticAttrs>(attributes).result ? DType::UInt8 : DType::Float32, in[0].shape()}};
    case Op::ByteSum: return {floats({in[0].dim(0), 1, in[0].dim(2)})};
    case Op::LowBitMatMul: return low_bit_types(std::get<LowBitAttrs>(attributes), in);
    case Op::HostCall: return std::get<HostCallAttrs>(attributes).results;
    case Op::Chain: return chain_types(*std::get<ChainAttrs>(attributes).chain);
    case Op::Scan: break;
  }
  return scan_types(std::get<ScanAttrs>(attributes), in);
}

}  // namespace burnish
