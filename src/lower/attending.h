// What the operators of attention share. Queries, keys, values and results are [batch, heads, length, size]. Keys and
// values may have fewer heads, each of which then serves a group of neighbouring query heads and is not copied for
// them.
#pragma once

#include "graph/ops.h"

namespace burnish::lower {

/// From [batch, length, heads·size], and back.
Value split_heads(Value x, Dim heads);
Value join_heads(Value x);

/// 1/√size.
double usual_scale(Value q);

/// softmax(scale·q·kᵀ + bias)·v, on the fused primitive for float32. `bias` broadcasts to the scores, or is absent.
Value attend(Value q, Value k, Value v, double scale, Value bias);

/// The two products alone, for those who do more between them. Scores are [batch, query heads, queries, keys].
Value attention_scores(Value q, Value k);
Value weighted_values(Value weights, Value v);

/// Rotary embedding: turns pairs of the first features of x. `cos` and `sin` have an entry for each pair, and broadcast
/// to the other axes. A pair is two neighbours if `interleaved`, and otherwise one feature from each half.
Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved);

}  // namespace burnish::lower
