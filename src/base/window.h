#pragma once

#include <cstdint>

namespace burnish {

/// How a convolution or a pool slides along one axis.
struct Window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
  /// Pools only: positions past `pad_after` that the last window may reach (ceil mode). They never count as padding.
  std::int64_t overhang = 0;

  std::int64_t span() const { return (size - 1) * dilation + 1; }
  /// Of an int64_t, or of a Dim.
  template <typename Size>
  auto output_size(Size input) const {
    const auto room = input + (pad_before + pad_after + overhang - span());
    return room < 0 ? decltype(room)(0) : room / stride + 1;
  }
  bool operator==(const Window&) const = default;
};

}  // namespace burnish
