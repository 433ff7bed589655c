// The vector of floats that kernels are written in. Compiled once for each instruction set: include it after
// <hwy/foreach_target.h>.
#if defined(BURNISH_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_VECTOR_INL_H
#undef BURNISH_KERNELS_VECTOR_INL_H
#else
#define BURNISH_KERNELS_VECTOR_INL_H
#endif

#include "kernels/simd.h"

#include <hwy/highway.h>

#include <cstdint>

#ifndef BURNISH_INLINE_LAMBDA
/// Goes after the parameters of a lambda that takes or captures vectors, so that they stay in registers.
#define BURNISH_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR
/// Goes before a loop over an array of vectors, for the same reason.
#define BURNISH_UNROLL _Pragma("GCC unroll 64")
#endif

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
using FloatMask = hn::Mask<FloatTag>;

/// 16 with AVX-512, 8 with AVX2, 4 with NEON and 1 in the fallback.
constexpr int kLanes = hn::MaxLanes(FloatTag());

/// AVX-512 masks its loads and stores at no cost.
constexpr bool kMasksAreFree = HWY_TARGET <= HWY_AVX3;

HWY_INLINE Floats zeros() { return hn::Zero(FloatTag()); }
HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
HWY_INLINE void store(Floats v, float* to) { hn::StoreU(v, FloatTag(), to); }
HWY_INLINE float sum_of_lanes(Floats v) { return hn::GetLane(hn::SumOfLanes(FloatTag(), v)); }
HWY_INLINE FloatMask first_lanes(std::int64_t count) { return hn::FirstN(FloatTag(), count); }

/// Reads `count` floats, 0 to kLanes, and nothing past them. The other lanes are 0.
HWY_INLINE Floats load_first(const float* from, std::int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(first_lanes(count), FloatTag(), from);
#else
  float lanes[kLanes] = {};
  for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0;
  return load(lanes);
#endif
}

/// Writes `count` floats, 0 to kLanes, and nothing past them.
HWY_INLINE void store_first(Floats v, float* to, std::int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  hn::BlendedStore(v, first_lanes(count), FloatTag(), to);
#else
  float lanes[kLanes];
  store(v, lanes);
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}

/// For any `count` >= 0. Whole vectors skip the mask, which is slow with AVX2 on AMD's cores.
HWY_INLINE Floats load_up_to(const float* from, std::int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : load_first(from, count);
}

HWY_INLINE void store_up_to(Floats v, float* to, std::int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(v, to);
  store_first(v, to, count);
}

/// Calls `body(offset, count)` for each vector of [0, size). It is inlined twice, so that for whole vectors `count`
/// is the constant kLanes and the test in `load_up_to` vanishes.
template <typename Body>
HWY_INLINE void for_each_vector(std::int64_t size, const Body& body) {
  std::int64_t offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) body(offset, kLanes);
  if (kLanes > 1 && offset < size) body(offset, size - offset);
}

/// max(x, low) and min(x, high), except that NaN in x stays NaN.
HWY_INLINE Floats at_least(Floats x, Floats low) {
#if HWY_TARGET <= HWY_AVX2
  return hn::Max(low, x);  // x86 gives the second operand unless the first is greater
#else
  return hn::IfThenElse(x < low, low, x);
#endif
}

HWY_INLINE Floats at_most(Floats x, Floats high) {
#if HWY_TARGET <= HWY_AVX2
  return hn::Min(high, x);
#else
  return hn::IfThenElse(x > high, high, x);
#endif
}

HWY_INLINE Floats clamp(Floats x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }

/// These pass on NaN from either side.
HWY_INLINE Floats maximum(Floats a, Floats b) { return hn::IfThenElse(b == b, at_least(a, b), b); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::IfThenElse(b == b, at_most(a, b), b); }

}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
