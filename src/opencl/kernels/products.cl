// How the kernels of a GEMM hand over their sums: to the epilogue, or where the depth is split, to `add_splits`.

INLINE void deliver(const GemmLayout* p, const Epilogue* e, vec value, int batch, int row_at, int column) {
  const int left = p->columns - column;
  if (p->y_column_stride == 1) {
    emit(e, value, row_at + column, batch * p->bias_batch_stride + column, left);
  } else {
    store_apart(value, e->y + row_at + column * p->y_column_stride, p->y_column_stride, left);
  }
}

// So many vectors of one row, whose first columns are `step` apart. `part` counts the splits of all batches.
INLINE void deliver_row(const GemmLayout* p, const Epilogue* e, global float* partials, const vec* values, int vectors,
                        int step, int part, int row, int first_column) {
  if (row >= p->rows) return;
  const int batch = part / p->splits;
  const int row_at = offset_of(p->y_batch, batch) + offset_of(p->y_row, row);
  const int end = min(first_column + vectors * step, p->columns);
  for (int column = first_column; column < end; column += step, ++values) {
    if (p->splits == 1) {
      deliver(p, e, *values, batch, row_at, column);
    } else {
      store(*values, partials + (part * p->rows + row) * p->columns + column, p->columns - column);
    }
  }
}
