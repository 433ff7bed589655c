#include "lower/attending.h"

#include <cmath>

#include "base/error.h"
#include "lower/arrays.h"

namespace burnish::lower {
namespace {

Value swap_heads_and_length(Value x) { return transpose(x, {0, 2, 1, 3}); }

/// Makes one longer head of each group of heads that shares one of `shared`.
Value fold_groups(Value x, Value shared) {
  const Dim heads = shared.dim(1);
  require(heads > 0 && x.dim(1) % heads == 0, "{} query heads cannot share {} others", x.dim(1), heads);
  return reshape(x, {x.dim(0), heads, x.dim(1) / heads * x.dim(2), x.dim(3)});
}

Value unfold_groups(Value folded, Value like) {
  return reshape(folded, {folded.dim(0), like.dim(1), like.dim(2), folded.dim(3)});
}

/// The bias for the scores of `fold_groups(q, k)`. Its axes stay 1 where they can.
Value folded_bias(Value bias, Value q, Value k) {
  const Dims scores{q.dim(0), q.dim(1), q.dim(2), k.dim(2)};
  if (broadcast_shapes(bias.shape(), scores) != scores)
    fail("a mask of {} does not fit the scores, {}", to_string(bias.shape()), to_string(scores));
  while (bias.rank() < 4) bias = unsqueeze(bias, 0);
  if (q.dim(1) == k.dim(1) || (bias.dim(1) == 1 && bias.dim(2) == 1)) return bias;
  const Dim group = q.dim(1) / k.dim(1);
  const Dim heads = bias.dim(1) == 1 ? Dim(1) : k.dim(1);
  return reshape(broadcast_to(bias, {bias.dim(0), heads * group, q.dim(2), bias.dim(3)}),
                 {bias.dim(0), heads, group * q.dim(2), bias.dim(3)});
}

}  // namespace

Value split_heads(Value x, Dim heads) { return swap_heads_and_length(split_axis(x, 2, {heads, -1})); }

Value join_heads(Value x) { return merge_axes(swap_heads_and_length(x), 2, 4); }

double usual_scale(Value q) { return 1 / std::sqrt(static_cast<double>(q.dim(3))); }

Value attend(Value q, Value k, Value v, double scale, Value bias) {
  const auto fits = [&](Value x) { return x.dtype() == DType::Float32 && x.size() > 0 && x.dim(0) == q.dim(0); };
  if (!fits(q) || !fits(k) || !fits(v) || k.dim(1) != v.dim(1)) {
    const Value scores = attention_scores(q, k) * scale;
    return weighted_values(softmax(bias ? scores + bias : scores, -1), v);
  }
  const Values operands{swap_heads_and_length(fold_groups(q, k)), swap_heads_and_length(k), swap_heads_and_length(v),
                        bias ? folded_bias(bias, q, k) : bias};
  const Value y = q.graph().add(Op::Attention, AttentionAttrs{static_cast<float>(scale)}, operands)[0];
  return unfold_groups(swap_heads_and_length(y), q);
}

Value attention_scores(Value q, Value k) { return unfold_groups(matmul(fold_groups(q, k), transposed(k)), q); }

Value weighted_values(Value weights, Value v) { return unfold_groups(matmul(fold_groups(weights, v), v), weights); }

Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved) {
  const Dim pairs = cos.dim(-1);
  require(cos.shape() == sin.shape() && 2 * pairs <= x.dim(-1), "it cannot rotate {} of {} features", 2 * pairs,
          x.dim(-1));
  // As x·cos + partner·(∓sin), which is one pass. The signed table is the same for every layer.
  const int64_t axis = interleaved ? -1 : -2;
  const Values parts = split(x, -1, {2 * pairs, x.dim(-1) - 2 * pairs});
  const Value paired = split_axis(parts[0], -1, interleaved ? Dims{pairs, 2} : Dims{2, pairs});
  const Value turned = paired * unsqueeze(cos, axis) + flip(paired, axis) * stack({-sin, sin}, axis);
  require(turned.shape() == paired.shape(), "it has angles for more positions than its input has");
  return concat({reshape(turned, parts[0].shape()), parts[1]}, -1);
}

}  // namespace burnish::lower
