// The GEMM of a desktop GPU. A work-group computes BLOCK_ROWS × BLOCK_COLUMNS results, and each of its work-items
// TILE_ROWS × TILE_COLUMNS of them in registers. Both operands are read where they lie, in quads of four floats, and
// staged in local memory BLOCK_DEPTH steps at a time. There are two such stages: the next one is fetched while this one
// is multiplied, so a turn has one barrier.
//
//                                                      128×128×16/8×8  128×128×8/8×8  64×64×16/8×4  128×16×16/4×4
//   local memory, 8·depth·(rows + columns + 8) bytes       33,792         16,896         17,408        19,456
//   quads read from local memory per multiply-add           1/16           1/16           3/32          1/8
//   floats read from global memory per multiply-add         1/64           1/64           1/32          9/128
//
// The host also defines, as 0 or 1:
//   A_ALONG_DEPTH, B_ALONG_DEPTH   a quad lies along the depth, and not along the rows or columns
//   A_NESTED                       A's rows or depth count through several axes, or reach into an image's padding
//   A_QUADS                        the floats of each of A's quads are adjacent in memory

#define ROW_LANES (BLOCK_ROWS / TILE_ROWS)
#define COLUMN_LANES (BLOCK_COLUMNS / TILE_COLUMNS)
#define THREADS (ROW_LANES * COLUMN_LANES)
#define VECTORS (TILE_COLUMNS / 4)

// A stage has a line for each step of the depth. The extra quad moves the lines of one fetch to different banks.
#define LINE(size) ((size) / 4 + 1)
#define QUADS(size) ((size) / 4 * BLOCK_DEPTH)
#define FETCHES(size) ((QUADS(size) + THREADS - 1) / THREADS)
#define FOR_OWN_QUADS(i, quad, size)                                               \
  UNROLLED for (int i = 0, quad = thread; i < FETCHES(size); ++i, quad += THREADS) \
    if (QUADS(size) % THREADS == 0 || quad < QUADS(size))

// Where a quad starts in its stage: the row or column, and the step. Neighbouring work-items read neighbouring quads.
INLINE int2 start_of(uint quad, bool along_depth, int size) {
  return along_depth ? (int2)(quad / (BLOCK_DEPTH / 4), quad % (BLOCK_DEPTH / 4) * 4)
                     : (int2)(quad % (size / 4) * 4, quad / (size / 4));
}

INLINE void stage(local float4* block, float4 value, int quad, bool along_depth, int size) {
  const int2 at = start_of(quad, along_depth, size);
  if (along_depth) {
    local float* column = (local float*)(block + at.y * LINE(size)) + at.x;
    column[0] = value.s0;
    column[4 * LINE(size)] = value.s1;
    column[8 * LINE(size)] = value.s2;
    column[12 * LINE(size)] = value.s3;
  } else {
    block[at.y * LINE(size) + at.x / 4] = value;
  }
}

// A quad of a plain matrix, at a row or column and a step. Zeros lie past `ends`.
INLINE float4 fetch_plain(global const float* matrix, bool along_depth, int stride, int2 at, int2 ends) {
  const int2 own = along_depth ? at : at.yx;
  const int2 limits = along_depth ? ends : ends.yx;
  return own.x < limits.x ? load(matrix + (own.x * stride + own.y), limits.y - own.y) : (float4)0;
}

INLINE int quotient(int index, Divisor by) { return (mul_hi((uint)index, (uint)by.factor) + index) >> by.shift; }

// The offset, and the row and column of the image, that an index moves by.
INLINE int3 step_of(const ImageWalk* walk, int index) {
  const int rest = quotient(index, walk->inner);
  const int outer = quotient(rest, walk->middle);
  const int digits[3] = {outer, rest - outer * walk->middle.size, index - rest * walk->inner.size};
  int3 step = 0;
  UNROLLED for (int i = 0; i < 3; ++i) step += digits[i] * (int3)(walk->stride[i], walk->down[i], walk->across[i]);
  return step;
}

// The offset of an element of A, and whether there is one: padding is never read, so it needs no copy.
INLINE bool find(const BlockOperands* o, int2 at, int2 ends, int* offset) {
  const int3 place = (int3)(o->a_origin, o->top, o->left) + step_of(&o->a_row, at.x) + step_of(&o->a_depth, at.y);
  *offset = place.x;
  return at.x < ends.x && at.y < ends.y && (uint)place.y < o->height && (uint)place.z < o->width;
}

