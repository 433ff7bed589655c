// The sizes of a GEMM's blocks on a desktop GPU.
#pragma once

#include <vector>

#include "opencl/driver.h"

namespace burnish::opencl {

/// A work-group's part of a product, the depth that it stages at a time, and a work-item's part.
struct Block {
  int rows;
  int columns;
  int depth;
  int tile_rows;
  int tile_columns;

  int group() const { return rows / tile_rows * (columns / tile_columns); }
  /// See `a_blocks` and `b_blocks` in kernels/blocks.cl.
  size_t local_bytes() const { return sizeof(float) * 2 * depth * (rows + columns + 8); }
};

struct Tiles {
  /// Each GEMM takes the one that suits its shape.
  std::vector<Block> blocks;
  /// Winograd's algorithm takes the convolutions that read and write at least so many channels; none if this is 0.
  int winograd_channels = 0;
};

/// From BURNISH_OPENCL_TILES, or else from the device's line of kernels/tiles.txt.
Tiles tiles_of(const Hardware& hardware);

}  // namespace burnish::opencl
