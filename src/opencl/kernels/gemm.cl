// The GEMM without local memory, the GEMV, and what every GEMM needs before and after it. A is read in place, at the
// sum of a row's offset and a depth's, which for an image is an implicit im2col.

// Writes B as [batch][panel][depth][width], with zeros past its last column.
kernel void pack(IN(float, b), OUT(float, packed), int batches, int depth, int columns, StridedIndex b_batch,
                 StridedIndex b_depth, int column_stride, int width) {
  int id = get_global_id(0);
  const int panels = ceil_div(columns, width);
  if (id >= batches * panels * depth * (width / WIDTH)) return;
  packed += packed_at + id * WIDTH;
  int column = take(&id, width / WIDTH) * WIDTH;
  const int k = take(&id, depth);
  column += take(&id, panels) * width;
  vec value = 0;
  if (column < columns) {
    b += b_at + offset_of(b_batch, id) + offset_of(b_depth, k) + column * column_stride;
    value = load_line(b, column_stride, columns - column);
  }
  store(value, packed, WIDTH);
}

kernel void add_splits(IN(float, partials), GemmLayout p, EPILOGUE_ARGUMENTS) {
  int id = get_global_id(0);
  const int column = take(&id, ceil_div(p.columns, WIDTH)) * WIDTH;
  const int row = take(&id, p.rows);
  if (id >= p.batches) return;
  partials += partials_at + (id * p.splits * p.rows + row) * p.columns + column;
  vec total = 0;
  for (int split = 0; split < p.splits; ++split) total += load(partials + split * p.rows * p.columns, p.columns - column);
  const Epilogue e = EPILOGUE;
  deliver(&p, &e, total, id, offset_of(p.y_batch, id) + offset_of(p.y_row, row), column);
}

#if WIDTH == 4
// The GEMV: a team computes four columns of one row, and its members take turns along the depth. Each multiply-add
// reads one float of B, once, and a quarter of one of A, from the cache; so the memory's speed is the limit. The team
// adds up its sums in 16·TEAM bytes of local memory.
TEAM_KERNEL void multiply_row(IN(float, a), IN(float, b), GemmLayout p, EPILOGUE_ARGUMENTS, StridedIndex b_batch,
                              int depth_stride, int column_stride) {
  local vec shared[TEAM];
  int batch = get_group_id(0);
  const int row = take(&batch, p.rows);
  const int column = take(&batch, ceil_div(p.columns, 4)) * 4;
  const int left = p.columns - column;
  a += a_at + offset_of(p.a_batch, batch) + offset_of(p.a_row, row);
  b += b_at + offset_of(b_batch, batch) + column * column_stride;
  vec sums = 0;
  FOR_TEAM(k, 0, p.depth) {
    const vec x = load_line(a + k * p.a_depth.stride[2], p.a_depth.stride[2], p.depth - k);
    vec lines[4];
    if (depth_stride == 1) {
      UNROLLED for (int i = 0; i < 4; ++i) lines[i] = load(b + i * column_stride + k, i < left ? p.depth - k : 0);
      sums += (vec)(dot(x, lines[0]), dot(x, lines[1]), dot(x, lines[2]), dot(x, lines[3]));
    } else {
      UNROLLED for (int i = 0; i < 4; ++i) lines[i] = load_line(b + (k + i) * depth_stride, column_stride, k + i < p.depth ? left : 0);
      sums += x.s0 * lines[0] + x.s1 * lines[1] + x.s2 * lines[2] + x.s3 * lines[3];
    }
  }
  sums = combine_team(kSum, sums, shared);
  const Epilogue e = EPILOGUE;
  if (get_local_id(0) == 0) deliver(&p, &e, sums, batch, offset_of(p.y_batch, batch) + offset_of(p.y_row, row), column);
}
#endif

#define VECTORS (PANEL / WIDTH)

// A work-item computes PANEL_ROWS rows of one panel. `band` tiles of rows meet each panel in turn, while both are cached.
// A mobile GPU's tile of 4 × 8 reads 3/8 of a float for each multiply-add.
kernel void multiply(IN(float, a), IN(float, b), OUT(float, partials), GemmLayout p, EPILOGUE_ARGUMENTS, int band) {
  const int panels = ceil_div(p.columns, PANEL);
  int part = get_global_id(0);
  int first_row = take(&part, band) * PANEL_ROWS;
  const int panel = take(&part, panels);
  first_row += take(&part, ceil_div(p.rows, band * PANEL_ROWS)) * band * PANEL_ROWS;
  const int batch = part / p.splits;
  if (batch >= p.batches || first_row >= p.rows) return;
  int k = part % p.splits * p.chunk;
  const int end = min(k + p.chunk, p.depth);
  a += a_at + offset_of(p.a_batch, batch);
  b += b_at + ((batch * panels + panel) * p.depth + k) * PANEL;

  global const float* rows[PANEL_ROWS];
  vec sums[PANEL_ROWS * VECTORS];
  UNROLLED for (int r = 0; r < PANEL_ROWS; ++r) rows[r] = a + offset_of(p.a_row, min(first_row + r, p.rows - 1));
  UNROLLED for (int i = 0; i < PANEL_ROWS * VECTORS; ++i) sums[i] = 0;
  const long step = p.a_depth.stride[2];
  while (k < end) {
    long at = offset_of(p.a_depth, k);
    const int run = min(p.a_depth.size[2] - k % p.a_depth.size[2], end - k);
    k += run;
    for (global const float* last = b + run * PANEL; b != last; b += PANEL, at += step) {
      vec right[VECTORS];
      UNROLLED for (int v = 0; v < VECTORS; ++v) right[v] = ((global const vec*)b)[v];
      UNROLLED for (int r = 0; r < PANEL_ROWS; ++r) {
        const vec left = rows[r][at];
        UNROLLED for (int v = 0; v < VECTORS; ++v) sums[r * VECTORS + v] += left * right[v];
      }
    }
  }

  // Only this copy is indexed at run time, so the sums stay in registers.
  vec tile[PANEL_ROWS * VECTORS];
  UNROLLED for (int i = 0; i < PANEL_ROWS * VECTORS; ++i) tile[i] = sums[i];
  const Epilogue e = EPILOGUE;
  for (int r = 0; r < PANEL_ROWS; ++r) {
    deliver_row(&p, &e, partials + partials_at, tile + r * VECTORS, VECTORS, WIDTH, part, first_row + r, panel * PANEL);
  }
}
