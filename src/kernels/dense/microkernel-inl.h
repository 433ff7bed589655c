// The microkernel's loops, for float32 and bfloat16. Compiled once for each instruction set.
#if defined(BURNISH_KERNELS_DENSE_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_DENSE_MICROKERNEL_INL_H
#undef BURNISH_KERNELS_DENSE_MICROKERNEL_INL_H
#else
#define BURNISH_KERNELS_DENSE_MICROKERNEL_INL_H
#endif

#include "kernels/dense/microkernel.h"
#include "kernels/dense/prefetch-inl.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {

using namespace kernels::HWY_NAMESPACE;

/// NR in vectors. AVX2 has 16 registers, the others 32. The fallback takes the larger tile, so that tests reach it on
/// any machine.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

constexpr int max_tile_rows(int vectors) { return vectors > kTileVectors ? 4 : TileShape::kMr; }

/// On Zen 4, vbroadcastss from memory takes turns from the adders. The instruction for integers only loads.
HWY_INLINE Floats broadcast(const float& value) {
#if HWY_TARGET == HWY_AVX3
  Floats result;
  asm volatile("vpbroadcastd %1, %0" : "=v"(result.raw) : "m"(value));
  return result;
#else
  return splat(value);
#endif
}

/// Inline assembly pins each accumulator to its register and keeps the instructions in order. Without that, GCC spills
/// accumulators in `sweep_plain_tiles`.
struct PinnedFloatMultiplyAdd {
  static HWY_INLINE void add(Floats& sum, Floats a, Floats b) {
#if HWY_TARGET <= HWY_AVX2
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    sum = hn::MulAdd(a, b, sum);
#endif
  }
};

struct FloatMultiplyAdd {
  static constexpr bool kIsWorthUnrolling = kLanes > 1;
  using Pinned = PinnedFloatMultiplyAdd;

  static HWY_INLINE void add(Floats& sum, Floats a, Floats b) { sum = hn::MulAdd(a, b, sum); }
};

HWY_INLINE int64_t row_in_memory(const Output& output, int64_t row) {
  return output.row_index != nullptr ? output.row_index[row] : row;
}

/// The epilogue for any number of columns. Row 0 of `products` is row `rows.begin` of the output.
inline HWY_NOINLINE void store_rows(Matrix products, Range rows, int64_t columns, const Output& output) {
  const Output out = output;
  const bool clamps = out.clamps();
  for (int64_t i = 0; i < rows.size(); ++i) {
    const int64_t row = row_in_memory(out, rows.begin + i);
    for_each_vector(columns, [&](int64_t j, int64_t count) BURNISH_INLINE_LAMBDA {
      Floats z = load_up_to(products.data + i * products.row_stride + j, count);
      if (out.bias != nullptr) z += load_up_to(out.bias + j, count);
      if (out.residual != nullptr) z += load_up_to(out.residual + row * out.residual_stride + j, count);
      if (clamps) z = clamp(z, out.activation.alpha, out.activation.beta);
      store_up_to(z, out.sum_target() + row * out.stride + j, count);
    });
  }
}

/// kRows × kVectors sums, all in registers.
template <int kRows, int kVectors>
struct Accumulators {
  Floats at[kRows][kVectors];

