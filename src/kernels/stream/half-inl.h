// Vectors of floats from and to float16 in memory. Include this after <hwy/foreach_target.h>.
#if defined(BURNISH_KERNELS_STREAM_HALF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_STREAM_HALF_INL_H
#undef BURNISH_KERNELS_STREAM_HALF_INL_H
#else
#define BURNISH_KERNELS_STREAM_HALF_INL_H
#endif

#include "base/numbers.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {

// Without an instruction for it, Highway truncates and knows no infinity.
#if HWY_TARGET <= HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

using HalfTag = hn::Rebind<hwy::float16_t, FloatTag>;

HWY_INLINE Floats load(const Float16* from) {
  return hn::PromoteTo(FloatTag(), hn::LoadU(HalfTag(), reinterpret_cast<const hwy::float16_t*>(from)));
}

HWY_INLINE void store(Floats v, Float16* to) {
  hn::StoreU(hn::DemoteTo(HalfTag(), v), HalfTag(), reinterpret_cast<hwy::float16_t*>(to));
}

#else

HWY_NOINLINE inline Floats load(const Float16* from) {
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = to_float(from[i]);
  return load(lanes);
}

HWY_NOINLINE inline void store(Floats v, Float16* to) {
  float lanes[kLanes];
  store(v, lanes);
  for (int i = 0; i < kLanes; ++i) to[i] = to_float16(lanes[i]);
}

#endif

}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
