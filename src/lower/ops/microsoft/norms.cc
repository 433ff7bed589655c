// Norms that have taken over the sum or the lookups before them, or the activation after them.
#include "base/function_ref.h"
#include "graph/quantized.h"
#include "lower/arrays.h"
#include "lower/ops/microsoft/domain.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

constexpr float kBertEpsilon = 1e-12F;

Value inverse_root_mean_square(Value x, const Axes& axes, float epsilon) {
  return 1.0 / sqrt(mean(x * x, axes) + epsilon);
}

template <bool kCentered>
Values lower_skip_norm(const Context& node) {
  const Value x = node.input(0);
  // The bias comes first, as it does in the epilogue of the product that makes x.
  const Value total = plus_vector(node, kCentered ? 4 : 3, x) + node.input(1);
  require(total.shape() == x.shape(), "input 1 is larger than input 0");
  const float epsilon = node.real("epsilon", kBertEpsilon);
  const Value y = layer_norm(total, node.input(2, 1), kCentered ? node.optional_input(3) : Value(), epsilon, kCentered);
  if (!node.wants(1) && !node.wants(2)) return {y, {}, {}, total};
  const Value center = kCentered ? mean(total, {-1}) : zeros_like(mean(total, {-1}));
  return {y, center, inverse_root_mean_square(total - center, {-1}, epsilon), total};
}

ElementType skip_norm_types(const NodeInfo& node, size_t output) {
  const bool is_statistic = output == 1 || output == 2;
  return is_statistic && node.input_type(0) != ElementType::Float64 ? ElementType::Float32 : node.input_type(0);
}

Values lower_simplified_layer_norm(const Context& node) {
  const Value y = standard_operator("RMSNormalization").to_value(node);
  if (!node.wants(1)) return {y};
  const Value x = cast(node.input(0), working_type(type_attribute(node, "stash_type", ElementType::Float32)));
  const Axes axes = axis_range(normalize_axis(node.integer("axis", -1), x.rank()), x.rank());
  return {y, inverse_root_mean_square(x, axes, node.real("epsilon", 1e-5F))};
}

ElementType simplified_norm_types(const NodeInfo& node, size_t output) {
  return output == 0 ? node.input_type(1) : type_attribute(node, "stash_type", ElementType::Float32);
}

/// `real` gives the numbers that some of the elements of an input stand for.
Values embed_and_normalize(const Context& node, Value position_ids, FunctionRef<Value(size_t input, Value part)> real) {
  enum : size_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask };
  const Value ids = node.input(kIds, 2);
  const auto looked_up = [&](size_t table, Value indices) {
    require(broadcast_shapes(indices.shape(), ids.shape()) == ids.shape(), "its ids differ in shape");
    return real(table, gather(node.input(table, 2), checked_ids(indices), 0));
  };
  const Value positions = node.input(kPositions, 2);
  require(position_ids || ids.dim(1) <= positions.dim(0), "it has positions for {} tokens; give it no more",
          positions.dim(0));
  Value total = looked_up(kWords, ids) + (position_ids ? looked_up(kPositions, position_ids)
                                                       : real(kPositions, slice(positions, 0, 0, ids.dim(1))));
  require(node.has_input(kSegmentIds) == node.has_input(kSegments), "segment ids and their table come together");
  if (node.has_input(kSegments)) total = total + looked_up(kSegments, node.input(kSegmentIds));
  const Value y = layer_norm(total, real(kGamma, node.input(kGamma, 1)), real(kBeta, node.input(kBeta, 1)),
                             node.real("epsilon", kBertEpsilon));
  const Value lengths = node.has_input(kMask) ? flatten(sum(cast(equal(node.input(kMask, 2), 1.0), DType::Int32), {1}))
                                              : full(node.graph(), DType::Int32, {ids.dim(0)}, 0);
  return {y, lengths, total};
}

// mask_index_type only tells shape inference whether the lengths are an output.
Values lower_embed_layer_norm(const Context& node) {
  return embed_and_normalize(node, node.optional_input(8), [](size_t /*input*/, Value part) { return part; });
}

