// The microkernel for paired products. Only AVX-512 runs it; the other instruction sets have it for tests.
#include "kernels/dense/pairing.h"

#include <utility>

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/paired_microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/dense/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

/// Beside the sums, a pair needs registers for two rows of B, two numbers of A and two terms.
constexpr int paired_tile_rows(int vectors) { return kLanes < 16 ? 2 : std::min(28 / vectors - 2, 6); }

/// Keeps the loads of B in the order of their addresses, which the hardware prefetcher follows best.
HWY_INLINE Floats pinned_load(const float* from) {
  Floats result = load(from);
#if HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(result.raw));
#endif
  return result;
}

/// Stays in its place among the pinned multiplications, since no register is free for a sum that is made early.
HWY_INLINE Floats pinned_sum(Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3
  Floats result;
  asm volatile("vaddps %2, %1, %0" : "=v"(result.raw) : "v"(a.raw), "v"(b.raw));
  return result;
#else
  return a + b;
#endif
}

/// Adds the pair at columns `k` and `k + 1` of the rows `a`, and at the two rows from `b` on.
template <int kRows, int kVectors>
HWY_INLINE void add_pair(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], int64_t k,
                         const float* b) {
  Floats b_first[kVectors];
  Floats b_second[kVectors];
  BURNISH_UNROLL
  for (int j = 0; j < kVectors; ++j) b_first[j] = pinned_load(b + j * kLanes);
  BURNISH_UNROLL
  for (int j = 0; j < kVectors; ++j) b_second[j] = pinned_load(b + (kVectors + j) * kLanes);
  BURNISH_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const Floats a_first = broadcast(a[i][k]);
    const Floats a_second = broadcast(a[i][k + 1]);
    BURNISH_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const Floats left = pinned_sum(a_first, b_second[j]);
      PinnedFloatMultiplyAdd::add(sums.at[i][j], left, pinned_sum(a_second, b_first[j]));
    }
  }
}

/// Calls `body` with each sum, the number at column `k` of its row of A, and those of its columns in the row `b`.
template <int kRows, int kVectors, typename Body>
HWY_INLINE void for_each_factor(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], int64_t k,
                                const float* b, const Body& body) {
  Floats b_vectors[kVectors];
  BURNISH_UNROLL
  for (int j = 0; j < kVectors; ++j) b_vectors[j] = pinned_load(b + j * kLanes);
  BURNISH_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const Floats a_element = broadcast(a[i][k]);
    BURNISH_UNROLL
    for (int j = 0; j < kVectors; ++j) body(sums.at[i][j], a_element, b_vectors[j]);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void add_single(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], int64_t k,
                           const float* b) {
  for_each_factor(sums, a, k, b, [](Floats& sum, Floats of_row, Floats of_column) BURNISH_INLINE_LAMBDA {
    PinnedFloatMultiplyAdd::add(sum, of_row, of_column);
  });
}

/// Undoes the balancing. Each row has its factor at column `k`.
template <int kRows, int kVectors>
HWY_INLINE void apply_factors(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], int64_t k,
                              const float* column_factors) {
  for_each_factor(sums, a, k, column_factors, [](Floats& sum, Floats of_row, Floats of_column) BURNISH_INLINE_LAMBDA {
    sum *= of_row * of_column;
  });
}

/// A single row waits only for its weights, so it takes plain steps, and fetches the weights a page ahead.
template <int kVectors>
HWY_NOINLINE void multiply_row(const MicrokernelArgs& args, const float* column_factors) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kStepsAhead = 16;
  const float* const a[] = {args.a.matrix.data};
  const int64_t depth = args.a.depth;
  Accumulators<1, kVectors> sums;
  sums.clear();
  int64_t k = 0;
  const auto add_fetching = [&](int64_t end, const float* ahead) BURNISH_INLINE_LAMBDA {
    for (; k < end; ++k, ahead += kWidth) {
      BURNISH_UNROLL
      for (int j = 0; j < kWidth; j += 16) prefetch(ahead + j);
      sums.template add_step<FloatMultiplyAdd>(a, k, args.panel + k * kWidth);
    }
  };
  if (args.prefetch_range.floats > 0) {
    add_fetching(depth - kStepsAhead, args.panel + kStepsAhead * kWidth);
    add_fetching(depth, args.prefetch_range.data);
  }
  for (; k < depth; ++k) sums.template add_step<FloatMultiplyAdd>(a, k, args.panel + k * kWidth);
  apply_factors(sums, a, row_factors_offset(depth), column_factors);
  sums.write(args.output, 0, args.columns);
}