  template <typename Body>
  HWY_INLINE void for_each(const Body& body) {
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      BURNISH_UNROLL
      for (int j = 0; j < kVectors; ++j) body(at[i][j], i, j * kLanes);
    }
  }

  HWY_INLINE void clear() {
    for_each([](Floats& sum, int, int) BURNISH_INLINE_LAMBDA { sum = zeros(); });
  }

  /// Adds the products of column `k` of the rows `a` with the row `b`.
  template <typename MultiplyAdd>
  HWY_INLINE void add_step(const float* const (&a)[kRows], int64_t k, const float* b) {
    Floats b_vectors[kVectors];
    BURNISH_UNROLL
    for (int j = 0; j < kVectors; ++j) b_vectors[j] = load(b + j * kLanes);
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Floats a_element = broadcast(a[i][k]);
      BURNISH_UNROLL
      for (int j = 0; j < kVectors; ++j) MultiplyAdd::add(at[i][j], a_element, b_vectors[j]);
    }
  }

  HWY_INLINE void add_row(const float* row) {
    for_each([&](Floats& sum, int, int j) BURNISH_INLINE_LAMBDA { sum += load(row + j); });
  }

  HWY_INLINE void clamp_to(Activation bounds) {
    for_each([&](Floats& sum, int, int) BURNISH_INLINE_LAMBDA { sum = clamp(sum, bounds.alpha, bounds.beta); });
  }

  /// Calls `body(sum, its place, whether it ends a row)`, and leaves `row` at the row after the tile.
  template <typename Pointer, typename Body>
  HWY_INLINE void walk(Pointer& row, int64_t stride, const Body& body) {
    for_each([&](Floats& sum, int, int j) BURNISH_INLINE_LAMBDA {
      const bool is_last = j == (kVectors - 1) * kLanes;
      body(sum, row + j, is_last);
      if (!is_last) return;
      row += stride;
      keep_as_one(row);
    });
  }

  HWY_INLINE void write(const Output& output, int64_t first_row, int64_t columns) {
    if (HWY_UNLIKELY(columns < kVectors * kLanes)) {
      float spilled[kRows][kVectors * kLanes];
      for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { store(sum, &spilled[i][j]); });
      return store_rows({spilled[0], kVectors * kLanes}, {first_row, first_row + kRows}, columns, output);
    }
    int64_t rows[kRows];
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i] = row_in_memory(output, first_row + i);
    if (output.bias != nullptr) add_row(output.bias);
    if (const float* residual = output.residual) {
      const int64_t stride = output.residual_stride;
      for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { sum += load(residual + rows[i] * stride + j); });
    }
    if (output.clamps()) clamp_to(output.activation);
    float* const target = output.sum_target();
    const int64_t stride = output.stride;
    for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { store(sum, target + rows[i] * stride + j); });
  }
};

/// Prefetches the cache lines that a tile's epilogue will read and write.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_sums(const Output& output, int64_t first_row) {
  const float* const target = output.sum_target();
  const bool has_own_residual = output.residual != nullptr && output.residual != target;
  for (int i = 0; i < kRows; ++i) {
    const int64_t row = row_in_memory(output, first_row + i);
    BURNISH_UNROLL
    for (int j = 0; j < kVectors * kLanes; j += 16) {
      __builtin_prefetch(target + row * output.stride + j);
      if (has_own_residual) __builtin_prefetch(output.residual + row * output.residual_stride + j);
      if (output.saved_activation != nullptr) prefetch(output.saved_activation + row * output.stride + j);
    }
  }
}

/// The loop over the depth, unrolled by four, until `b` reaches `stop`. It needs contiguous rows of A and a packed
/// panel. With its strides known it takes fewer instructions, which counts where two threads share a core.
template <typename MultiplyAdd, int kRows, int kVectors>
HWY_INLINE void add_fours(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], int64_t& k,
                          const float*& b, const float* stop, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  do {
    BURNISH_UNROLL
    for (int i = 0; i < 4; ++i) {
      prefetcher.before_step(i);
      sums.template add_step<MultiplyAdd>(a, k + i, b + i * kWidth);
    }
    k += 4;
    b += 4 * kWidth;
    keep_as_one(k);
    keep_as_one(b);
  } while (b != stop);
}

