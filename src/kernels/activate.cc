#include "kernels/activate.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activate.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

Patch merged(Patch patch) { return patch.stride == patch.columns ? Patch{1, patch.rows * patch.columns, 0} : patch; }

/// Calls `body(offset, count)` for each vector. Two at a time save instructions, which counts on a shared core.
template <typename Body>
HWY_INLINE void for_each_in(Patch patch, const Body& body) {
  for (int64_t row = 0; row < patch.rows; ++row) {
    int64_t i = row * patch.stride;
    const int64_t end = i + patch.columns;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      body(i, kLanes);
      body(i + kLanes, kLanes);
    }
    for (; i < end; i += kLanes) body(i, end - i);
  }
}

void activate_patch(const Activation& activation, const float* x, float* y, Patch patch) {
  visit_activation(activation, [&](auto activator) BURNISH_INLINE_LAMBDA {
    for_each_in(merged(patch), [&](int64_t i, int64_t count) BURNISH_INLINE_LAMBDA {
      store_up_to(activator(load_up_to(x + i, count)), y + i, count);
    });
  });
}

void activate_grad_patch(const Activation& activation, const float* dy, const float* saved_activation, float* dx,
                         Patch patch) {
  visit_activation(activation, [&](auto activator) BURNISH_INLINE_LAMBDA {
    for_each_in(merged(patch), [&](int64_t i, int64_t count) BURNISH_INLINE_LAMBDA {
      store_up_to(activator.gradient(load_up_to(dy + i, count), load_up_to(saved_activation + i, count)), dx + i,
                  count);
    });
  });
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(activate_patch);
HWY_EXPORT(activate_grad_patch);

void activate(const Activation& activation, const float* x, float* y, Patch patch) {
  HWY_DYNAMIC_DISPATCH(activate_patch)(activation, x, y, patch);
}

void activate_grad(const Activation& activation, const float* dy, const float* saved_activation, float* dx,
                   Patch patch) {
  HWY_DYNAMIC_DISPATCH(activate_grad_patch)(activation, dy, saved_activation, dx, patch);
}

}  // namespace burnish::kernels
#endif
