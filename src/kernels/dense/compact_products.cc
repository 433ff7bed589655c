#include "kernels/dense/compact_products.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/compact_products.cc"
#include <hwy/foreach_target.h>

#include "kernels/dense/prefetch-inl.h"
#include "kernels/dense/winograd_matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

constexpr int kPoints = 6;
constexpr int kTaps = 3;
constexpr int64_t kFilterFloats = kTaps * kTaps * kLanes;
using Numbers = Interpolation<kPoints>;

// The points are 0, ±p, ±2p and ∞. With the powers of p in the packed taps, the transform evaluates at ±1 and ±2.
static_assert(Numbers::point(1) == 2 * Numbers::point(0));
constexpr auto kTapScales = Numbers::kPowers<false>[0];

/// What the transform leaves out at each point, and the sums must be multiplied by.
constexpr float kScales[kPoints] = {Numbers::kPowers<true>[2][0], Numbers::kPowers<true>[0][0],
                                    Numbers::kPowers<true>[0][0], Numbers::kPowers<true>[1][0],
                                    Numbers::kPowers<true>[1][0], 1 / kTapScales[2]};
constexpr float kInnerPoints[] = {1, -1, 2, -2};

void pack_compact_here(Matrix filter, float* packed) {
  for (int tap = 0; tap < kTaps * kTaps; ++tap) {
    const float scale = kTapScales[tap / kTaps + tap % kTaps];
    store(load(filter.at(tap, 0).data) * splat(scale), packed + tap * kLanes);
  }
}

/// Pinned like the microkernel's, and with the broadcast inside the instruction.
HWY_INLINE void multiply_add(Floats& sum, const float& input, Floats filter) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(filter.raw), "m"(input));
#else
  sum = hn::MulAdd(splat(input), filter, sum);
#endif
}

/// Computes one row of planes for the tiles of a group. The first row and the last only select a row of taps.
template <int kTiles, bool kSelects>
HWY_NOINLINE void multiply_planes(const CompactProduct& product, int64_t group, int row, Prefetcher& prefetches) {
  Floats sums[kPoints][kTiles];
  BURNISH_UNROLL
  for (int i = 0; i < kPoints * kTiles; ++i) sums[i / kTiles][i % kTiles] = zeros();
  const float* inputs =
      product.inputs + group * CompactProduct::kGroupFloats + row * kPoints * CompactProduct::kPlaneFloats;
  const auto add = [&](int column, Floats filter) BURNISH_INLINE_LAMBDA {
    BURNISH_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      multiply_add(sums[column][i], inputs[column * CompactProduct::kPlaneFloats + i * CompactProduct::kPiece], filter);
    }
  };
  const Floats point = splat(kSelects ? 0 : kInnerPoints[row - 1]);
  const Floats two = splat(2);
  const float* taps = product.filters + (row == kPoints - 1 ? 2 * kTaps * kLanes : 0);
  const auto down = [&](int column) BURNISH_INLINE_LAMBDA {
    const auto tap = [&](int i) BURNISH_INLINE_LAMBDA { return load(taps + (i * kTaps + column) * kLanes); };
    return kSelects ? tap(0) : hn::MulAdd(hn::MulAdd(tap(2), point, tap(1)), point, tap(0));
  };
  Prefetcher prefetcher = prefetches;
  for (const float* const end = inputs + product.depth; inputs != end; ++inputs, taps += kFilterFloats) {
    prefetcher.before_step(0);
    prefetcher.before_step(0);
    const Floats first = down(0);
    const Floats last = down(2);
    const Floats middle = down(1);
    add(0, first);
    add(5, last);
    add(1, first + last + middle);
    add(2, first + last - middle);
    const Floats even = hn::MulAdd(two, last + last, first);
    add(3, hn::MulAdd(two, middle, even));
    add(4, hn::NegMulAdd(two, middle, even));
  }
  prefetches = prefetcher;
  float* const target = product.sums + (group * CompactProduct::kGroup * kPoints + row) * kPoints * kLanes;
  const bool adds = product.adds;
  BURNISH_UNROLL
  for (int column = 0; column < kPoints; ++column) {
    const Floats scale = splat(kScales[row] * kScales[column]);
    BURNISH_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      float* const at = target + (i * kPoints * kPoints + column) * kLanes;
      store(hn::MulAdd(scale, sums[column][i], adds ? load(at) : zeros()), at);
    }
  }
}

template <int kTiles = CompactProduct::kGroup>
HWY_INLINE void multiply_group(const CompactProduct& product, int64_t group, Prefetcher& prefetcher) {
  if constexpr (kTiles > 1) {
    if (product.tiles - group * CompactProduct::kGroup < kTiles)
      return multiply_group<kTiles - 1>(product, group, prefetcher);
  }
  for (int row = 0; row < kPoints; ++row) {
    const bool selects = row == 0 || row == kPoints - 1;
    (selects ? multiply_planes<kTiles, true> : multiply_planes<kTiles, false>)(product, group, row, prefetcher);
  }
}

void multiply_compact_here(const CompactProduct& product) {
  const int64_t groups = ceil_div(product.tiles, CompactProduct::kGroup);
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(product.filters + product.depth * kFilterFloats),
                        static_cast<uintptr_t>(ceil_div(kFilterFloats * sizeof(float), 2 * kPoints * groups))};
  for (int64_t group = 0; group < groups; ++group) multiply_group(product, group, prefetcher);
}

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(multiply_compact_here);
HWY_EXPORT(pack_compact_here);

void multiply_compact(const CompactProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_compact_here)(product); }

void pack_compact(Matrix filter, float* packed) { HWY_DYNAMIC_DISPATCH(pack_compact_here)(filter, packed); }

}  // namespace burnish::kernels::dense
#endif