/// Adds the products of one tap, and moves `b` past it.
template <typename MultiplyAdd, int kRows, int kVectors>
HWY_INLINE void add_tap(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], const float*& b,
                        const MicrokernelArgs& args, Prefetcher& prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t a_step = args.a.matrix.column_stride;
  const int64_t b_step = args.panel_stride;
  const int64_t depth = args.a.depth;
  const float* const end = b + depth * b_step;
  int64_t k = 0;
  const auto step = [&](Accumulators<kRows, kVectors>& into) BURNISH_INLINE_LAMBDA {
    into.template add_step<MultiplyAdd>(a, k, b);
    k += a_step;
    b += b_step;
    keep_as_one(k);
    keep_as_one(b);
  };
  // GCC cannot take 24 sums through both loops without spilling some.
  constexpr bool kUnrolls = MultiplyAdd::kIsWorthUnrolling && kRows >= 4 && kRows * kVectors < 24;
  if (kUnrolls && a_step == 1 && b_step == kWidth && depth >= 4) {
    add_fours<MultiplyAdd>(sums, a, k, b, b + (depth & ~3) * kWidth, prefetcher);
  }
  // With few accumulators the latency of the addition is the limit, so odd steps add to a second set.
  constexpr bool kTwoSets = kRows * kVectors <= 4;
  Accumulators<kRows, kVectors> odd_sums;
  if constexpr (kTwoSets) odd_sums.clear();
  if (depth & 1) step(sums);
  while (b != end) {
    prefetcher.before_step(0);
    step(sums);
    prefetcher.before_step(1);
    step(kTwoSets ? odd_sums : sums);
  }
  if constexpr (kTwoSets) {
    sums.for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { sum += odd_sums.at[i][j / kLanes]; });
  }
}

/// Computes `rows`, a multiple of kRows.
template <typename MultiplyAdd, int kRows, int kVectors>
HWY_NOINLINE void sweep_tiles(const MicrokernelArgs& args, Range rows, PrefetchSchedule& schedule) {
  Prefetcher prefetcher = schedule.prefetcher;
  const OperandA& operand_a = args.a;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    if (args.prefetches_output) prefetch_sums<kRows, kVectors>(args.output, row);
    schedule.before_tile(prefetcher);
    Accumulators<kRows, kVectors> sums;
    sums.clear();
    const float* b = args.panel;
    for (int64_t tap = 0; tap < operand_a.taps; ++tap) {
      const float* a[kRows];
      if (operand_a.indirection != nullptr) {
        BURNISH_UNROLL
        for (int i = 0; i < kRows; ++i)
          a[i] = operand_a.indirection[tap * operand_a.rows + row + i] + operand_a.indirection_offset;
      } else {
        a[0] = operand_a.matrix.data + row * operand_a.matrix.row_stride;
        BURNISH_UNROLL
        for (int i = 1; i < kRows; ++i) a[i] = a[i - 1] + operand_a.matrix.row_stride;
      }
      add_tap<MultiplyAdd>(sums, a, b, args, prefetcher);
    }
    sums.write(args.output, row, args.columns);
  }
  schedule.prefetcher.address = prefetcher.address;
}

/// Whether the call can take the fast path, `sweep_plain_tiles`.
HWY_INLINE bool is_plain(const MicrokernelArgs& args, int64_t width) {
  const OperandA& operand_a = args.a;
  return operand_a.indirection == nullptr && operand_a.taps == 1 && operand_a.matrix.column_stride == 1 &&
         operand_a.depth >= 4 && args.panel_stride == width && (kMasksAreFree || args.columns == width) &&
         args.output.row_index == nullptr;
}

