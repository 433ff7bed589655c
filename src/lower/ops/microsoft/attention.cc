// Attention with as many key heads as query heads, as the transformer optimizer writes it.
#include <cmath>

#include "graph/quantized.h"
#include "lower/arrays.h"
#include "lower/attending.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

/// Whether each key is padding, shaped to broadcast to the scores.
Value padded_keys(Value mask, const Dims& scores, Dim past) {
  const auto [batch, queries, keys] = std::tuple(scores[0], scores[2], scores[3]);
  if (mask.rank() == 1) {
    // The end of each sample's keys. Twice as many numbers also give their starts; the longest form adds only offsets.
    const bool has_starts = mask.size() == 2 * batch;
    require(mask.size() == batch || has_starts || mask.size() == 3 * batch + 2,
            "a mask of one axis must have {}, {} or {} numbers", batch, 2 * batch, 3 * batch + 2);
    const auto bound = [&](Dim first) { return along_axis(cast(slice(mask, 0, first, batch), DType::Int64), 0, 4); };
    const Value key = positions(mask.graph(), scores, 3);
    const Value is_after = greater_equal(key, bound(0));
    return has_starts ? logical_or(is_after, less(key, bound(batch))) : is_after;
  }
  // Megatron's mask is made once for the longest sequence.
  if (mask.rank() == 4) mask = slice(slice(mask, 2, past, queries), 3, 0, keys);
  require(mask.rank() >= 2 && mask.rank() <= 4, "its mask must have 1 to 4 axes");
  while (mask.rank() < 4) mask = unsqueeze(mask, 1);
  return less_equal(mask, 0.0);
}

/// Where an operator has these inputs.
struct MaskSlots {
  size_t mask;
  size_t bias;
};

/// What is added to the scores; absent for nothing. The queries come after `past` keys.
Value fused_bias(const Context& node, MaskSlots slots, Value q, Value k, Dim past) {
  const Dims scores{q.dim(0), q.dim(1), q.dim(2), k.dim(2)};
  Value bias = scalar_like(q, 0);
  if (node.has_input(slots.mask)) {
    bias = select(padded_keys(node.input(slots.mask), scores, past), node.real("mask_filter_value", -10000), bias);
  }
  if (node.flag("unidirectional") && q.dim(2) > 1) {
    require(past + q.dim(2) == k.dim(2), "unidirectional attention needs a new key for each query");
    const Value is_later = greater(positions(node.graph(), scores, 3), positions(node.graph(), scores, 2) + past);
    bias = select(is_later, std::numeric_limits<float>::lowest(), bias);
  }
  if (node.has_input(slots.bias)) bias = bias + node.input(slots.bias, 4);
  return bias.uniform() == 0.0 ? Value() : bias;
}

/// Adds new tokens after the first `length` of a cache, whose tokens lie along the last axis but one. A shared buffer
/// keeps its size.
Value appended(Value cache, Dim length, Value fresh, bool is_shared) {
  if (!cache) return fresh;
  if (!is_shared) return concat({cache, fresh}, -2);
  const Dim end = length + fresh.dim(-2);
  require(length >= 0 && end <= cache.dim(-2), "{} tokens do not fit a cache of {}", end, cache.dim(-2));
  return concat({slice(cache, -2, 0, length), fresh, slice(cache, -2, end, cache.dim(-2) - end)}, -2);
}

/// GPT-NeoX's rotation, with a base of 10,000.
Value rotated_from(const Context& node, Value x, Dim first) {
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const int64_t width = given != 0 ? Dim(given) : x.dim(3);
  require(width > 0 && width % 2 == 0 && width <= x.dim(3), "it cannot rotate {} of {} features", width, x.dim(3));
  std::vector<double> rates;
  for (int64_t i = 0; i < width; i += 2) rates.push_back(std::pow(1e4, -static_cast<double>(i) / width));
  const Value angles = cast(along_axis(iota(node.graph(), x.dim(2)) + first, 0, 2), x.dtype()) *
                       table(node.graph(), x.dtype(), {width / 2}, rates);
  return rotate_pairs(x, map(Fn::Cos, {angles}), map(Fn::Sin, {angles}), false);
}

