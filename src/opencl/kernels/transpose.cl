// A copy whose source is contiguous along one axis and whose target is along another. The host defines SIDE.
//
// A team turns a tile of SIDE by SIDE elements in local memory, so that neighbouring work-items touch neighbouring
// elements on both sides. Each element is loaded and stored once in global memory, and once in local memory, of which
// floats take 4,224 bytes. The spare column puts the elements of a tile's column in different banks.
//
// The source has `rows` of `columns` contiguous elements. `others` has the size and both strides of each other axis.
TEAM_KERNEL void transpose(IN(T, x), OUT(T, y), IN(int, others), int other_count, int rows, int columns, int x_stride,
                           int y_stride) {
  local T tile[SIDE][SIDE + 1];
  int rest = get_group_id(0);
  const int left = take(&rest, ceil_div(columns, SIDE)) * SIDE;
  const int top = take(&rest, ceil_div(rows, SIDE)) * SIDE;
  x += x_at + top * x_stride + left;
  y += y_at + left * y_stride + top;
  for (int axis = other_count - 1; axis >= 0; --axis) {
    global const int* entry = others + others_at + 3 * axis;
    const int index = take(&rest, entry[0]);
    x += index * entry[1];
    y += index * entry[2];
  }
  const uint member = get_local_id(0);
  UNROLLED for (int first = 0; first < SIDE * SIDE; first += TEAM) {
    const int row = (first + member) / SIDE, column = (first + member) % SIDE;
    tile[row][column] = top + row < rows && left + column < columns ? x[row * x_stride + column] : 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int first = 0; first < SIDE * SIDE; first += TEAM) {
    const int column = (first + member) / SIDE, row = (first + member) % SIDE;
    if (top + row < rows && left + column < columns) y[column * y_stride + row] = tile[row][column];
  }
}
