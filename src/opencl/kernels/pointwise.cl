// How generated pointwise kernels reach their operands.

// Of a table's `count` entries, the last whose first number is at most `item`.
INLINE global const int* find_entry(global const int* entries, int count, int entry_size, int item) {
  for (; count > 1; count -= count / 2) {
    global const int* middle = entries + count / 2 * entry_size;
    if (middle[0] <= item) entries = middle;
  }
  return entries;
}

// On a GPU, if every operand is contiguous or broadcast along the loop, a turn takes a quad: four elements of each, as
// one vector. It loads all inputs before it stores any result, so the loads are under way together even though a result
// may be an input's memory. Each element is loaded or stored once, a broadcast input once for the whole loop, and no
// local memory is used.
#define IS_ALIGNED(row) ((size_t)(row) % (4 * sizeof *(row)) == 0)
#define LOAD_QUAD(type, quad, row)                         \
  const type##4 quad##_all = *(global const type##4*)(row); \
  const type quad[4] = {quad##_all.s0, quad##_all.s1, quad##_all.s2, quad##_all.s3};
#define STORE_QUAD(type, quad, row) *(global type##4*)(row) = (type##4)(quad[0], quad[1], quad[2], quad[3]);