// The loop over the depth takes two pairs and two singles at a turn. Where two threads share a core, the number of its
// instructions is the limit.
constexpr int64_t kTurn = 6;
constexpr int64_t kWeightLinesPerTurn = 3;

struct PairedCall {
  const MicrokernelArgs& args;
  const float* column_factors;
  Prefetcher weights;
  PrefetchSchedule others;
};

/// The sums over the whole depth, which starts at column `k` of the rows `a`.
template <int kRows, int kVectors>
HWY_INLINE void sum_paired(Accumulators<kRows, kVectors>& sums, const float* const (&a)[kRows], int64_t k,
                           PairedCall& call) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t depth = call.args.a.depth;
  const int64_t factors = k + row_factors_offset(depth);
  for_each_factor(sums, a, factors + 1, call.column_factors + kWidth,
                  [](Floats& sum, Floats of_row, Floats of_column) BURNISH_INLINE_LAMBDA { sum = of_row + of_column; });
  Prefetcher weights = call.weights;
  Prefetcher others = call.others.prefetcher;
  call.others.before_tile(others);
  const float* b = call.args.panel;
  for (const float* const stop = b + depth / kTurn * kTurn * kWidth; b != stop;) {
    add_pair(sums, a, k, b);
    prefetch(reinterpret_cast<const void*>(weights.address));
    add_single(sums, a, k + 2, b + 2 * kWidth);
    prefetch(reinterpret_cast<const void*>(weights.address + weights.stride));
    add_pair(sums, a, k + 3, b + 3 * kWidth);
    prefetch(reinterpret_cast<const void*>(weights.address + 2 * weights.stride));
    add_single(sums, a, k + 5, b + 5 * kWidth);
    others.before_step(0);
    weights.address += kWeightLinesPerTurn * weights.stride;
    k += kTurn;
    b += kTurn * kWidth;
    keep_as_one(weights.address);
    keep_as_one(k);
    keep_as_one(b);
  }
  call.weights.address = weights.address;
  call.others.prefetcher.address = others.address;
  for (int64_t rest = depth % kTurn; rest > 0; rest -= 3, k += 3, b += 3 * kWidth) {
    if (rest >= 2) add_pair(sums, a, k, b);
    const int64_t last = rest == 1 ? 0 : 2;
    if (rest != 2) add_single(sums, a, k + last, b + last * kWidth);
  }
  apply_factors(sums, a, factors, call.column_factors);
}

/// Computes `rows`, a multiple of kRows.
template <int kRows, int kVectors>
HWY_NOINLINE void sweep_paired_tiles(PairedCall& call, Range rows) {
  const MicrokernelArgs& args = call.args;
  const int64_t row_stride = args.a.matrix.row_stride;
  const float* a[kRows];
  BURNISH_UNROLL
  for (int i = 0; i < kRows; ++i) a[i] = args.a.matrix.data + i * row_stride;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    if (args.prefetches_output) prefetch_sums<kRows, kVectors>(args.output, row);
    Accumulators<kRows, kVectors> sums;
    sum_paired(sums, a, row * row_stride, call);
    sums.write(args.output, row, args.columns);
  }
}

template <int kVectors, int kRows = paired_tile_rows(kVectors)>
HWY_INLINE void sweep_paired_tiles_of(int64_t tile_rows, PairedCall& call, Range rows) {
  if constexpr (kRows > 1) {
    if (tile_rows < kRows) return sweep_paired_tiles_of<kVectors, kRows - 1>(tile_rows, call, rows);
  }
  sweep_paired_tiles<kRows, kVectors>(call, rows);
}

