// GroupQueryAttention, with its caches of keys and values. A cache grows with each call, or is a buffer of a fixed size
// that fills from the front, or is a buffer that holds only a window of the latest tokens.
#include "lower/arrays.h"
#include "lower/attending.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

enum GroupedInput : size_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastIndices,  ///< seqlens_k
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kAttentionBias,
  kHeadSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

/// Where the tokens of one call lie. A sample's length counts its past tokens and its new ones.
class TokenCache {
 public:
  struct Update {
    Value present;
    /// The part that the queries may see.
    Value attended;
  };

  /// `fresh` counts the new keys. A layer that shares another's cache has none.
  TokenCache(const Context& node, Dim batch, Dim queries, Dim fresh)
      : queries_(queries),
        fresh_(fresh),
        past_(node.has_input(kPastKey) ? node.input(kPastKey, 4).dim(2) : Dim(0)),
        total_(node.host_size(kTotalLength)),
        window_(std::min(node.integer("local_window_size", -1), kMaxElements)),
        evicts_(node.flag("sliding_window_cache")),
        is_prompt_(total_ == queries) {
    const Value last_indices = flatten(node.input(kLastIndices));
    require(last_indices.size() == batch, "seqlens_k must have one number for each of {} samples", batch);
    require(window_ == -1 || window_ > 0, "local_window_size cannot be {}", window_);
    require(!evicts_ || (window_ > 0 && past_ >= window_), "a sliding cache must hold local_window_size tokens");
    require(total_ >= queries && (evicts_ || total_ == past_ + fresh || total_ <= past_),
            "total_sequence_length is {}, but must be {} for a growing cache, or {} to {} for a fixed one", total_,
            past_ + fresh, queries, past_);
    capacity_ = evicts_ || total_ <= past_ ? past_ : total_;
    lengths_ = reshape(cast(last_indices, DType::Int64) + 1, {batch, 1, 1, 1});
    length_ = total_;
    // A prompt starts at 0 whatever its padding, so no stage has to run before it. Training relies on that.
    if (batch == 0 || (is_prompt_ && !evicts_)) return;

    const auto extreme = [&](Combine combine) { return node.host_size(reduce(last_indices, combine, {0})) + 1; };
    const Dim longest = extreme(Combine::Max);
    const Dim shortest = extreme(Combine::Min);
    require(longest <= total_ && shortest >= (is_prompt_ ? Dim(1) : queries),
            "seqlens_k gives lengths from {} to {}, which do not fit {} new tokens of {} in all", shortest, longest,
            queries, total_);
    if (longest != total_) length_ = longest;
    is_ragged_ = shortest != longest || shortest < queries;
    is_padded_ = is_ragged_;
  }

  bool is_prompt() const { return is_prompt_; }
  Dim total() const { return total_; }

  /// [batch or 1, 1, queries, 1].
  Value query_positions() const {
    const Value index = reshape(iota(lengths_.graph(), queries_), {1, 1, queries_, 1});
    return is_ragged_ ? index + maximum(lengths_ - queries_, 0.0) : index + (length_ - queries_);
  }

  /// The position of the first key that is attended to, in a cache that does not evict.
  Dim first_key() const {
    return is_ragged_ || window_ < 0 ? Dim(0) : std::max<Dim>(length_ - queries_ + 1 - window_, 0);
  }

  Update update(Value past, Value fresh) const {
    if (!past) past = slice(fresh, 2, 0, 0);
    require(past.rank() == 4 && past.dim(2) == past_, "its past keys and values must be equally long");
    return is_ragged_ ? update_each(past, fresh) : update_all(past, fresh);
  }

  /// Whether each query sees each of `count` attended keys; absent if all do.
  Value visible(Dim count, bool is_causal) const {
    Value seen;
    const auto only = [&](Value allowed) { seen = seen ? logical_and(seen, allowed) : allowed; };
    const Value index = iota(lengths_.graph(), count);
    const Value key = is_ragged_ ? index + (earlier() - resident(earlier())) : index + first_key();
    if (is_padded_) only(less(key, lengths_));
    if (is_causal && queries_ > 1) only(less_equal(key, query_positions()));
    if (window_ > 0 && (is_ragged_ || queries_ > 1)) only(greater(key, query_positions() - window_));
    return seen;
  }

  /// Whether a query of the padding may lie so far behind its sample that its window is empty.
  bool may_see_nothing() const { return is_prompt_ && is_padded_ && window_ > 0; }