/// Attention and QAttention, from their projection on.
Values self_attention(const Context& node, Value projected, MaskSlots slots, Value past, Value past_length) {
  Dims widths = node.integers("qkv_hidden_sizes");
  if (widths.empty()) widths.assign(3, projected.dim(2) / 3);
  require(widths.size() == 3 && widths[0] == widths[1], "qkv_hidden_sizes must be three, and the first two equal");
  Values parts = split(projected, 2, widths);
  for (Value& part : parts) part = split_heads(part, node.count("num_heads"));
  auto [q, k, v] = std::tuple(parts[0], parts[1], parts[2]);

  const bool is_shared = past && node.flag("past_present_share_buffer");
  require(!past || past.rank() == 5, "its past state must have 5 axes");
  require(!is_shared || (past_length && past_length.size() == 1), "a shared buffer needs past_sequence_length");
  const Dim before = is_shared ? node.host_size(past_length) : past ? past.dim(3) : Dim(0);
  if (node.flag("do_rotary")) {
    q = rotated_from(node, q, before);
    k = rotated_from(node, k, before);
  }
  const Value present = past || node.wants(1) ? appended(past, before, stack({k, v}, 0), is_shared) : Value();
  if (past) {
    k = slice(entry(present, 0, 0), 2, 0, before + q.dim(2));
    v = slice(entry(present, 0, 1), 2, 0, before + q.dim(2));
  }
  return {join_heads(attend(q, k, v, attention_scale(node, q), fused_bias(node, slots, q, k, before))), present};
}

Values lower_fused_attention(const Context& node) {
  const Value projected = plus_vector(node, 2, matmul(node.input(0, 3), node.input(1, 2)));
  return self_attention(node, projected, {3, 5}, node.optional_input(4), node.optional_input(6));
}

Values lower_quantized_attention(const Context& node) {
  const Value x = node.input(0, 3);
  const Value weights = node.input(1, 2);
  require(is_byte(x.dtype()) && is_byte(weights.dtype()), "its input and weights must be int8 or uint8");
  const Value sums = integer_matmul(x, node.has_input(6) ? as_scalar(node.input(6)) : scalar_like(x, 0), weights,
                                    node.has_input(7) ? flatten(node.input(7)) : scalar_like(weights, 0));
  const Value scaled = cast(sums, DType::Float32) * (as_scalar(node.input(3)) * flatten(node.input(4)));
  return self_attention(node, plus_vector(node, 2, scaled), {5, SIZE_MAX}, node.optional_input(8), {});
}

/// The heads of q, k and v, from any of their layouts and with their bias.
Values given_heads(const Context& node, size_t bias_slot) {
  const int64_t heads = node.count("num_heads");
  // All three or the last two may come packed, as [batch, length, heads, 3 or 2, size].
  Values parts;
  for (size_t index = 0; parts.size() < 3; ++index) {
    const Value x = node.input(index);
    if (x.rank() == 5) {
      require(x.dim(2) == heads && x.dim(3) == 3 - std::ssize(parts), "input {} is not packed by its heads", index);
      for (int64_t i = 0; i < x.dim(3); ++i) parts.push_back(transpose(entry(x, 3, i), {0, 2, 1, 3}));
    } else if (index == 0 && !node.has_input(1)) {
      for (const Value part : split(node.input(0, 3), 2, Dims(3, x.dim(2) / 3)))
        parts.push_back(split_heads(part, heads));
    } else {
      parts.push_back(index > 0 && x.rank() == 4 ? x : split_heads(node.input(index, 3), heads));
    }
    require(parts.back().dim(1) == heads, "input {} does not have {} heads", index, heads);
  }
  if (!node.has_input(bias_slot)) return parts;
  const Values biases =
      split(node.input(bias_slot, 1), 0, {heads * parts[0].dim(3), heads * parts[1].dim(3), heads * parts[2].dim(3)});
  // Keys and values that come by head are an earlier call's, and have their bias.
  const size_t biased = node.has_input(1) && node.input(1).rank() == 4 ? 1 : 3;
  for (size_t i = 0; i < biased; ++i) parts[i] = parts[i] + reshape(biases[i], {heads, 1, parts[i].dim(3)});
  return parts;
}

/// In a beam search, takes each of the first `length` tokens of x from the beam that `sources` names for it.
Value through_beams(Value x, Dim length, Value sources) {
  require(sources.dim(0) * sources.dim(1) == x.dim(0), "cache_indirection must have a row for each of {} beams",
          x.dim(0));
  const Dims shape{x.dim(0), x.dim(1), length};
  const Value beams = checked_indices(slice(sources, 2, 0, length), sources.dim(1)) +
                      positions(x.graph(), sources.shape(), 0) * sources.dim(1);
  const Value heads = reshape(beams, {shape[0], 1, length}) * shape[1] + positions(x.graph(), shape, 1);
  const Value earlier = gather(merge_axes(x, 0, 3), heads * x.dim(2) + positions(x.graph(), shape, 2), 0);
  return concat({earlier, slice(x, 2, length, x.dim(2) - length)}, 2);
}

