#include "kernels/peak_arithmetic.h"

#include <utility>

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak_arithmetic.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Enough independent sums to hide the instruction's latency, and few enough to stay in registers.
constexpr int kChains = HWY_ARCH_ARM ? 24 : 12;

template <int... kChain>
double run_chains(int64_t rounds, std::integer_sequence<int, kChain...>) {
  const hn::ScalableTag<float> d;
  volatile float opaque = 0.5f;  // hides the operands and the use of the result from the optimizer
  const auto factor = hn::Set(d, opaque);
  hn::Vec<decltype(d)> sums[] = {hn::Set(d, opaque + kChain)...};
  for (int64_t round = 0; round < rounds; ++round) ((sums[kChain] = hn::MulAdd(sums[kChain], factor, factor)), ...);
  opaque = hn::GetLane(hn::SumOfLanes(d, (sums[kChain] + ...)));
  return 2.0 * kChains * hn::Lanes(d) * rounds;
}

double multiply_add(int64_t rounds) { return run_chains(rounds, std::make_integer_sequence<int, kChains>()); }

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(multiply_add);

double saturate_arithmetic(int64_t rounds) { return HWY_DYNAMIC_DISPATCH(multiply_add)(rounds); }

}  // namespace burnish::kernels
#endif