INLINE float4 fetch_a(global const float* a, const BlockOperands* o, int2 at, int2 ends) {
  if (!A_NESTED) return fetch_plain(a, A_ALONG_DEPTH, (A_ALONG_DEPTH ? o->a_row : o->a_depth).stride[2], at, ends);
  int offset;
  if (A_QUADS) return find(o, at, ends, &offset) ? load(a + offset, 4) : (float4)0;
  float lanes[4];
  UNROLLED for (int i = 0; i < 4; ++i) {
    lanes[i] = find(o, at + (A_ALONG_DEPTH ? (int2)(0, i) : (int2)(i, 0)), ends, &offset) ? a[offset] : 0;
  }
  return (float4)(lanes[0], lanes[1], lanes[2], lanes[3]);
}

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void multiply_blocks(IN(float, a), IN(float, b), OUT(float, partials), GemmLayout p, EPILOGUE_ARGUMENTS,
                     BlockOperands o) {
  local float4 a_blocks[2][BLOCK_DEPTH * LINE(BLOCK_ROWS)];
  local float4 b_blocks[2][BLOCK_DEPTH * LINE(BLOCK_COLUMNS)];

  const int thread = get_local_id(0);
  int part = get_group_id(0);
  const int first_column = take(&part, ceil_div(p.columns, BLOCK_COLUMNS)) * BLOCK_COLUMNS;
  const int first_row = take(&part, max(ceil_div(p.rows, BLOCK_ROWS), 1)) * BLOCK_ROWS;
  const int begin = part % p.splits * p.chunk;
  const int end = min(begin + p.chunk, p.depth);
  a += a_at + offset_of(p.a_batch, part / p.splits);
  b += b_at + offset_of(o.b_batch, part / p.splits);

  // A work-item's quads of rows and of columns lie a whole set of lanes apart, so that neighbours read adjacent ones.
  const int row_lane = (uint)thread / COLUMN_LANES;
  const int column_lane = (uint)thread % COLUMN_LANES;
  float4 sums[TILE_ROWS * VECTORS];
  UNROLLED for (int i = 0; i < TILE_ROWS * VECTORS; ++i) sums[i] = 0;

  // The first turn only fetches, and the last only multiplies.
  for (int next = begin, ready = 1; next < end + BLOCK_DEPTH; next += BLOCK_DEPTH, ready ^= 1) {
    float4 from_a[FETCHES(BLOCK_ROWS)];
    float4 from_b[FETCHES(BLOCK_COLUMNS)];
    FOR_OWN_QUADS(i, quad, BLOCK_ROWS) {
      from_a[i] = fetch_a(a, &o, (int2)(first_row, next) + start_of(quad, A_ALONG_DEPTH, BLOCK_ROWS), (int2)(p.rows, end));
    }
    FOR_OWN_QUADS(i, quad, BLOCK_COLUMNS) {
      const int2 at = (int2)(first_column, next) + start_of(quad, B_ALONG_DEPTH, BLOCK_COLUMNS);
      from_b[i] = fetch_plain(b, B_ALONG_DEPTH, o.b_stride, at, (int2)(p.columns, end));
    }
    if (next > begin) {
      UNROLLED for (int k = 0; k < BLOCK_DEPTH; ++k) {
        float4 right[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; ++v) {
          right[v] = b_blocks[ready][k * LINE(BLOCK_COLUMNS) + v * COLUMN_LANES + column_lane];
        }
        UNROLLED for (int r = 0; r < TILE_ROWS; r += 4) {
          const float4 left = a_blocks[ready][k * LINE(BLOCK_ROWS) + r / 4 * ROW_LANES + row_lane];
          UNROLLED for (int v = 0; v < VECTORS; ++v) {
            sums[r * VECTORS + v] += left.s0 * right[v];
            sums[(r + 1) * VECTORS + v] += left.s1 * right[v];
            sums[(r + 2) * VECTORS + v] += left.s2 * right[v];
            sums[(r + 3) * VECTORS + v] += left.s3 * right[v];
          }
        }
      }
    }
    FOR_OWN_QUADS(i, quad, BLOCK_ROWS) stage(a_blocks[ready ^ 1], from_a[i], quad, A_ALONG_DEPTH, BLOCK_ROWS);
    FOR_OWN_QUADS(i, quad, BLOCK_COLUMNS) stage(b_blocks[ready ^ 1], from_b[i], quad, B_ALONG_DEPTH, BLOCK_COLUMNS);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  // Only this copy is indexed at run time, so the sums stay in registers.
  float4 tile[TILE_ROWS * VECTORS];
  UNROLLED for (int i = 0; i < TILE_ROWS * VECTORS; ++i) tile[i] = sums[i];
  const Epilogue e = EPILOGUE;
  _Pragma("unroll 1") for (int r = 0; r < TILE_ROWS; ++r) {
    deliver_row(&p, &e, partials + partials_at, tile + r * VECTORS, VECTORS, 4 * COLUMN_LANES, part,
                first_row + (r / 4 * ROW_LANES + row_lane) * 4 + r % 4, first_column + 4 * column_lane);
  }
}