Values lower_quantized_embed_layer_norm(const Context& node) {
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  return embed_and_normalize(node, {}, [&](size_t input, Value part) {
    const Value zero = as_scalar(node.input(input + kToZeroPoint));
    require(is_byte(part.dtype()) && zero.dtype() == part.dtype(), "its tables must be int8 or uint8");
    return dequantize(part, as_scalar(node.input(input + kToScale)), zero);
  });
}

template <size_t kFloatInput>
ElementType embedding_types(const NodeInfo& node, size_t output) {
  return output == 1 ? ElementType::Int32 : node.input_type(kFloatInput);
}

/// Also SkipGroupNorm.
Values lower_fused_group_norm(const Context& node) {
  const bool is_last = node.flag("channels_last", true);
  const auto as_last = [&](Value image) { return is_last ? image : channels_last(image); };
  const auto as_given = [&](Value image) { return is_last ? image : channels_first(image); };
  const Value x = as_last(node.input(0, 4));
  Value total = plus_vector(node, 4, x);
  if (const Value skip = node.optional_input(3))
    total = total + (skip.rank() == 2 ? split_axis(skip, 1, {1, 1, skip.dim(1)}) : as_last(node.input(3, 4)));
  require(total.shape() == x.shape(), "input 3 is larger than input 0");

  const int64_t groups = node.count("groups");
  require(x.dim(3) % groups == 0, "{} channels do not split into {} groups", x.dim(3), groups);
  const Value y = group_norm(total, node.input(1), node.input(2), node.real("epsilon", 1e-5F), groups);
  const int64_t activation = node.integer("activation");
  require(activation == 0 || activation == 1, "attribute activation cannot be {}", activation);
  return {as_given(activation == 1 ? activate(y, {Activation::Kind::Silu}) : y), as_given(total)};
}

Value lower_gated_rms_norm(const Context& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1, 1);
  require(node.input(2).shape() == x.shape(), "the gate must have the input's shape");
  const Value y = layer_norm(split_axis(x, -1, {-1, scale.size()}), scale, {}, node.real("epsilon", 1e-5F), false);
  const bool is_sigmoid = node.choice("activation", {"silu", "swish", "sigmoid"}) == 2;
  return reshape(y, x.shape()) *
         activate(node.input(2), {is_sigmoid ? Activation::Kind::Sigmoid : Activation::Kind::Silu});
}

constexpr std::string_view kGroupNormAttributes = "activation channels_last epsilon groups";

const Family kFusedNormsFamily(
    "Normalization",
    {
        {"SkipLayerNormalization",
         lower_skip_norm<true>,
         {.types = skip_norm_types, .max_inputs = 5, .attributes = "epsilon"}},
        {"SkipSimplifiedLayerNormalization",
         lower_skip_norm<false>,
         {.types = skip_norm_types, .max_inputs = 4, .attributes = "epsilon"}},
        {"EmbedLayerNormalization",
         lower_embed_layer_norm,
         {.types = embedding_types<2>, .max_inputs = 9, .attributes = "epsilon mask_index_type"}},
        {"QEmbedLayerNormalization",
         lower_quantized_embed_layer_norm,
         {.types = embedding_types<8>, .differentiable = false, .max_inputs = 18, .attributes = "epsilon"}},
        {"GroupNorm", lower_fused_group_norm, {.max_inputs = 3, .attributes = kGroupNormAttributes}},
        {"SkipGroupNorm", lower_fused_group_norm, {.max_inputs = 5, .attributes = kGroupNormAttributes}},
        {"GatedRMSNorm", lower_gated_rms_norm, {.max_inputs = 3, .attributes = "activation epsilon"}},
    },
    kMicrosoftDomain);

const Family kSimplifiedNormFamily("Normalization", {{"SimplifiedLayerNormalization",
                                                      lower_simplified_layer_norm,
                                                      {.types = simplified_norm_types,
                                                       .note = "RMSNormalization, as ONNX Runtime's tools write it.",
                                                       .max_inputs = 2,
                                                       .attributes = "axis epsilon stash_type"}}});

}  // namespace
}  // namespace burnish::lower
