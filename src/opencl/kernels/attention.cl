// Attention in tiles, for a desktop GPU. The scores never reach global memory.
//
// A work-group owns ROWS tokens of one head, and meets the other side's tokens COLUMNS at a time. It owns queries in
// `attend` and `attend_query_grad`, and keys in `attend_key_grads`. A work-item holds TILE_ROWS × 8 of a block's
// scores in registers, and TILE_ROWS × VECTORS quads of each result. Heads of up to 32·VECTORS floats pass through local
// memory in pieces, so its use does not grow with them.
//
//   TILE_ROWS                                                    4         2         1
//   local memory, 5,120·TILE_ROWS + 9,216 bytes               29,696    19,456    14,336
//   quads read from local memory per multiply-add
//     in `dot_tokens`, 1/32 + 1/(4·TILE_ROWS)                   3/32      5/32      9/32
//     in `add_weighted`, 1/(16·VECTORS) + 1/(4·TILE_ROWS)       3/32      5/32      9/32    for heads of 64
//   floats read from global memory per multiply-add
//     in `dot_tokens`, 1/ROWS + 1/COLUMNS                       1/32      3/64      5/64
//     in `add_weighted`, 1/ROWS                                 1/64      1/32      1/16
//
// `attend` calls each of the two once for a block. The backward pass computes the scores and their gradient in both of
// its kernels, which makes seven products where atomic additions would allow five.
//
// The host defines TILE_ROWS, VECTORS, and the name of the kernel that it wants, in capitals. It tries a kernel on no
// queries and no keys first. No path may skip a barrier: PoCL 3.1 miscompiles an early return here, and takes long
// over a loop that might not run.

#define THREADS 128
// The work-items that share a row.
#define LANES 8
#define ROW_LANES (THREADS / LANES)
#define ROWS (ROW_LANES * TILE_ROWS)
#define COLUMNS 64
#define TILE_COLUMNS (COLUMNS / LANES)
#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))

// A work-item's rows and columns lie a whole set of lanes apart, so that neighbours read adjacent ones.
#define LANE ((int)(get_local_id(0) % LANES))
#define OWN_ROW(r) ((int)(get_local_id(0) / LANES) + (r) * ROW_LANES)
#define OWN_COLUMN(c) (LANE + (c) * LANES)
#define FOR_ROWS(r) UNROLLED for (int r = 0; r < TILE_ROWS; ++r)
#define FOR_COLUMNS(c) UNROLLED for (int c = 0; c < TILE_COLUMNS; ++c)
#define FOR_VECTORS(v) UNROLLED for (int v = 0; v < VECTORS; ++v)

// A stage holds a quad of each token for each lane in `dot_tokens`, and so many whole tokens in `add_weighted`.
#define STAGED_QUADS LANES
#define STAGED_TOKENS (VECTORS == 1 ? 64 : VECTORS == 2 ? 32 : VECTORS <= 4 ? 16 : 8)
#define FETCHES (COLUMNS * STAGED_QUADS / THREADS)
// The extra quads move the lines that neighbours touch to different banks.
#define STAGE_LINE (STAGED_QUADS + 1)
#define WEIGHTS_LINE (COLUMNS / 4 + 2)

typedef struct {
  // A piece of the group's own tokens, or a block's weights.
  float4 own[ROWS * WEIGHTS_LINE];
  float4 other[COLUMNS * STAGE_LINE];
  float lanes[ROWS * LANES];
} Shared;

// One head's matrix, with a row for each token.
typedef struct {
  global float* data;
  int stride;
  int count;
  int size;
} Tokens;

