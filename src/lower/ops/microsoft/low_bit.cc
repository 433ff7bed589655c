// Weights of a few bits, with a scale for each block of them.
#include "graph/low_bit.h"

#include <bit>

#include "lower/arrays.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

int level_bits(const Context& node) {
  const int64_t bits = node.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "attribute bits cannot be {}", bits);
  return static_cast<int>(bits);
}

int64_t block_size(int64_t size) {
  require(size >= 16 && std::has_single_bit(static_cast<uint64_t>(size)), "block_size must be a power of 2 from 16 on");
  return size;
}

/// Files give these tensors flat as well.
Value shaped_input(const Context& node, size_t index, const Dims& shape) {
  if (node.input(index).size() != element_count(shape))
    fail("input {} must have the shape {}", index, to_string(shape));
  return reshape(node.input(index), shape);
}

/// One entry for each element, from one for each block along an axis that has `size`.
Value for_each_element(Value blocks, int64_t axis, int64_t block, Dim size) {
  require(blocks.dim(axis) == ceil_div(size, block), "it needs a scale for each block of {}", block);
  return slice(repeat_each(blocks, axis, std::min<Dim>(block, size)), axis, 0, size);
}

/// GPTQ may put a block's members anywhere along the depth, which `groups` then tells.
Value scattered_blocks_product(const Context& node, Value x, LowBitWeights weights, const LowBitAttrs& attrs,
                               Value groups) {
  const Dim depth = x.dim(-1);
  const Dims blocks{weights.levels.dim(0), weights.levels.dim(1)};
  const Value levels = slice(merge_axes(unpack_levels(weights.levels, attrs.bits), 1, 3), 1, 0, depth);
  if (groups.is_constant()) {
    // If each block has its full size, sorting the depth makes it the usual form.
    const Values sorted = top_k(cast(groups, DType::Int64), depth, 0, false);
    const Value misplaced = sum(abs(sorted[0] - iota(node.graph(), depth) / attrs.block), {0});
    if (node.host(misplaced).values<int64_t>()[0] == 0) {
      const Value in_order = pad_axis(gather(levels, sorted[1], 1), 1, 0, blocks[1] * attrs.block - depth, 0);
      weights.levels = pack_levels(split_axis(in_order, 1, {blocks[1], attrs.block}), attrs.bits);
      return low_bit_matmul(gather(x, sorted[1], -1), weights, attrs);
    }
  }
  const auto of_group = [&](Value given) { return gather(cast(reshape(given, blocks), x.dtype()), groups, 1); };
  const Value zeros = weights.zeros ? of_group(weights.zeros) : scalar_like(x, 1 << (attrs.bits - 1));
  return numpy_matmul(x, transposed((cast(levels, x.dtype()) - zeros) * of_group(weights.scales)));
}

Value lower_matmul_nbits(const Context& node) {
  enum : size_t { kX, kLevels, kScales, kZeros, kGroups, kBias };
  constexpr int64_t kInt8Accuracy = 4;
  const Value x = node.input(kX);
  const int64_t columns = node.count("N");
  const int64_t depth = node.count("K");
  const int64_t accuracy = node.integer("accuracy_level", 0);
  require(x.rank() > 0 && x.dim(-1) == depth, "its input's last axis must have the size K, {}", depth);
  require(accuracy >= 0 && accuracy <= kInt8Accuracy, "attribute accuracy_level cannot be {}", accuracy);
  const LowBitAttrs attrs{level_bits(node), block_size(node.count("block_size")), accuracy == kInt8Accuracy};
  // Empty weights stand for a projection that is left out, such as an adapter that is not loaded.
  if (node.input(kLevels).size() == 0) {
    Dims shape = x.shape();
    shape.back() = columns;
    return plus_vector(node, kBias, full(node.graph(), x.dtype(), shape, 0));
  }

  const int64_t blocks = ceil_div(depth, attrs.block);
  require(node.input(kScales).size() == columns * blocks, "it needs {} scales", columns * blocks);
  LowBitWeights weights{shaped_input(node, kLevels, {columns, blocks, attrs.block / 8 * attrs.bits}),
                        node.input(kScales)};
  if (const Value zeros = node.optional_input(kZeros); zeros && zeros.dtype() == DType::UInt8) {
    const Value packed = shaped_input(node, kZeros, {columns, ceil_div(blocks * attrs.bits, 8)});
    weights.zeros = slice(unpack_levels(packed, attrs.bits), 1, 0, blocks);
  } else if (zeros) {
    weights.zeros = shaped_input(node, kZeros, {columns, blocks});
  }
  if (!node.has_input(kGroups)) return plus_vector(node, kBias, low_bit_matmul(x, weights, attrs));
  const Value groups = slice(node.input(kGroups, 1), 0, 0, depth);
  return plus_vector(node, kBias, scattered_blocks_product(node, x, weights, attrs, groups));
}

std::string unsupported_in_matmul_nbits(const NodeInfo& node) {
  return unsupported_among(node, {}, {{"weight_prepacked"}});
}

