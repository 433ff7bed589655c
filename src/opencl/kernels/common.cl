// The start of every program. The host defines
//   T       the element type
//   WIDTH   the elements in a vector
//   TEAM    the work-items that share one row: a whole work-group, or 1 on a CPU

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

// An operand is a buffer and the position of its first element, to which a kernel moves the pointer first. An absent
// operand is null.
#define IN(type, name) global const type *name, long name##_at
#define OUT(type, name) global type *name, long name##_at

#define INLINE __attribute__((always_inline))
// For slow paths. A call keeps a CPU's loops small, but would cost a GPU's kernel a stack.
#if TEAM == 1
#define RARE __attribute__((noinline))
#else
#define RARE INLINE
#endif
#define UNROLLED _Pragma("unroll")
#define TEAM_KERNEL kernel __attribute__((reqd_work_group_size(TEAM, 1, 1)))

typedef JOIN(T, WIDTH) vec;
typedef JOIN(int, WIDTH) ivec;
#define vload JOIN(vload, WIDTH)
#define vstore JOIN(vstore, WIDTH)

INLINE int ceil_div(int a, int b) { return a / b + (a % b != 0); }

// Splits the fastest axis off an index.
INLINE int take(int* index, int size) {
  const int rest = *index / size;
  const int taken = *index - rest * size;
  *index = rest;
  return taken;
}

INLINE int offset_of(StridedIndex walk, int index) {
  if (index < walk.size[2]) return index * walk.stride[2];
  const int inner = take(&index, walk.size[2]);
  const int middle = take(&index, walk.size[1]);
  return index * walk.stride[0] + middle * walk.stride[1] + inner * walk.stride[2];
}

// These touch only the first `left` elements, or a whole vector if there are that many.
RARE vec load_apart(global const T* from, int stride, int left, T fill) {
  T lanes[WIDTH];
  for (int i = 0; i < WIDTH; ++i) lanes[i] = i < left ? from[i * stride] : fill;
  return vload(0, lanes);
}

RARE void store_apart(vec value, global T* to, int stride, int left) {
  T lanes[WIDTH];
  vstore(value, 0, lanes);
  for (int i = 0; i < min(left, WIDTH); ++i) to[i * stride] = lanes[i];
}

// A GPU's compiler may split vload and vstore into their elements, since they promise no alignment.
INLINE bool is_aligned(global const T* address) { return TEAM > 1 && (size_t)address % sizeof(vec) == 0; }

INLINE vec load_or(global const T* from, int left, T fill) {
  if (left >= WIDTH && is_aligned(from)) return *(global const vec*)from;
  return left >= WIDTH && TEAM == 1 ? vload(0, from) : load_apart(from, 1, left, fill);
}

INLINE vec load(global const T* from, int left) { return load_or(from, left, 0); }

INLINE vec load_line(global const T* from, int stride, int left) {
  return stride == 1 ? load(from, left) : load_apart(from, stride, left, 0);
}

INLINE void store(vec value, global T* to, int left) {
  if (left >= WIDTH && is_aligned(to)) {
    *(global vec*)to = value;
  } else if (left >= WIDTH && TEAM == 1) {
    vstore(value, 0, to);
  } else {
    store_apart(value, to, 1, left);
  }
}

// As the host numbers Combine. Min and Max pass NaN on.
enum { kSum, kProduct, kMin, kMax, kReplace };

INLINE vec combine(int how, vec a, vec b) {
  switch (how) {
    case kSum: return a + b;
    case kProduct: return a * b;
    case kMin: return a < b || a != a ? a : b;
    case kMax: return a > b || a != a ? a : b;
    default: return b;
  }
}

// Combines the vectors of a team, lane by lane. All of its work-items must call this, and all get the result.
INLINE vec combine_team(int how, vec own, local vec* shared) {
#if TEAM > 1
  const int member = get_local_id(0);
  shared[member] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int reach = TEAM / 2; reach > 0; reach /= 2) {
    if (member < reach) shared[member] = combine(how, shared[member], shared[member + reach]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  own = shared[0];
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return own;
}

// Likewise, and then the lanes too.
INLINE T combine_all(int how, vec own, local vec* shared) {
  T lanes[WIDTH];
  vstore(combine_team(how, own, shared), 0, lanes);
  vec total = lanes[0];
  for (int i = 1; i < WIDTH; ++i) total = combine(how, total, (vec)lanes[i]);
  return total.s0;
}

// Each member's share of a row, a vector at a time.
#define FOR_TEAM(i, begin, end) for (int i = (begin) + (int)get_local_id(0) * WIDTH; i < (end); i += TEAM * WIDTH)