/// MultiHeadAttention and DecoderMaskedMultiHeadAttention differ in the order of their inputs. The past values follow
/// the past keys, and the past length those.
Values multi_head_attention(const Context& node, size_t bias, MaskSlots slots, size_t past_keys, bool is_shared) {
  constexpr size_t kCacheIndirection = 9;
  const Values parts = given_heads(node, bias);
  const Value q = parts[0];
  const bool has_past = node.has_input(past_keys);
  require(has_past == node.has_input(past_keys + 1), "it needs both past keys and past values, or neither");
  const Dim before = !has_past ? Dim(0) : is_shared ? node.host_size(past_keys + 2) : node.input(past_keys, 4).dim(2);
  Values present;
  Values attended;
  for (const size_t i : {0, 1}) {
    present.push_back(appended(has_past ? node.input(past_keys + i, 4) : Value(), before, parts[1 + i], is_shared));
    attended.push_back(slice(present[i], 2, 0, before + parts[1 + i].dim(2)));
    if (node.has_input(kCacheIndirection) && before > 0)
      attended[i] = through_beams(attended[i], before, node.input(kCacheIndirection, 3));
  }
  const Value added = fused_bias(node, slots, q, attended[0], before);
  const double scale = attention_scale(node, q);
  Values results{join_heads(attend(q, attended[0], attended[1], scale, added)), present[0], present[1]};
  if (!node.wants(3)) return results;
  const Value scores = attention_scores(q, attended[0]) * scale;
  results.push_back(added ? scores + added : scores);
  return results;
}

Values lower_multi_head_attention(const Context& node) {
  return multi_head_attention(node, 3, {4, 5}, 6, node.has_input(8));
}

Values lower_decoder_masked_attention(const Context& node) {
  require(!node.wants(3) || node.flag("output_qk"), "it gives its scores only with output_qk");
  require(!node.has_input(9) || node.input(9, 3).dim(1) == (node.has_input(8) ? node.host_size(8) : Dim(1)),
          "cache_indirection must have beam_width beams");
  return multi_head_attention(node, 10, {3, 4}, 5, node.flag("past_present_share_buffer"));
}

/// T5's buckets. Near keys have one each, and then they widen with the logarithm of the distance.
Value lower_relative_position_bias(const Context& node) {
  const Value stored = node.input(0, 2);
  const bool both_ways = node.flag("is_bidirectional");
  const int64_t buckets = stored.dim(0) / (both_ways ? 2 : 1);
  const int64_t exact = buckets / 2;
  const int64_t farthest = node.count("max_distance");
  require(exact > 0 && farthest > exact, "max_distance must lie beyond the buckets of one position");
  check_table_size(farthest);
  std::vector<int64_t> by_distance = axis_range(0, farthest + 1);
  for (int64_t distance = exact; distance <= farthest; ++distance) {
    const float share = std::log(static_cast<float>(distance) / exact) / std::log(static_cast<float>(farthest) / exact);
    by_distance[distance] = std::min(exact + static_cast<int64_t>(share * (buckets - exact)), buckets - 1);
  }
  const Dims lengths{node.host_size(1), node.host_size(2)};
  check_sizes(lengths);
  const Value ahead = positions(node.graph(), lengths, 1) - positions(node.graph(), lengths, 0);
  const Value distance = minimum(both_ways ? abs(ahead) : maximum(-ahead, 0.0), farthest);
  Value bucket = gather(integers(node.graph(), by_distance), distance, 0);
  if (both_ways) bucket = select(greater(ahead, 0.0), bucket + buckets, bucket);
  // The table lies in memory head by head, whatever its shape says.
  return unsqueeze(gather(reshape(stored, {stored.dim(1), stored.dim(0)}), bucket, 1), 0);
}

std::string unsupported_in_quantized_attention(const NodeInfo& node) {
  return unsupported_among(node, {}, {{"past_present_share_buffer"}});
}

const Family kFusedAttentionFamily(
    "Attention",
    {
        {"Attention",
         lower_fused_attention,
         {.max_inputs = 7,
          .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                        "rotary_embedding_dim scale unidirectional"}},
        {"QAttention",
         lower_quantized_attention,
         {.types = like_input<2>,
          .differentiable = false,
          .unsupported_form = unsupported_in_quantized_attention,
          .note = "`past_present_share_buffer` is refused.",
          .max_inputs = 9,
          .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"}},
        {"MultiHeadAttention",
         lower_multi_head_attention,
         {.max_inputs = 10, .attributes = "mask_filter_value num_heads scale unidirectional"}},
        {"DecoderMaskedMultiHeadAttention",
         lower_decoder_masked_attention,
         {.max_inputs = 11, .attributes = "mask_filter_value num_heads output_qk past_present_share_buffer scale"}},
        {"RelativePositionBias",
         lower_relative_position_bias,
         {.max_inputs = 3, .attributes = "is_bidirectional max_distance"}},
    },
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