/// Only the entries that are looked up are unpacked.
Value lower_gather_block_quantized(const Context& node) {
  const Value data = node.input(0);
  const int64_t axis = normalize_axis(node.integer("gather_axis", 0), data.rank());
  const int64_t blocked = normalize_axis(node.integer("quantize_axis", 1), data.rank());
  const int64_t block = block_size(node.count("block_size", 128));
  // Tensors of int4 and uint4 have come with a byte for each level.
  const bool is_packed = node.input_type(0) == ElementType::UInt8;
  const int bits = is_packed ? level_bits(node) : 8;
  require(bits == 8 || axis + 1 < data.rank(), "it cannot gather along the packed axis");

  // An index that is out of range gives zeros.
  const Dim count = data.dim(axis);
  const Value given = cast(node.input(1), DType::Int64);
  const Value is_valid = logical_and(greater_equal(given, -count), less(given, count));
  const Value indices = select(is_valid, select(less(given, 0.0), given + count, given), 0.0);
  const Value levels = cast(unpack_levels(gather(data, indices, axis), bits), DType::Float32);

  const Value scales = node.input(2, data.rank());
  require(blocked != axis || scales.dim(axis) == ceil_div(count, block), "it needs a scale for each block of {}",
          block);
  const auto looked_up = [&](Value blocks) {
    return gather(blocks, blocked == axis ? indices / block : indices, axis);
  };
  const auto spread = [&](Value blocks) {
    const int64_t place = blocked < axis ? blocked : blocked + indices.rank() - 1;
    const Value each = blocked == axis ? blocks : for_each_element(blocks, place, block, levels.dim(place));
    require(each.shape() == levels.shape(), "its scales and zero points do not fit its data");
    return each;
  };
  const Value own_scales = looked_up(scales);
  Value zeros = scalar_like(levels, is_packed ? 1 << (bits - 1) : 0);
  if (node.has_input(3)) {
    const Value unpacked = unpack_levels(looked_up(node.input(3, data.rank())), bits);
    zeros = spread(cast(bits == 8 ? unpacked : slice(unpacked, -1, 0, own_scales.dim(-1)), DType::Float32));
  }
  Dims valid_shape = indices.shape();
  valid_shape.resize(levels.rank() - axis, 1);
  return select(reshape(is_valid, valid_shape), (levels - zeros) * spread(own_scales), 0.0);
}

/// bitsandbytes' levels are not evenly spaced, and its blocks run on from one column into the next.
Value lower_matmul_bnb4(const Context& node) {
  // A float with two bits of exponent and one of mantissa, over its largest value.
  std::vector<double> values = {0, 0.0625, 8, 12, 4, 6, 2, 3, 0, -0.0625, -8, -12, -4, -6, -2, -3};
  for (double& value : values) value /= 12;
  const int64_t type = node.integer("quant_type");
  require(type == 0 || type == 1, "attribute quant_type cannot be {}", type);
  if (type == 1) {
    // NF4: quantiles of the normal distribution, from the paper on QLoRA.
    values = {-1,         -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
              0.07958030, 0.16093020,  0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,  1};
  }
  // The two numbers of each byte, of which the first is in the upper half.
  std::vector<double> pairs;
  for (int byte = 0; byte < 256; ++byte) pairs.insert(pairs.end(), {values[byte / 16], values[byte % 16]});
  const Dims shape{node.count("N"), node.count("K")};
  const Dim size = element_count(shape);
  const Value bytes = shaped_input(node, 1, {ceil_div(size, 2)});
  const Value numbers = flatten(gather(table(node.graph(), DType::Float32, {256, 2}, pairs), bytes, 0));
  const Value scales = for_each_element(flatten(node.input(2)), 0, block_size(node.count("block_size")), size);
  const Value weights = reshape(slice(numbers, 0, 0, size) * scales, shape);
  return numpy_matmul(node.input(0), node.flag("transB", true) ? transposed(weights) : weights);
}

// MatMulBnb4's training_mode only keeps a GPU from tuning its kernels.
const Family kLowBitFamily("Weights of a few bits",
                           {
                               {"MatMulNBits",
                                lower_matmul_nbits,
                                {.settings = inputs_at(2, 3),
                                 .unsupported_form = unsupported_in_matmul_nbits,
                                 .note = "2, 4 or 8 bits. `weight_prepacked` is refused.",
                                 .max_inputs = 6,
                                 .attributes = "K N accuracy_level bits block_size weight_prepacked"}},
                               {"GatherBlockQuantized",
                                lower_gather_block_quantized,
                                {.types = like_input<2>,
                                 .differentiable = false,
                                 .max_inputs = 4,
                                 .attributes = "bits block_size gather_axis quantize_axis"}},
                               {"MatMulBnb4",
                                lower_matmul_bnb4,
                                {.settings = inputs_at(2),
                                 .note = "Its weights are float32 in memory.",
                                 .max_inputs = 3,
                                 .attributes = "K N block_size quant_type training_mode transB"}},
                           },
                           kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
