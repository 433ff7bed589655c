#pragma once

#include <cstdint>
#include <string_view>

namespace burnish {

/// SplitMix64's finalizer: every bit of the input reaches every bit of the result.
constexpr std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

constexpr std::uint64_t hash_combine(std::uint64_t seed, std::uint64_t value) {
  return mix_bits(mix_bits(seed + 0x9e3779b97f4a7c15U) ^ value);
}

/// The same in every run and release, unlike std::hash, so it may be stored.
std::uint64_t hash_bytes(const void* data, std::size_t bytes);
inline std::uint64_t hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }

}  // namespace burnish
