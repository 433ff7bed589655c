#include "kernels/stream/element_loops.h"

#include <cmath>

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stream/vector_loops.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

using Instruction = Formula::Instruction;

HWY_INLINE Floats expm1(Floats x) {
  const Floats near = detail::reduced_expm1(x, zeros());
  return hn::IfThenElse(hn::Abs(x) < splat(detail::kLn2 / 2), near, exp(x) - splat(1));
}

HWY_INLINE Floats log1p(Floats x) {
  // The quotient undoes the rounding of 1 + x.
  const Floats u = x + splat(1);
  const FloatMask unchanged = hn::Or(u == splat(1), u == splat(detail::kInfinity));
  return hn::IfThenElse(unchanged, x, log(u) * (x / (u - splat(1))));
}

/// Both are ±sin(r), where r is the distance to their nearest zero. That takes a fused multiply-add to be exact.
template <bool kIsCosine>
HWY_INLINE Floats sinusoid(Floats x) {
  const Floats a = hn::Abs(x);
  const Floats offset = splat(kIsCosine ? 0.5F : 0);
  const Floats rounded = hn::MulAdd(a, splat(0.318309886F), offset) + splat(0x1.8p23F);
  const Floats half_turns = rounded - splat(0x1.8p23F) - offset;
  Floats r = a;
  for (const float part_of_pi : {0x1.921fb6p1F, -0x1.777a5cp-24F, -0x1.ee59dap-49F})
    r = hn::NegMulAdd(half_turns, splat(part_of_pi), r);
  const Floats series =
      polynomial(r * r, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880, -1.F / 39916800, 1.F / 6227020800.F);
  const Floats odd = hn::BitCast(FloatTag(), hn::ShiftLeft<31>(hn::BitCast(detail::IntTag(), rounded)));
  const Floats sign = kIsCosine ? odd : hn::Xor(odd, hn::Xor(a, x));
  // The series may round to just below 1 at a peak, but windows and rotary embeddings count on cos(0) = 1.
  const auto is_peak = hn::Abs(hn::Abs(r) - splat(0x1.921fb6p0F)) < splat(0x1p-12F);
  const Floats sine = clamp(hn::MulAdd(series, r * r * r, r), -1, 1);
  const Floats y = hn::Xor(hn::IfThenElse(is_peak, hn::CopySign(splat(1), r), sine), sign);

  // Larger angles need more digits of π, which the C library has.
  constexpr float kLargestAngle = 0x1p19F;
  if (HWY_LIKELY(hn::AllFalse(FloatTag(), a > splat(kLargestAngle)))) return y;
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = kIsCosine ? std::cos(lane) : std::sin(lane);
  return hn::IfThenElse(a > splat(kLargestAngle), load(lanes), y);
}

template <Floats (*kFunction)(Floats)>
void function_loop(const Instruction&, const void* const* operands, void* result, int count) {
  const auto* x = static_cast<const float*>(operands[0]);
  for (int i = 0; i < count; i += kLanes) store(kFunction(load(x + i)), static_cast<float*>(result) + i);
}

template <typename Function>
void activate_loop(const Instruction& instruction, const void* const* operands, void* result, int count) {
  const Function function{instruction.activation.alpha, instruction.activation.beta};
  const auto* x = static_cast<const float*>(operands[0]);
  for (int i = 0; i < count; i += kLanes) store(function(load(x + i)), static_cast<float*>(result) + i);
}

template <typename Function>
void activate_grad_loop(const Instruction& instruction, const void* const* operands, void* result, int count) {
  const Function function{instruction.activation.alpha, instruction.activation.beta};
  const auto* dy = static_cast<const float*>(operands[0]);
  const auto* saved_activation = static_cast<const float*>(operands[1]);
  for (int i = 0; i < count; i += kLanes) {
    store(function.gradient(load(dy + i), load(saved_activation + i)), static_cast<float*>(result) + i);
  }
}

ElementLoop find_loop(const Instruction& instruction) {
  switch (instruction.fn) {
    case Fn::Exp: return function_loop<exp>;
    case Fn::Expm1: return function_loop<expm1>;
    case Fn::Log: return function_loop<log>;
    case Fn::Log1p: return function_loop<log1p>;
    case Fn::Erf: return function_loop<erf>;
    case Fn::Sin: return HWY_NATIVE_FMA ? function_loop<sinusoid<false>> : nullptr;
    case Fn::Cos: return HWY_NATIVE_FMA ? function_loop<sinusoid<true>> : nullptr;
    case Fn::Activate:
    case Fn::ActivateGrad:
      return visit_activation(instruction.activation, [&]<typename Function>(Function) -> ElementLoop {
        return instruction.fn == Fn::Activate ? activate_loop<Function> : activate_grad_loop<Function>;
      });
    default: return nullptr;
  }
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(find_loop);

ElementLoop vector_loop(const Formula::Instruction& instruction) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(instruction);
}

}  // namespace burnish::kernels
#endif
