// A matrix of 2, 4 or 8 bits with a scale for each block of a column, as the kernels read it.
// docs/contributing/low-bit-kernel.md describes the layout.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/shape.h"

namespace burnish::kernels::low_bit {

enum class ZeroPoints {
  Middle,  ///< none are stored; each is half the number of levels
  Bytes,
  Floats,
};

/// A weight is (level − zero point)·scale.
struct Format {
  int64_t depth;
  int64_t columns;
  int bits;
  /// A power of two from 16 on. The last block may reach past the depth.
  int64_t block;
  bool has_half_scales = false;
  ZeroPoints zero_points = ZeroPoints::Middle;

  int64_t blocks() const { return ceil_div(depth, block); }
  /// The 32-bit words that hold the levels of a column.
  int64_t words() const { return blocks() * block * bits / 32; }
  int middle() const { return 1 << (bits - 1); }
  int64_t scale_bytes() const { return has_half_scales ? 2 : 4; }
  int64_t zero_point_bytes() const {
    return zero_points == ZeroPoints::Middle ? 0 : zero_points == ZeroPoints::Bytes ? 1 : 4;
  }
};

/// Where level `index` of a word begins once it is packed. One shift and one mask then leave four neighbours as bytes.
constexpr int bit_of(int index, int bits) { return 8 * (index % 4) + bits * (index / 4); }

/// The columns of a panel, under the instruction set in use.
int64_t panel_width();
/// The size of the packed form of `bytes` for each column.
inline size_t packed_bytes(const Format& format, int64_t bytes) {
  return round_up(format.columns, panel_width()) * bytes;
}

/// What the `pack` functions wrote.
struct Weights {
  const std::byte* levels;
  const std::byte* scales;
  const std::byte* zero_points;

  /// For several matrices of one format, packed one after another.
  Weights of_matrix(const Format& format, int64_t index) const {
    return {levels + index * packed_bytes(format, format.words() * 4),
            scales + index * packed_bytes(format, format.blocks() * format.scale_bytes()),
            zero_points + index * packed_bytes(format, format.blocks() * format.zero_point_bytes())};
  }
};

/// From one column after another, each with its first level in the lowest bits.
void pack_levels(const Format& format, const std::byte* levels, std::byte* packed);
/// For scales and zero points, from [columns, blocks] of `item_bytes` each.
void pack_by_block(const Format& format, const std::byte* items, size_t item_bytes, std::byte* packed);

/// Writes the weights of one panel at `count` positions of the depth from `first` on, as rows that lie `stride` apart.
/// Both numbers are multiples of 16.
void dequantize_panel(const Format& format, const Weights& weights, int64_t panel, int64_t first, int64_t count,
                      float* rows, int64_t stride);

}  // namespace burnish::kernels::low_bit
