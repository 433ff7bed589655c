#include "kernels/stream/gates.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stream/gates.cc"
#include <hwy/foreach_target.h>

#include "kernels/stream/doubles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

void gate_all(const float* x, const float* gates, const float* offsets, int64_t pixels, int64_t channels, float* y) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, x += channels, y += channels) {
    for_each_vector(channels, [&](int64_t c, int64_t count) BURNISH_INLINE_LAMBDA {
      const Floats product = load_up_to(x + c, count) * load_up_to(gates + c, count);
      store_up_to(offsets != nullptr ? product + load_up_to(offsets + c, count) : product, y + c, count);
    });
  }
}

void sum_all(const float* x, const float* factors, int64_t pixels, int64_t channels, double* totals) {
  // So many pixels are added in float32. They are few, so that memory is read nearly in order.
  constexpr int64_t kRun = 16;
  for (int64_t first = 0; first < pixels; first += kRun) {
    const int64_t end = std::min(first + kRun, pixels) * channels;
    for_each_vector(channels, [&](int64_t c, int64_t count) BURNISH_INLINE_LAMBDA {
      Floats sum = zeros();
      for (int64_t i = first * channels + c; i < end; i += channels) {
        const Floats term = load_up_to(x + i, count);
        sum = sum + (factors != nullptr ? term * load_up_to(factors + i, count) : term);
      }
      add_to_doubles(sum, totals + c, kLanes);
    });
  }
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(gate_all);
HWY_EXPORT(sum_all);

void gate_pixels(const float* x, const float* gates, const float* offsets, int64_t pixels, int64_t channels, float* y) {
  HWY_DYNAMIC_DISPATCH(gate_all)(x, gates, offsets, pixels, channels, y);
}

void sum_pixels(const float* x, const float* factors, int64_t pixels, int64_t channels, double* totals) {
  HWY_DYNAMIC_DISPATCH(sum_all)(x, factors, pixels, channels, totals);
}

}  // namespace burnish::kernels
#endif
