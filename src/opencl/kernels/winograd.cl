// The transforms of Winograd's F(4×4, 3×3): y = Aᵀ[(G g Gᵀ) ⊙ (Bᵀ x B)]A, and for the filters' gradient
// Gᵀ[Σ (A dy Aᵀ) ⊙ (Bᵀ x B)]G. Between them, the sums over channels or tiles are 36 GEMMs, one for each plane. Those
// take a quarter of the direct algorithm's multiply-adds.
//
// A work-item transforms one channel of one tile, or one filter, and its neighbours the next channels. No kernel here
// uses local memory. Per pixel and channel, an input costs 2.25 loads and 2.25 stores, and an output 2.25 loads and one
// store. So the memory traffic is repaid only by many channels.

// The points are 0, ±P, ±2P and ∞, which amplify rounding errors least.
#define P 0.70710678118654752f
constant float kInputs[6][6] = {{1, 0, -2.5f, 0, 1, 0},       {0, -2 * P, -2, P, 1, 0},    {0, 2 * P, -2, -P, 1, 0},
                                {0, -P, -0.5f, 2 * P, 1, 0},  {0, P, -0.5f, -2 * P, 1, 0}, {0, 1, 0, -2.5f, 0, 1}};
constant float kFilters[6][3] = {{1, 0, 0},
                                 {-2.f / 3, -P * 2 / 3, -1.f / 3},
                                 {-2.f / 3, P * 2 / 3, -1.f / 3},
                                 {1.f / 6, P / 3, 1.f / 3},
                                 {1.f / 6, -P / 3, 1.f / 3},
                                 {0, 0, 1}};
constant float kOutputs[6][4] = {{1, 0, 0, 0},         {1, P, 0.5f, P / 2},    {1, -P, 0.5f, -P / 2},
                                 {1, 2 * P, 2, 4 * P}, {1, -2 * P, 2, -4 * P}, {0, 0, 0, 1}};

#define FOR_SQUARE(i, j, rows, columns) UNROLLED for (int i = 0; i < (rows); ++i) UNROLLED for (int j = 0; j < (columns); ++j)

// Declares `to` as M·from·Mᵀ. `entry` is an expression for the element of M in row `m` and column `n`.
#define TRANSFORM(to, to_size, from, from_size, entry)                   \
  float halfway[to_size][from_size];                                     \
  FOR_SQUARE(m, j, to_size, from_size) {                                 \
    halfway[m][j] = -0.f;                                                \
    UNROLLED for (int n = 0; n < from_size; ++n) {                       \
      if (entry != 0) halfway[m][j] += entry * from[n][j];               \
    }                                                                    \
  }                                                                      \
  float to[to_size][to_size];                                            \
  FOR_SQUARE(i, m, to_size, to_size) {                                   \
    to[i][m] = -0.f;                                                     \
    UNROLLED for (int n = 0; n < from_size; ++n) {                       \
      if (entry != 0) to[i][m] += entry * halfway[i][n];                 \
    }                                                                    \
  }

// A work-item's channel of a tile. The corner may lie in the padding.
typedef struct {
  int channel;
  int row;
  int column;
  int corner_at;
} Tile;

INLINE Tile own_tile(const TiledImages* g) {
  int id = get_global_id(0);
  const int channel = take(&id, g->channels);
  const int column = 4 * take(&id, g->tiles_across) + g->left;
  const int row = 4 * take(&id, g->tiles_down) + g->top;
  return (Tile){channel, row, column, ((id * g->height + row) * g->width + column) * g->channels + channel};
}

INLINE bool is_inside(const TiledImages* g, Tile tile, int i, int j) {
  return (uint)(tile.row + i) < g->height && (uint)(tile.column + j) < g->width;
}

INLINE int pixel_at(const TiledImages* g, Tile tile, int i, int j) {
  return tile.corner_at + (i * g->width + j) * g->channels;
}

// Planes are [36][items], with an element for each work-item.
#define FROM_PLANES(square)   \
  float square[6][6];         \
  FOR_SQUARE(i, j, 6, 6) square[i][j] = planes[planes_at + (i * 6 + j) * items + get_global_id(0)]
#define TO_PLANES(square) \
  FOR_SQUARE(i, j, 6, 6) planes[planes_at + (i * 6 + j) * items + get_global_id(0)] = square[i][j]
#define FROM_IMAGE(square, size) \
  const Tile tile = own_tile(&g); \
  float square[size][size];       \
  FOR_SQUARE(i, j, size, size) square[i][j] = is_inside(&g, tile, i, j) ? x[x_at + pixel_at(&g, tile, i, j)] : 0

kernel void transform_inputs(IN(float, x), OUT(float, planes), int items, TiledImages g) {
  if (get_global_id(0) >= items) return;
  FROM_IMAGE(pixels, 6);
  TRANSFORM(points, 6, pixels, 6, kInputs[m][n]);
  TO_PLANES(points);
}

kernel void transform_output_grads(IN(float, x), OUT(float, planes), int items, TiledImages g) {
  if (get_global_id(0) >= items) return;
  FROM_IMAGE(pixels, 4);
  TRANSFORM(points, 6, pixels, 4, kOutputs[m][n]);
  TO_PLANES(points);
}

kernel void transform_outputs(IN(float, planes), int items, TiledImages g, EPILOGUE_ARGUMENTS) {
  if (get_global_id(0) >= items) return;
  FROM_PLANES(points);
  TRANSFORM(pixels, 4, points, 6, kOutputs[n][m]);
  const Tile tile = own_tile(&g);
  const Epilogue e = EPILOGUE;
  _Pragma("unroll 1") for (int i = 0; i < 16; ++i) {
    if (is_inside(&g, tile, i / 4, i % 4)) emit(&e, pixels[i / 4][i % 4], pixel_at(&g, tile, i / 4, i % 4), tile.channel, 1);
  }
}

// The planes keep the filters' order of channels. An input gradient takes the taps backwards.
kernel void transform_filters(IN(float, filters), OUT(float, planes), int items, int is_flipped) {
  if (get_global_id(0) >= items) return;
  filters += filters_at + 9 * get_global_id(0);
  float taps[3][3];
  FOR_SQUARE(i, j, 3, 3) taps[i][j] = filters[is_flipped ? 8 - 3 * i - j : 3 * i + j];
  TRANSFORM(points, 6, taps, 3, kFilters[m][n]);
  TO_PLANES(points);
}

kernel void transform_filter_grads(IN(float, planes), OUT(float, filters), int items) {
  if (get_global_id(0) >= items) return;
  FROM_PLANES(points);
  TRANSFORM(taps, 3, points, 6, kFilters[n][m]);
  FOR_SQUARE(i, j, 3, 3) filters[filters_at + 9 * get_global_id(0) + 3 * i + j] = taps[i][j];
}
