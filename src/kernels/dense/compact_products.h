// The products of Winograd's 4×4 tiles with 3×3 filters that are transformed in registers, as they are read.
#pragma once

#include <cstdint>

#include "kernels/dense/operands.h"

namespace burnish::kernels::dense {

/// One vector of output channels, and one piece of the input channels.
struct CompactProduct {
  /// The most input channels in a piece. Their filters stay in the first-level cache.
  static constexpr int64_t kPiece = 32;
  /// The sums of so many tiles, in one row of planes, fill the registers.
  static constexpr int64_t kGroup = 4;
  static constexpr int64_t kPlaneFloats = kGroup * kPiece;
  static constexpr int64_t kGroupFloats = 36 * kPlaneFloats;

  /// [depth][tap][lane], as `pack_compact` writes them. Those of later pieces must follow, and are prefetched.
  const float* filters;
  int64_t depth;
  /// [group][plane][tile of the group][kPiece]
  const float* inputs;
  int64_t tiles;
  /// [tile][plane][lane]
  float* sums;
  /// Whether the sums hold those of earlier pieces.
  bool adds;
};

/// Packs one filter, which has a row for each tap and a column for each lane.
void pack_compact(Matrix filter, float* packed);

void multiply_compact(const CompactProduct& product);

}  // namespace burnish::kernels::dense
