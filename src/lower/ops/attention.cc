#include "lower/arrays.h"
#include "lower/attending.h"
#include "lower/ops/microsoft/domain.h"

namespace burnish::lower {
namespace {

/// [B, S, H·D] to [B, H, S, D]; four axes stay as they are.
Value heads_of(const Context& node, size_t index, std::string_view attribute) {
  if (const Value x = node.input(index); x.rank() == 4) {
    const int64_t heads = node.integer(attribute, 0);
    require(heads == 0 || heads == x.dim(1), "attribute {} contradicts the {} heads of input {}", attribute, x.dim(1),
            index);
    return x;
  }
  return split_heads(node.input(index, 3), node.count(attribute));
}

/// How far to one side of its own position a query sees; nothing if there is no bound.
std::optional<int64_t> window_size(const Context& node, std::string_view attribute) {
  const int64_t size = node.integer(attribute, -1);
  require(size >= -1, "attribute {} cannot be {}", attribute, size);
  return size < 0 ? std::nullopt : std::optional(std::min(size, kMaxElements));
}

/// Where each query stands among the keys: after the past ones, or at the end of a cache that is kept outside.
Value query_positions(const Context& node, const Dims& scores) {
  const Value index = positions(node.graph(), scores, 2);
  if (node.has_input(4)) return index + node.input(4).dim(2);
  return node.has_input(6) ? index + (along_axis(node.input(6), 0, 4) - scores[2]) : index;
}

/// What is added to scores of shape [B, H, S, T], from the mask, causality, the window and the lengths together.
Value score_bias(const Context& node, Value scores) {
  const Value zero = scalar_like(scores, 0);
  Value bias = zero;
  if (const Value mask = node.optional_input(3)) {
    bias = mask.dtype() == DType::Bool ? select(mask, zero, -kInfinity) : cast(mask, scores.dtype());
    const bool is_short = mask.rank() > 0 && mask.dim(-1) < scores.dim(3) && (node.opset() >= 24 || mask.dim(-1) > 1);
    if (is_short) bias = pad_axis(bias, -1, 0, scores.dim(3) - mask.dim(-1), -kInfinity);
  }
  const auto allow_only = [&](Value is_allowed) { bias = select(is_allowed, bias, -kInfinity); };
  const Value key = positions(node.graph(), scores.shape(), 3);
  const Value query = query_positions(node, scores.shape());
  if (node.flag("is_causal")) allow_only(less_equal(key, query));
  if (const auto left = window_size(node, "left_window_size")) allow_only(greater_equal(key, query - *left));
  if (const auto right = window_size(node, "right_window_size")) allow_only(less_equal(key, query + *right));
  if (node.has_input(6)) allow_only(less(key, along_axis(node.input(6), 0, 4)));
  require(broadcast_shapes(bias.shape(), scores.shape()) == scores.shape(), "the mask is larger than the scores");
  return bias;
}

/// Which queries may see no key at all. Causality and a right bound alone leave each the first key.
Value fully_masked_queries(const Context& node, Value bias) {
  if (!node.has_input(3) && !node.has_input(6) && !window_size(node, "left_window_size")) {
    return scalar(node.graph(), DType::Bool, 0);
  }
  return equal(bias.rank() == 0 ? bias : reduce(bias, Combine::Max, {-1}), -kInfinity);
}

Value attention_weights(const Context& node, Value scores) {
  const ElementType precision = type_attribute(node, "softmax_precision", node.input_type(0));
  if (precision == node.input_type(0)) return softmax(scores, -1);
  return cast(cast_to(softmax(cast_to(scores, precision), -1), precision), scores.dtype());
}

Values lower_attention(const Context& node) {
  const Value q = heads_of(node, 0, "q_num_heads");
  Value k = heads_of(node, 1, "kv_num_heads");
  Value v = heads_of(node, 2, "kv_num_heads");
  if (node.has_input(4)) k = concat({node.input(4, 4), k}, 2);
  if (node.has_input(5)) v = concat({node.input(5, 4), v}, 2);

  const double scale = node.has("scale") ? node.real("scale") : usual_scale(q);
  const float cap = node.real("softcap", 0);
  const Value scores = attention_scores(q, k) * scale;
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Value bias = score_bias(node, scores);
  // A fully masked query attends without its mask, and its result is set to 0 afterwards. So no NaN arises in either
  // direction, a NaN in the inputs is not hidden, and the fused kernel still serves.
  const Value is_fully_masked = fully_masked_queries(node, bias);
  const Value safe_bias = select(is_fully_masked, 0.0, bias);
  const Value weights = attention_weights(node, capped + safe_bias);
  const bool is_plain = cap <= 0 && type_attribute(node, "softmax_precision", node.input_type(0)) == node.input_type(0);
  const Value values = cast(v, q.dtype());
  const Value y = select(is_fully_masked, 0.0,
                         is_plain ? attend(q, k, values, scale, safe_bias.uniform() == 0.0 ? Value() : safe_bias)
                                  : weighted_values(weights, values));

  const std::array stages{scores, capped, capped + bias, select(is_fully_masked, 0.0, weights)};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown < std::ssize(stages), "qk_matmul_output_mode cannot be {}", shown);
  return {node.input(0).rank() == 3 ? join_heads(y) : y, k, v, stages[shown]};
}

ElementType attention_types(const NodeInfo& node, size_t output) { return node.input_type(output == 2 ? 2 : 0); }

Value lower_rotary_embedding(const Context& node) {
  const Value given = node.input(0);
  const bool has_heads = given.rank() == 4;
  const Value x = has_heads ? given : split_axis(node.input(0, 3), 2, {node.count("num_heads"), -1});
  const int64_t width =
      node.integer("rotary_embedding_dim", 0) == 0 ? x.dim(3) : Dim(node.count("rotary_embedding_dim"));
  require(width % 2 == 0 && width <= x.dim(3), "it cannot rotate {} of {} features", width, x.dim(3));
  const auto angles = [&](size_t index) {
    const Value rows =
        node.has_input(3) ? gather(node.input(index, 2), checked_ids(node.input(3, 2)), 0) : node.input(index, 3);
    require(rows.dim(2) == width / 2, "its caches must hold {} angles for each position", width / 2);
    return unsqueeze(rows, has_heads ? 1 : 2);
  };
  return reshape(rotate_pairs(x, angles(1), angles(2), node.flag("interleaved")), given.shape());
}

/// One token of LinearAttention: the state is [B, H, D, E], and the entries are matrices for each head.
Values linear_attention_step(Value state, const Values& entries, bool decays, bool corrects) {
  const Value queries = entries[0];
  const Value key = entries[1];
  Value value = entries[2];
  if (decays) state = state * transposed(entries[3]);
  if (corrects) value = (value - matmul(key, state)) * entries.back();
  state = state + transposed(key) * value;
  return {state, matmul(queries, state)};
}

/// There is a state for each of `heads`. Several query heads may share one, and several states a query or a key.
Values linear_attention(const Context& node, int64_t key_heads, int64_t heads) {
  const int64_t query_heads = std::min(node.count("q_num_heads"), heads);
  const int64_t group = node.count("q_num_heads") / query_heads;
  require(group * query_heads == node.count("q_num_heads") && heads % query_heads == 0 && key_heads > 0 &&
              heads % key_heads == 0,
          "its heads do not form equal groups");
  enum Rule { kGatedDelta, kGated, kDelta, kLinear };
  const size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule == kGatedDelta || rule == kGated;
  const bool corrects = rule == kGatedDelta || rule == kDelta;

  const auto by_time = [&](size_t index, const Dims& features) {
    return move_axis(split_axis(node.input(index, 3), 2, features), 1, 0);
  };
  const auto for_each_state = [&](Value x) { return repeat_each(x, 2, heads / x.dim(2)); };
  Values sequences{for_each_state(by_time(0, {query_heads, group, -1})), for_each_state(by_time(1, {key_heads, 1, -1})),
                   by_time(2, {heads, 1, -1})};
  if (decays) sequences.push_back(exp(by_time(4, {heads, 1, -1})));
  if (corrects) sequences.push_back(by_time(5, {-1, 1, 1}));

  const Dims state_shape{sequences[1].dim(1), heads, sequences[1].dim(4), sequences[2].dim(4)};
  const Value past = node.has_input(3) ? node.input(3) : full(node.graph(), DType::Float32, state_shape, 0);
  require(past.shape() == state_shape, "the past state does not fit the keys and values");
  const Values results = scan(node.graph(), sequences[0].dim(0), {past}, sequences, {}, false,
                              [&](Graph& /*body*/, const Values& state, const Values& entries, const Values& /*none*/) {
                                Values next = linear_attention_step(state[0], entries, decays, corrects);
                                if (node.wants(2)) next.push_back(next[0]);
                                return next;
                              });
  const float given_scale = node.real("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(state_shape[2]));
  return {merge_axes(move_axis(results[1], 0, 1), 2, 5) * scale, results[0],
          node.wants(2) ? move_axis(results[2], 0, 1) : Value()};
}

Values lower_linear_attention(const Context& node) {
  const int64_t key_heads = node.count("kv_num_heads");
  const bool has_value_heads = node.integer("v_num_heads", 0) != 0;
  require(node.count("q_num_heads") % key_heads == 0, "the query heads do not form equal groups");
  require(!has_value_heads || (node.count("q_num_heads") == key_heads && node.count("v_num_heads") % key_heads == 0),
          "v_num_heads needs as many query heads as key heads, and must be a multiple of them");
  return linear_attention(node, key_heads, has_value_heads ? node.count("v_num_heads") : key_heads);
}

/// Here kv_num_heads counts the values' heads, and the keys have as many as their width holds.
Values lower_runtime_linear_attention(const Context& node) {
  const Dim key_size = split_heads(node.input(0, 3), node.count("q_num_heads")).dim(3);
  return linear_attention(node, node.input(1, 3).dim(2) / std::max<Dim>(key_size, 1), node.count("kv_num_heads"));
}

std::string unsupported_in_linear_attention(const NodeInfo& node) {
  return unsupported_among(node, {}, {{"state_window"}});
}

ElementType linear_attention_types(const NodeInfo& node, size_t output) {
  return node.input_type(output > 0 && node.has_input(3) ? 3 : 0);
}

const Family kAttentionFamily("Attention",
                              {
                                  {"Attention", lower_attention, {.types = attention_types}},
                                  {"RotaryEmbedding", lower_rotary_embedding},
                                  {"LinearAttention", lower_linear_attention, {.types = linear_attention_types}},
                              });

const Family kRuntimeLinearAttentionFamily(
    "Attention",
    {{"LinearAttention",
      lower_runtime_linear_attention,
      {.types = linear_attention_types,
       .unsupported_form = unsupported_in_linear_attention,
       .note = "`state_window` is refused.",
       .max_inputs = 6,
       .attributes = "chunk_size kv_num_heads q_num_heads scale state_window update_rule"}}},
    kMicrosoftDomain);

}  // namespace
}  // namespace burnish::lower