 private:
  /// How many of its latest tokens the cache holds. It makes room for this many more at once.
  Dim eviction() const { return past_ - window_ + 1; }
  Dim resident(Dim length) const {
    return !evicts_ || length <= past_ ? length : length - round_up(length - past_, eviction());
  }
  Value resident(Value lengths) const {
    return evicts_ ? lengths - (maximum(lengths - past_, 0.0) + (eviction() - 1)) / eviction() * eviction() : lengths;
  }
  /// Each sample's length before this call.
  Value earlier() const { return maximum(lengths_ - fresh_, 0.0); }

  Update update_all(Value past, Value fresh) const {
    const Dim kept = resident(length_ - fresh_);
    const Dim held = resident(length_);
    const Value old = kept == past_ ? past : slice(past, 2, 0, kept);
    const Value room = full(past.graph(), past.dtype(), {past.dim(0), past.dim(1), capacity_ - held, past.dim(3)}, 0);
    const bool keeps_all = held == kept + fresh_;
    const Value joined = keeps_all ? concat({old, fresh, room}, 2) : concat({old, fresh}, 2);
    const Dim count = length_ - first_key();
    return {keeps_all ? joined : concat({slice(joined, 2, kept + fresh_ - held, held), room}, 2),
            slice(joined, 2, kept + fresh_ - count, count)};
  }

  Update update_each(Value past, Value fresh) const {
    Graph& graph = past.graph();
    const Dims heads{past.dim(0), past.dim(1), 1};
    const Value zeros = full(graph, past.dtype(), {heads[0], heads[1], 1, past.dim(3)}, 0);
    const Value source = concat({past, fresh, zeros}, 2);
    const Value head_starts = reshape(iota(graph, heads[0] * heads[1]), heads) * source.dim(2);
    const Value kept = squeeze(resident(earlier()), 3);
    const Value filled = kept + squeeze(lengths_ - earlier(), 3);
    // `size` rows of a sample's kept tokens and then its new ones, from `first` on, with zeros after the last.
    const auto rows = [&](Value first, Dim size) {
      const Value token = iota(graph, size) + first;
      const Value row = select(less(token, kept), token, token - kept + past_);
      return gather(merge_axes(source, 0, 3), head_starts + select(less(token, filled), row, past_ + fresh_), 0);
    };
    const Value from_start = scalar_like(kept, 0);
    if (evicts_) return {rows(filled - squeeze(resident(lengths_), 3), past_), rows(from_start, past_ + fresh_)};
    const Value present = rows(from_start, capacity_);
    return {present, slice(present, 2, 0, length_)};
  }

  Dim queries_;
  Dim fresh_;
  Dim past_;
  Dim total_;
  int64_t window_;
  bool evicts_;
  bool is_prompt_;
  Dim capacity_;
  /// [batch, 1, 1, 1], and the longest.
  Value lengths_;
  Dim length_;
  /// Whether the samples' new tokens go to different places, and whether some keys may be padding.
  bool is_ragged_ = false;
  bool is_padded_ = true;
};

Values grouped_heads(const Context& node) {
  const int64_t heads = node.count("num_heads");
  const int64_t shared = node.count("kv_num_heads");
  if (!node.has_input(kKey) && !node.has_input(kValue))
    return split(split_heads(node.input(kQuery, 3), heads + 2 * shared), 1, {heads, shared, shared});
  return {split_heads(node.input(kQuery, 3), heads), split_heads(node.input(kKey, 3), shared),
          split_heads(node.input(kValue, 3), shared)};
}

/// The norm and the rotation of the queries or the new keys.
Value positioned(const Context& node, const TokenCache& cache, Value x, size_t norm, std::string_view epsilon) {
  if (x.size() == 0) return x;
  if (node.has_input(norm))
    x = layer_norm(x, node.input(norm, 1), {}, node.real(epsilon, node.real("qk_norm_epsilon", 1e-6F)), false);
  if (!node.flag("do_rotary")) return x;
  Value places = squeeze(cache.query_positions(), 3);
  if (const Value given = node.optional_input(kPositionIds)) {
    // Of a prompt's positions, only the very first counts.
    places = cache.is_prompt() ? places + checked_ids(entry(flatten(given), 0, 0))
                               : unsqueeze(checked_ids(slice(node.input(kPositionIds, 2), 1, 0, x.dim(2))), 1);
  }
  return rotate_pairs(x, gather(node.input(kCosines, 2), places, 0), gather(node.input(kSines, 2), places, 0),
                      node.flag("rotary_interleaved"));
}