/// The same as `sweep_tiles` with half the instructions between two tiles. At a small depth those take most of the
/// time.
template <typename MultiplyAdd, int kRows, int kVectors>
HWY_NOINLINE void sweep_plain_tiles(const MicrokernelArgs& args, Range rows, PrefetchSchedule& schedule) {
  Prefetcher prefetcher = schedule.prefetcher;
  const Matrix operand_a = args.a.matrix;
  const Output output = args.output.at(rows.begin, 0);
  const bool clamps = output.clamps();
  const float* const panel = args.panel;
  const float* const fours = panel + args.a.depth % 4 * kVectors * kLanes;
  const float* const stop = panel + args.a.depth * kVectors * kLanes;
  const float* residual = output.residual;
  float* target = output.sum_target();
  const FloatMask last_lanes = first_lanes(args.columns - (kVectors - 1) * kLanes);
  const auto add = [&](Floats& sum, const float* at, bool is_last) BURNISH_INLINE_LAMBDA {
    sum += kMasksAreFree && is_last ? hn::MaskedLoad(last_lanes, FloatTag(), at) : load(at);
  };
  const auto put = [&](Floats& sum, float* at, bool is_last) BURNISH_INLINE_LAMBDA {
    if (kMasksAreFree && is_last) return hn::BlendedStore(sum, last_lanes, FloatTag(), at);
    store(sum, at);
  };
  const float* a[kRows];
  BURNISH_UNROLL
  for (int i = 0; i < kRows; ++i) a[i] = operand_a.at(rows.begin + i, 0).data;
  for (int64_t row = rows.begin, first = 0; row < rows.end; row += kRows, first += kRows * operand_a.row_stride) {
    if (args.prefetches_output) prefetch_sums<kRows, kVectors>(args.output, row);
    schedule.before_tile(prefetcher);
    Accumulators<kRows, kVectors> sums;
    sums.clear();
    int64_t k = first;
    const float* b = panel;
    for (; HWY_UNLIKELY(b != fours); b += kVectors * kLanes, ++k) {
      sums.template add_step<MultiplyAdd>(a, k, b);
      keep_as_one(k);
    }
    add_fours<MultiplyAdd>(sums, a, k, b, stop, prefetcher);
    if (const float* bias = output.bias) sums.walk(bias, 0, add);
    if (residual != nullptr) sums.walk(residual, output.residual_stride, add);
    if (clamps) sums.clamp_to(args.output.activation);
    sums.walk(target, output.stride, put);
  }
  schedule.prefetcher.address = prefetcher.address;
}

template <typename MultiplyAdd, int kVectors, int kRows = max_tile_rows(kVectors)>
HWY_INLINE void sweep_tiles_of(int64_t tile_rows, const MicrokernelArgs& args, Range rows, PrefetchSchedule& schedule) {
  if constexpr (kRows > 1) {
    if (tile_rows < kRows) return sweep_tiles_of<MultiplyAdd, kVectors, kRows - 1>(tile_rows, args, rows, schedule);
  }
  if constexpr (MultiplyAdd::kIsWorthUnrolling && (kRows + 1 >= max_tile_rows(kVectors) || kRows * kVectors == 16)) {
    if (is_plain(args, kVectors * kLanes))
      return sweep_plain_tiles<typename MultiplyAdd::Pinned, kRows, kVectors>(args, rows, schedule);
  }
  return sweep_tiles<MultiplyAdd, kRows, kVectors>(args, rows, schedule);
}

template <typename MultiplyAdd, int kVectors = kTileVectors + 1>
HWY_INLINE void sweep_panel(const MicrokernelArgs& args) {
  if constexpr (kVectors > 1) {
    if (args.columns <= (kVectors - 1) * kLanes) return sweep_panel<MultiplyAdd, kVectors - 1>(args);
  }
  // Rows are dealt out evenly, since a last tile of one row would take nearly as long as a full one.
  const int64_t rows = args.a.rows;
  const int64_t tiles = ceil_div(rows, max_tile_rows(kVectors));
  const int64_t shorter = rows / tiles;
  const int64_t boundary = rows % tiles * (shorter + 1);
  PrefetchSchedule schedule(args.prefetch_range, tiles, args.a.taps * (args.a.depth / Prefetcher::kStepsPerPrefetch));
  if (boundary > 0) sweep_tiles_of<MultiplyAdd, kVectors>(shorter + 1, args, {0, boundary}, schedule);
  sweep_tiles_of<MultiplyAdd, kVectors>(shorter, args, {boundary, rows}, schedule);
}

}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
