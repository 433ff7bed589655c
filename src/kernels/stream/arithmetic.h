// Arithmetic on single elements of any type, as base/scalar_function.h defines it.
#pragma once

#include <type_traits>

#include "base/numbers.h"
#include "base/scalar_function.h"

namespace burnish::kernels {

/// The type in which sums and products of T wrap around instead of overflowing.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <Combine kCombine, typename T>
T combine(T a, T b) {
  if constexpr (std::is_same_v<T, Float16>) {
    return to_float16(combine<kCombine>(to_float(a), to_float(b)));
  } else if constexpr (kCombine == Combine::Sum) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  } else if constexpr (kCombine == Combine::Product) {
    const Wrapping<T> product = static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b);
    return static_cast<T>(product);
  } else if constexpr (kCombine == Combine::Min) {
    return b < a || std::isnan(b) ? b : a;
  } else {
    return b > a || std::isnan(b) ? b : a;
  }
}

}  // namespace burnish::kernels