/// A sink is one more score for each head, which takes its share and has no value.
Value softmax_with_sinks(const Context& node, Value scores) {
  if (!node.has_input(kHeadSink) && node.integer("smooth_softmax", 0) != 1) return softmax(scores, -1);
  const Value sinks = node.has_input(kHeadSink) ? along_axis(node.input(kHeadSink, 1), 1, 4) : scalar_like(scores, 0);
  const Value column = broadcast_to(sinks, {scores.dim(0), scores.dim(1), scores.dim(2), 1});
  return slice(softmax(concat({scores, column}, 3), -1), 3, 0, scores.dim(3));
}

Values lower_group_query_attention(const Context& node) {
  const Values parts = grouped_heads(node);
  const Dim queries = parts[0].dim(2);
  const bool is_causal = node.flag("causal", true);
  require(parts[1].dim(2) == queries || parts[1].dim(2) == 0, "it needs a new key for each query, or none");
  require(node.has_input(kPastKey) == node.has_input(kPastValue),
          "it needs both past keys and past values, or neither");
  require(is_causal || node.integer("local_window_size", -1) == -1, "a local window needs causal attention");
  const TokenCache cache(node, parts[0].dim(0), queries, parts[1].dim(2));
  const Value q = positioned(node, cache, parts[0], kQueryNorm, "q_norm_epsilon");
  const auto [present_keys, k] =
      cache.update(node.optional_input(kPastKey), positioned(node, cache, parts[1], kKeyNorm, "k_norm_epsilon"));
  const auto [present_values, v] = cache.update(node.optional_input(kPastValue), parts[2]);

  Value given = scalar_like(q, 0);
  if (node.has_input(kAttentionBias))
    given = slice(slice(node.input(kAttentionBias, 4), 2, 0, queries), 3, cache.first_key(), k.dim(2));
  const Value visible = cache.visible(k.dim(2), is_causal);
  // A query that sees nothing attends without its mask, and its result is then set to 0.
  const Value sees = cache.may_see_nothing() ? equal(reduce(cast(visible, q.dtype()), Combine::Max, {-1}), 1.0)
                                             : scalar(node.graph(), DType::Bool, 1);
  const Value bias = visible ? select(sees, select(visible, given, -kInfinity), 0.0) : given;
  const double scale = attention_scale(node, q);
  const float cap = node.real("softcap", 0);
  if (cap <= 0 && !node.has_input(kHeadSink) && node.integer("smooth_softmax", 0) != 1 && !node.wants(3)) {
    const Value y = attend(q, k, v, scale, bias.uniform() == 0.0 ? Value() : bias);
    return {join_heads(select(sees, y, 0.0)), present_keys, present_values};
  }

  Value scores = attention_scores(q, k) * scale;
  if (cap > 0) scores = tanh(scores / cap) * cap;
  require(broadcast_shapes(bias.shape(), scores.shape()) == scores.shape(), "attention_bias is larger than the scores");
  const Value weights = select(sees, softmax_with_sinks(node, scores + bias), 0.0);
  Values results{join_heads(weighted_values(weights, v)), present_keys, present_values};
  if (!node.wants(3)) return results;
  const int64_t stage = node.integer("qk_output", 0);
  require(stage == 1 || stage == 2, "it gives its scores only with a qk_output of 1 or 2");
  const Value shown = stage == 2 ? weights : visible ? select(visible, scores + given, 0.0) : scores + given;
  results.push_back(pad_axis(shown, 3, cache.first_key(), cache.total() - cache.first_key() - k.dim(2), 0));
  return results;
}

std::string unsupported_in_grouped_attention(const NodeInfo& node) {
  for (const std::string_view attribute : {"k_quant_type", "v_quant_type"}) {
    if (node.text(attribute, "NONE") != "NONE")
      return fmt::format("attribute {} of com.microsoft.GroupQueryAttention (a quantized cache)", attribute);
  }
  if (node.flag("sliding_window_cache") && (node.has_input(kAttentionBias) || node.flag("qk_output")))
    return "attention_bias or qk_output beside sliding_window_cache, in com.microsoft.GroupQueryAttention";
  return unsupported_among(node, {{kKeyScale, "k_scale"}, {kValueScale, "v_scale"}, {kQueryLengths, "query_seqlens"}},
                           {{"kv_cache_bit_width"}});
}

const Family kGroupedAttentionFamily(
    "Attention",
    {{"GroupQueryAttention",
      lower_group_query_attention,
      {.settings = inputs_at(kCosines, kSines),
       .unsupported_form = unsupported_in_grouped_attention,
       .note = "Refused: quantized caches, `query_seqlens`, and `attention_bias` or `qk_output` with a sliding cache.",
       .max_inputs = 17,
       .attributes = "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
                     "num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
                     "smooth_softmax softcap v_quant_type"}}},
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
