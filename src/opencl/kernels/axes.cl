// Work along one axis of a tensor seen as [outer, size, inner], for any type T from LOWEST to HIGHEST.
//
// Only a TEAM_KERNEL uses local memory: a vector, or in `top_k` an index, for each member.

INLINE T identity_of(int how) { return how == kSum ? 0 : how == kProduct ? 1 : how == kMin ? HIGHEST : LOWEST; }

// Both reduce each `chunk` entries of the axis to one, and load each entry once.
kernel void reduce_columns(IN(T, x), OUT(T, y), int outer, int size, int inner, int chunk, int how) {
  int id = get_global_id(0);
  const int column = take(&id, ceil_div(inner, WIDTH)) * WIDTH;
  y += y_at + id * inner + column;
  const int first = take(&id, max(ceil_div(size, chunk), 1)) * chunk;
  if (id >= outer) return;
  x += x_at + id * size * inner + column;
  vec total = identity_of(how);
  for (int i = first; i < min(first + chunk, size); ++i) total = combine(how, total, load(x + i * inner, inner - column));
  store(total, y, inner - column);
}

TEAM_KERNEL void reduce_rows(IN(T, x), OUT(T, y), int size, int chunk, int how) {
  local vec shared[TEAM];
  int row = get_group_id(0);
  const int first = take(&row, ceil_div(size, chunk)) * chunk;
  const int end = min(first + chunk, size);
  x += x_at + row * size;
  vec totals = identity_of(how);
  FOR_TEAM(i, first, end) totals = combine(how, totals, load_or(x + i, end - i, identity_of(how)));
  const T total = combine_all(how, totals, shared);
  if (get_local_id(0) == 0) y[y_at + get_group_id(0)] = total;
}

// Each team's entry of the table has the first element of its segment, its size, and as a long the place of its sum.
// One load for each element.
TEAM_KERNEL void sum_segments(IN(T, x), OUT(T, y), IN(int, table)) {
  local vec shared[TEAM];
  table += table_at + 4 * get_group_id(0);
  x += x_at + table[0];
  const int size = table[1];
  vec totals = 0;
  FOR_TEAM(i, 0, size) totals += load(x + i, size - i);
  const T total = combine_all(kSum, totals, shared);
  if (get_local_id(0) == 0) y[y_at + as_long(vload2(0, table + 2))] = total;
}

// One load and one store for each element.
kernel void cumulate(IN(T, x), OUT(T, y), int outer, int size, int inner, int how) {
  int id = get_global_id(0);
  const int column = take(&id, ceil_div(inner, WIDTH)) * WIDTH;
  if (id >= outer) return;
  vec total = identity_of(how);
  for (int at = id * size * inner + column; at < (id + 1) * size * inner; at += inner) {
    total = combine(how, total, load(x + x_at + at, inner - column));
    store(total, y + y_at + at, inner - column);
  }
}

// Whether entry i comes before entry j in TopK's order.
INLINE bool precedes(global const T* row, int i, int j, int largest) {
  const T a = row[largest ? i : j];
  const T b = row[largest ? j : i];
  return a != a ? b == b || i < j : a > b || (a == b && i < j);
}

// TopK for a small k: a team finds each row's entries one after another. That takes k passes, each of which loads an
// entry and the two that it is compared with.
TEAM_KERNEL void top_k(IN(T, x), OUT(T, values), OUT(long, indices), int size, int k, int largest) {
  local int candidates[TEAM];
  const int member = get_local_id(0);
  x += x_at + get_group_id(0) * size;
  int previous = -1;
  for (int rank = 0; rank < k; ++rank) {
    int best = -1;
    for (int i = member; i < size; i += TEAM) {
      const bool is_left = previous < 0 || precedes(x, previous, i, largest);
      if (is_left && (best < 0 || precedes(x, i, best, largest))) best = i;
    }
#if TEAM > 1
    candidates[member] = best;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 0; other < min(size, TEAM); ++other) {
      const int i = candidates[other];
      if (i >= 0 && (best < 0 || precedes(x, i, best, largest))) best = i;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    previous = best;
    if (member == 0) {
      values[values_at + get_group_id(0) * k + rank] = x[best];
      indices[indices_at + get_group_id(0) * k + rank] = best;
    }
  }
}

// An index within [0, size), or -1 for one out of range. The first such is left for the host, as an IndexFault.
INLINE int checked(long index, int size, global int* fault, int operation) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (atomic_cmpxchg(fault, 0, operation) == 0) {
    fault[1] = size;
    ((global long*)fault)[1] = index;
  }
  return -1;
}

// One load and one store for each element of y, and one index for each vector.
kernel void gather(IN(T, x), IN(long, indices), OUT(T, y), int outer, int size, int inner, int count, global int* fault,
                   int operation) {
  int id = get_global_id(0);
  const int column = take(&id, ceil_div(inner, WIDTH)) * WIDTH;
  y += y_at + id * inner + column;
  const int turn = take(&id, count);
  if (id >= outer) return;
  const int index = checked(indices[indices_at + turn], size, fault, operation);
  store(index < 0 ? (vec)0 : load(x + x_at + (id * size + index) * inner + column, inner - column), y, inner - column);
}

// One load and one store for each element, or none.
kernel void copy_unless_same(IN(T, x), OUT(T, y), int count) {
  const int at = get_global_id(0) * WIDTH;
  if (at < count && x + x_at != y + y_at) store(load(x + x_at + at, count - at), y + y_at + at, count - at);
}

// Each entry of y belongs to one of `owners` work-items, a power of two, which applies its updates in their order. So
// repeated indices need no atomics, and sums repeat bit for bit. Each element of an update takes two loads and one
// store, and every owner loads every index.
kernel void scatter(IN(long, indices), IN(T, updates), OUT(T, y), int outer, int size, int inner, int count, int owners,
                    int how, global int* fault, int operation) {
  int id = get_global_id(0);
  const int column = take(&id, ceil_div(inner, WIDTH)) * WIDTH;
  const int owner = take(&id, owners);
  if (id >= outer) return;
  const int left = inner - column;
  for (int turn = 0; turn < count; ++turn) {
    const int index = checked(indices[indices_at + turn], size, fault, operation);
    if (index < 0 || (index & (owners - 1)) != owner) continue;
    global T* target = y + y_at + (id * size + index) * inner + column;
    const vec update = load(updates + updates_at + (id * count + turn) * inner + column, left);
    store(combine(how, load(target, left), update), target, left);
  }
}
