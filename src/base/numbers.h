#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "burnish/tensor.h"

namespace burnish {

constexpr bool is_float(DType t) { return t == DType::Float32 || t == DType::Float64 || t == DType::Float16; }
constexpr bool is_integer(DType t) { return !is_float(t) && t != DType::Bool; }

inline float to_float(Float16 half) {
  const std::uint32_t sign = (half.bits & 0x8000U) << 16;
  const std::uint32_t rest = (half.bits & 0x7fffU) << 13;
  if (rest >= 0x0f800000U) return std::bit_cast<float>(sign | rest | 0x7f800000U);
  // The multiplication moves the exponent's bias from 15 to 127, and normalizes subnormal numbers.
  const float magnitude =
      rest < 0x00800000U ? static_cast<float>(rest >> 13) * 0x1p-24F : std::bit_cast<float>(rest) * 0x1p112F;
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(magnitude));
}

/// Rounds to the nearest, ties to even.
inline Float16 to_float16(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const double magnitude = std::fabs(value);
  std::uint64_t rest = 0;
  if (std::isnan(value)) {
    rest = 0x7e00;
  } else if (magnitude >= 65520) {
    rest = 0x7c00;
  } else if (magnitude < 0x1p-14) {
    rest = std::bit_cast<std::uint64_t>(magnitude + 0x1p28) & 0x7ff;  // the sum's last place is worth 2^-24
  } else {
    const std::uint64_t rebased = std::bit_cast<std::uint64_t>(magnitude) - (std::uint64_t{1023 - 15} << 52);
    rest = (rebased + (std::uint64_t{1} << 41) - 1 + ((rebased >> 42) & 1)) >> 42;
  }
  return {static_cast<std::uint16_t>(((bits >> 48) & 0x8000) | rest)};
}

/// One element as ONNX's Cast converts it. Floats past the range of int64, and NaN, are defined here too.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (value >= From(0x1p63)) {
      return std::is_same_v<To, std::uint64_t> && value < From(0x1p64) ? static_cast<To>(value)
                                                                       : std::numeric_limits<To>::max();
    }
    return value >= From(-0x1p63) ? static_cast<To>(static_cast<std::int64_t>(value)) : std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `function` with a value of the C++ type that `dtype` names.
template <typename Function>
decltype(auto) visit_dtype(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::UInt8: return function(std::uint8_t{});
    case DType::Int8: return function(std::int8_t{});
    case DType::UInt16: return function(std::uint16_t{});
    case DType::Int16: return function(std::int16_t{});
    case DType::UInt32: return function(std::uint32_t{});
    case DType::Int32: return function(std::int32_t{});
    case DType::UInt64: return function(std::uint64_t{});
    case DType::Int64: return function(std::int64_t{});
    case DType::Bool: return function(bool{});
    case DType::Float16: return function(Float16{});
    case DType::Float64: return function(double{});
    case DType::Float32: break;
  }
  return function(float{});
}

/// Converts `count` elements.
void convert_elements(const void* source, DType from, void* target, DType to, std::size_t count);

}  // namespace burnish