/// One tile of the listed rows. Plain steps through the balanced operands round as those through the operands do.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_listed_rows(PairedCall& call, const int64_t* rows, int64_t count, bool pairs) {
  if constexpr (kRows > 1) {
    if (count < kRows) return multiply_listed_rows<kRows - 1, kVectors>(call, rows, count, pairs);
  }
  const MicrokernelArgs& args = call.args;
  const float* a[kRows];
  int64_t in_memory[kRows];
  BURNISH_UNROLL
  for (int i = 0; i < kRows; ++i) {
    a[i] = args.a.matrix.at(rows[i], 0).data;
    in_memory[i] = row_in_memory(args.output, rows[i]);
  }
  Output output = args.output;
  output.row_index = in_memory;
  if (args.prefetches_output) prefetch_sums<kRows, kVectors>(output, 0);
  Accumulators<kRows, kVectors> sums;
  if (pairs) {
    sum_paired(sums, a, 0, call);
    return sums.write(output, 0, args.columns);
  }
  sums.clear();
  const int64_t depth = args.a.depth;
  const float* const panel = args.panel;
  for (int64_t k = 0; k < depth; ++k) add_single(sums, a, k, panel + k * kVectors * kLanes);
  apply_factors(sums, a, row_factors_offset(depth), call.column_factors);
  sums.write(output, 0, args.columns);
}

/// Each tile holds only rows that pair or only rows that do not, so that no row's result depends on its neighbours.
template <int kVectors>
HWY_NOINLINE void sweep_mixed_tiles(PairedCall& call) {
  constexpr int kRows = paired_tile_rows(kVectors);
  const OperandA& a = call.args.a;
  const Matrix notes = a.matrix.at(0, row_factors_offset(a.depth));
  for (const bool pairs : {true, false}) {
    int64_t rows[kRows];
    int64_t count = 0;
    for (int64_t row = 0; row < a.rows; ++row) {
      if ((notes.at(row, 2).data[0] == 0) == pairs) rows[count++] = row;
      if (count == kRows || (count > 0 && row + 1 == a.rows))
        multiply_listed_rows<kRows, kVectors>(call, rows, std::exchange(count, 0), pairs);
    }
  }
}

template <int kVectors = kTileVectors + 1>
HWY_INLINE void sweep_paired_panel(const MicrokernelArgs& args, const float* column_factors, bool all_rows_pair,
                                   const PrefetchRange& also_prefetched) {
  if constexpr (kVectors > 1) {
    if (args.columns <= (kVectors - 1) * kLanes)
      return sweep_paired_panel<kVectors - 1>(args, column_factors, all_rows_pair, also_prefetched);
  }
  const int64_t rows = args.a.rows;
  if (rows == 1) return multiply_row<kVectors>(args, column_factors);
  const int64_t tiles = ceil_div(rows, paired_tile_rows(kVectors));
  const int64_t shorter = rows / tiles;
  const int64_t boundary = rows % tiles * (shorter + 1);
  // A single tile reads its weights as one stream, and prefetches would only disturb the hardware's.
  const int64_t turns = args.a.depth / kTurn;
  const PrefetchRange weights{args.prefetch_range.data, tiles > 1 ? args.prefetch_range.floats : 0};
  PairedCall call{args,
                  column_factors,
                  PrefetchSchedule(weights, tiles, kWeightLinesPerTurn * turns).prefetcher,
                  {also_prefetched.size() > 0 ? also_prefetched : PrefetchRange{args.panel}, tiles, turns}};
  if (!all_rows_pair) return sweep_mixed_tiles<kVectors>(call);
  if (boundary > 0) sweep_paired_tiles_of<kVectors>(shorter + 1, call, {0, boundary});
  sweep_paired_tiles_of<kVectors>(shorter, call, {boundary, rows});
}

void paired_sweep_here(const MicrokernelArgs& args, const float* column_factors, bool all_rows_pair,
                       const PrefetchRange& also_prefetched) {
  sweep_paired_panel(args, column_factors, all_rows_pair, also_prefetched);
}

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(paired_sweep_here);

void run_paired_microkernel(const MicrokernelArgs& args, const float* column_factors, bool all_rows_pair,
                            const PrefetchRange& also_prefetched) {
  HWY_DYNAMIC_DISPATCH(paired_sweep_here)(args, column_factors, all_rows_pair, also_prefetched);
}

}  // namespace burnish::kernels::dense
#endif