#define TOKENS(direction, name) direction(float, name), StridedIndex name##_head, int name##_stride
#define HEAD(name, count, size) \
  { (global float*)name + name##_at + offset_of(name##_head, head), name##_stride, count, size }
// What each kernel in tiles starts with.
#define OPERANDS \
  TOKENS(IN, q), TOKENS(IN, k), TOKENS(IN, v), TOKENS(IN, mask), int mask_key_stride, int queries, int keys, \
      int key_size, int value_size, float scale

typedef struct {
  // Null if there is none.
  global const float* data;
  int row_stride;
  int column_stride;
} Mask;

#define MASK(row_stride, column_stride) \
  { mask ? mask + mask_at + offset_of(mask_head, head) : mask, row_stride, column_stride }

// Splits the number of a part off an index, and gives the part's first token.
INLINE int take_part(int* index, int tokens, int part) { return tokens > 0 ? take(index, ceil_div(tokens, part)) * part : 0; }

// Zeros lie past the ends.
INLINE float4 quad_of(Tokens x, int token, int quad) {
  return token < x.count && 4 * quad < x.size ? load(x.data + (token * x.stride + 4 * quad), x.size - 4 * quad) : (float4)0;
}

// The products of the group's own tokens, from `row` on, with a block of the others, from `column` on. The explicit
// order of the sum gives a score the same bits whichever side owns it, so none exceeds the largest that another kernel
// has found.
INLINE void dot_tokens(local Shared* shared, Tokens own, int row, Tokens other, int column,
                       float dots[TILE_ROWS][TILE_COLUMNS]) {
  FOR_ROWS(r) FOR_COLUMNS(c) dots[r][c] = 0;
  int first = 0;
  do {
    // All loads start before the first one is waited for.
    float4 from_own[TILE_ROWS];
    float4 from_other[FETCHES];
    FOR_ROWS(r) from_own[r] = quad_of(own, row + OWN_ROW(r), first + LANE);
    UNROLLED for (int i = 0; i < FETCHES; ++i) from_other[i] = quad_of(other, column + OWN_ROW(i), first + LANE);
    FOR_ROWS(r) shared->own[OWN_ROW(r) * STAGE_LINE + LANE] = from_own[r];
    UNROLLED for (int i = 0; i < FETCHES; ++i) shared->other[OWN_ROW(i) * STAGE_LINE + LANE] = from_other[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    // With a few tokens, as when one query meets many keys, most work-items only fetch.
    const int quads = row + OWN_ROW(0) < own.count ? min(STAGED_QUADS, ceil_div(own.size, 4) - first) : 0;
    _Pragma("unroll 1") for (int quad = 0; quad < quads; ++quad) {
      float4 left[TILE_ROWS];
      FOR_ROWS(r) left[r] = shared->own[OWN_ROW(r) * STAGE_LINE + quad];
      FOR_COLUMNS(c) {
        const float4 right = shared->other[OWN_COLUMN(c) * STAGE_LINE + quad];
        FOR_ROWS(r) {
          const float half_way = fma(left[r].s1, right.s1, fma(left[r].s0, right.s0, dots[r][c]));
          dots[r][c] = fma(left[r].s3, right.s3, fma(left[r].s2, right.s2, half_way));
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  } while (4 * (first += STAGED_QUADS) < own.size);
}

// Likewise, scaled and masked. A score past the last column is −∞, and rows past the last are never stored.
INLINE void score_tokens(local Shared* shared, Tokens own, int row, Tokens other, int column, float scale, Mask mask,
                         float scores[TILE_ROWS][TILE_COLUMNS]) {
  dot_tokens(shared, own, row, other, column, scores);
  FOR_ROWS(r) FOR_COLUMNS(c) {
    const int2 at = min((int2)(row + OWN_ROW(r), column + OWN_COLUMN(c)), (int2)(own.count, other.count) - 1);
    const float added = mask.data ? mask.data[at.x * mask.row_stride + at.y * mask.column_stride] : 0;
    scores[r][c] = column + OWN_COLUMN(c) < other.count ? fma(scores[r][c], scale, added) : -INFINITY;
  }
}

// sums += weights · a block of the other tokens, from `column` on. The group has `rows` tokens of its own.
INLINE void add_weighted(local Shared* shared, float weights[TILE_ROWS][TILE_COLUMNS], int rows, Tokens other,
                         int column, float4 sums[TILE_ROWS][VECTORS]) {
  FOR_ROWS(r) FOR_COLUMNS(c) ((local float*)(shared->own + OWN_ROW(r) * WEIGHTS_LINE))[OWN_COLUMN(c)] = weights[r][c];
  const int count = min(COLUMNS, other.count - column);
  int first = 0;
  do {
    float4 fetched[FETCHES];
    UNROLLED for (int i = 0; i < FETCHES; ++i) {
      const uint at = get_local_id(0) + i * THREADS;
      const int token = at / (LANES * VECTORS);
      fetched[i] = token < STAGED_TOKENS ? quad_of(other, column + first + token, at % (LANES * VECTORS)) : (float4)0;
    }
    UNROLLED for (int i = 0; i < FETCHES; ++i) shared->other[get_local_id(0) + i * THREADS] = fetched[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    const int tokens = OWN_ROW(0) < rows ? min(STAGED_TOKENS, count - first) : 0;
    _Pragma("unroll 1") for (int token = 0; token < tokens; token += 4) {
      float4 left[TILE_ROWS];
      FOR_ROWS(r) left[r] = shared->own[OWN_ROW(r) * WEIGHTS_LINE + (uint)(first + token) / 4];
      FOR_VECTORS(v) {
        float4 right[4];
        UNROLLED for (int i = 0; i < 4; ++i) right[i] = shared->other[(token + i) * LANES * VECTORS + OWN_COLUMN(v)];
        FOR_ROWS(r) {
          sums[r][v] += left[r].s0 * right[0];
          sums[r][v] += left[r].s1 * right[1];
          sums[r][v] += left[r].s2 * right[2];
          sums[r][v] += left[r].s3 * right[3];
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  } while ((first += STAGED_TOKENS) < count);
}

// Gives each work-item the sum or the largest of its rows' lanes. A barrier must lie between two calls.
INLINE void combine_lanes(local Shared* shared, int how, float values[TILE_ROWS]) {
  FOR_ROWS(r) shared->lanes[OWN_ROW(r) * LANES + LANE] = values[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  FOR_ROWS(r) {
    const float4 four = combine(how, vload4(2 * OWN_ROW(r), shared->lanes), vload4(2 * OWN_ROW(r) + 1, shared->lanes));
    const float4 two = combine(how, four, four.s2301);
    values[r] = combine(how, two, two.s1032).s0;
  }
}

// What is subtracted from a row's scores. A row may be wholly masked so far, and have real scores later.
INLINE float shift_for(float top) { return top == -INFINITY ? 0 : top; }

// The online softmax. Weights are relative to a row's largest score so far, and are divided by their total at the end.
typedef struct {
  float top[TILE_ROWS];
  // Of this work-item's columns alone, until `combine_lanes`.
  float total[TILE_ROWS];
  float4 sums[TILE_ROWS][VECTORS];
} Softmax;

INLINE void start_softmax(Softmax* softmax) {
  FOR_ROWS(r) {
    softmax->top[r] = -INFINITY;
    softmax->total[r] = 0;
    FOR_VECTORS(v) softmax->sums[r][v] = 0;
  }
}

// Turns a block's scores into weights, and brings what came before to their scale. A NaN stays in the total.
INLINE void weigh(local Shared* shared, Softmax* softmax, float scores[TILE_ROWS][TILE_COLUMNS]) {
  float top[TILE_ROWS];
  FOR_ROWS(r) {
    top[r] = softmax->top[r];
    FOR_COLUMNS(c) top[r] = fmax(top[r], scores[r][c]);
  }
  combine_lanes(shared, kMax, top);
  FOR_ROWS(r) {
    const float shift = shift_for(top[r]);
    const float shrink = exp(softmax->top[r] - shift);
    softmax->top[r] = top[r];
    softmax->total[r] *= shrink;
    FOR_VECTORS(v) softmax->sums[r][v] *= shrink;
    FOR_COLUMNS(c) {
      scores[r][c] = exp(scores[r][c] - shift);
      softmax->total[r] += scores[r][c];
    }
  }
}

INLINE void store_token(const float4 sums[VECTORS], float factor, Tokens x, int token) {
  FOR_VECTORS(v) {
    const int at = 4 * OWN_COLUMN(v);
    if (token < x.count && at < x.size) store(sums[v] * factor, x.data + (token * x.stride + at), x.size - at);
  }
}

// A wholly masked row has a total of 0. As in Softmax, it gives NaN.
INLINE float log_sum_of(float top, float total) { return total == 0 ? NAN : top + log(total); }

#ifdef ATTEND
// A group takes `chunk` keys. If those are not all, each chunk counts as a head of y, whose sums are left undivided for
// `merge_chunks`, with each row's largest score and total in `statistics`.
TILE_KERNEL void attend(OPERANDS, TOKENS(OUT, y), OUT(float, log_sums), OUT(float, statistics), int chunk) {
  local Shared shared;
  int head = get_group_id(0);
  const int row = take_part(&head, queries, ROWS);
  const int part = head;
  const int begin = take_part(&head, keys, chunk);
  const Tokens q_rows = HEAD(q, queries, key_size);
  const Tokens k_rows = HEAD(k, keys, key_size);
  const Tokens v_rows = HEAD(v, keys, value_size);
  const Mask own_mask = MASK(mask_stride, mask_key_stride);

  Softmax softmax;
  start_softmax(&softmax);
  int column = begin;
  do {
    float weights[TILE_ROWS][TILE_COLUMNS];
    score_tokens(&shared, q_rows, row, k_rows, column, scale, own_mask, weights);
    weigh(&shared, &softmax, weights);
    add_weighted(&shared, weights, queries - row, v_rows, column, softmax.sums);
  } while ((column += COLUMNS) < min(begin + chunk, keys));
  combine_lanes(&shared, kSum, softmax.total);

  const Tokens y_rows = {y + y_at + offset_of(y_head, part), y_stride, queries, value_size};
  FOR_ROWS(r) {
    const int query = row + OWN_ROW(r);
    store_token(softmax.sums[r], statistics ? 1 : 1 / softmax.total[r], y_rows, query);
    if (LANE > 0 || query >= queries) continue;
    if (statistics) {
      vstore2((float2)(softmax.top[r], softmax.total[r]), part * queries + query, statistics + statistics_at);
    } else {
      log_sums[log_sums_at + head * queries + query] = log_sum_of(softmax.top[r], softmax.total[r]);
    }
  }
}

// A work-item takes one quad of y, and loads one quad for each four multiply-adds. It uses no local memory.
kernel void merge_chunks(IN(float, sums), IN(float, statistics), TOKENS(OUT, y), OUT(float, log_sums), int heads,
                         int chunks, int queries, int value_size) {
  int head = get_global_id(0);
  const int at = take(&head, ceil_div(value_size, 4)) * 4;
  const int query = take(&head, queries);
  if (head >= heads) return;
  const int first = head * chunks * queries + query;
  statistics += statistics_at;
  float top = -INFINITY;
  for (int i = 0; i < chunks; ++i) top = fmax(top, vload2(first + i * queries, statistics).x);
  float total = 0;
  float4 sum = 0;
  for (int i = 0; i < chunks; ++i) {
    const float2 own = vload2(first + i * queries, statistics);
    const float shrink = exp(own.x - shift_for(top));
    total += shrink * own.y;
    sum += shrink * load(sums + sums_at + ((first + i * queries) * value_size + at), value_size - at);
  }
  store(sum / total, y + y_at + (offset_of(y_head, head) + query * y_stride + at), value_size - at);
  if (at == 0) log_sums[log_sums_at + head * queries + query] = log_sum_of(top, total);
}
#endif

#ifdef ATTEND_QUERY_GRAD
// A score's gradient is its weight times (dy·v − dy·y). The weights cannot come from the log-sum-exp, which has lost
// the total if a whole row is masked with the lowest finite number. So this runs the online softmax again, and leaves
// three `statistics` of each row for `attend_key_grads`: the shift, the inverse of the total, and dy·y.
TILE_KERNEL void attend_query_grad(OPERANDS, TOKENS(IN, dy), TOKENS(IN, y), IN(float, log_sums), TOKENS(OUT, dq),
                                   OUT(float, statistics)) {
  local Shared shared;
  int head = get_group_id(0);
  const int row = take_part(&head, queries, ROWS);
  const Tokens q_rows = HEAD(q, queries, key_size);
  const Tokens k_rows = HEAD(k, keys, key_size);
  const Tokens v_rows = HEAD(v, keys, value_size);
  const Tokens dy_rows = HEAD(dy, queries, value_size);
  const Tokens y_rows = HEAD(y, queries, value_size);
  const Mask own_mask = MASK(mask_stride, mask_key_stride);

  float means[TILE_ROWS];
  FOR_ROWS(r) {
    const int query = row + OWN_ROW(r);
    means[r] = 0;
    // A wholly masked row has weights of 0, which its y of NaN must not spoil.
    if (query >= queries || isnan(log_sums[log_sums_at + head * queries + query])) continue;
    FOR_VECTORS(v) means[r] += dot(quad_of(dy_rows, query, OWN_COLUMN(v)), quad_of(y_rows, query, OWN_COLUMN(v)));
  }
  combine_lanes(&shared, kSum, means);

  Softmax softmax;
  start_softmax(&softmax);
  int column = 0;
  do {
    float weights[TILE_ROWS][TILE_COLUMNS];
    float dweights[TILE_ROWS][TILE_COLUMNS];
    score_tokens(&shared, q_rows, row, k_rows, column, scale, own_mask, weights);
    weigh(&shared, &softmax, weights);
    dot_tokens(&shared, dy_rows, row, v_rows, column, dweights);
    FOR_ROWS(r) FOR_COLUMNS(c) weights[r][c] *= dweights[r][c] - means[r];
    add_weighted(&shared, weights, queries - row, k_rows, column, softmax.sums);
  } while ((column += COLUMNS) < keys);
  combine_lanes(&shared, kSum, softmax.total);

  const Tokens dq_rows = HEAD(dq, queries, key_size);
  FOR_ROWS(r) {
    const int query = row + OWN_ROW(r);
    const float inverse = softmax.total[r] == 0 && mask ? 0 : 1 / softmax.total[r];
    store_token(softmax.sums[r], scale * inverse, dq_rows, query);
    if (LANE > 0 || query >= queries) continue;
    vstore3((float3)(shift_for(softmax.top[r]), inverse, means[r]), head * queries + query, statistics + statistics_at);
  }
}
#endif

#ifdef ATTEND_KEY_GRADS
// Here a block's rows are keys, and its columns are queries.
TILE_KERNEL void attend_key_grads(OPERANDS, TOKENS(IN, dy), IN(float, statistics), TOKENS(OUT, dk), TOKENS(OUT, dv)) {
  local Shared shared;
  int head = get_group_id(0);
  const int row = take_part(&head, keys, ROWS);
  const Tokens q_rows = HEAD(q, queries, key_size);
  const Tokens k_rows = HEAD(k, keys, key_size);
  const Tokens v_rows = HEAD(v, keys, value_size);
  const Tokens dy_rows = HEAD(dy, queries, value_size);
  const Mask own_mask = MASK(mask_key_stride, mask_stride);
  statistics += statistics_at + 3L * head * queries;

  float4 dk_sums[TILE_ROWS][VECTORS];
  float4 dv_sums[TILE_ROWS][VECTORS];
  FOR_ROWS(r) FOR_VECTORS(v) dk_sums[r][v] = dv_sums[r][v] = 0;
  int column = 0;
  do {
    float weights[TILE_ROWS][TILE_COLUMNS];
    float dweights[TILE_ROWS][TILE_COLUMNS];
    score_tokens(&shared, k_rows, row, q_rows, column, scale, own_mask, weights);
    dot_tokens(&shared, v_rows, row, dy_rows, column, dweights);
    FOR_COLUMNS(c) {
      const int query = column + OWN_COLUMN(c);
      const float3 own = query < queries ? vload3(query, statistics) : (float3)0;
      FOR_ROWS(r) {
        weights[r][c] = exp(weights[r][c] - own.x) * own.y;
        dweights[r][c] = weights[r][c] * (dweights[r][c] - own.z);
      }
    }
    add_weighted(&shared, weights, keys - row, dy_rows, column, dv_sums);
    add_weighted(&shared, dweights, keys - row, q_rows, column, dk_sums);
  } while ((column += COLUMNS) < queries);

  const Tokens dk_rows = HEAD(dk, keys, key_size);
  const Tokens dv_rows = HEAD(dv, keys, value_size);
  FOR_ROWS(r) {
    store_token(dk_sums[r], scale, dk_rows, row + OWN_ROW(r));
    store_token(dv_sums[r], 1, dv_rows, row + OWN_ROW(r));
  }
}
#endif
