// Long sums: short runs are added in float32, and the runs in float64. Include this after <hwy/foreach_target.h>.
#if defined(BURNISH_KERNELS_STREAM_DOUBLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_STREAM_DOUBLES_INL_H
#undef BURNISH_KERNELS_STREAM_DOUBLES_INL_H
#else
#define BURNISH_KERNELS_STREAM_DOUBLES_INL_H
#endif

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {

/// totals[i] += v[i] for the first `count` lanes, or for all if there are fewer.
HWY_INLINE void add_to_doubles(Floats v, double* totals, std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if (HWY_LIKELY(count >= kLanes)) {
    const hn::ScalableTag<double> wide;
    const hn::Half<FloatTag> half;
    hn::StoreU(hn::LoadU(wide, totals) + hn::PromoteTo(wide, hn::LowerHalf(half, v)), wide, totals);
    totals += kLanes / 2;
    hn::StoreU(hn::LoadU(wide, totals) + hn::PromoteTo(wide, hn::UpperHalf(half, v)), wide, totals);
    return;
  }
#endif
  float lanes[kLanes];
  store(v, lanes);
  for (int i = 0; i < kLanes && i < count; ++i) totals[i] += lanes[i];
}

}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
