// The inner loops of depthwise convolution: a few neighbouring pixels of a few rows, over a range of channels.
#pragma once

#include <cstdint>
#include <span>

namespace burnish::kernels {

/// Packed filters are [block of channels][tap][channel in the block].
constexpr std::int64_t kFilterBlock = 16;

/// How a tile's pixels meet one filter row: pixel p and tap k read source p·pixel_step + k·tap_step.
struct TileShape {
  int pixels;
  std::int64_t taps;
  std::int64_t pixel_step;
  std::int64_t tap_step;

  std::int64_t sources() const { return taps == 0 ? 0 : (pixels - 1) * pixel_step + (taps - 1) * tap_step + 1; }
};

/// A tile's pixels in one row of the target.
struct TileRow {
  /// The filter rows that meet the image.
  std::int64_t filter_rows;
  /// For each of them, the offset of its first tap in a block of filters, and `shape.sources()` pixels. Padding is a
  /// pixel of zeros, so that edges need no code of their own.
  const std::int64_t* filter_offsets;
  const float* const* sources;
  /// From the tile's first pixel to this row's, in floats.
  std::int64_t offset;
  /// Its share of the memory that the next row of tiles is the first to touch, or null. A tile jumps from pixel to
  /// pixel, which the processor cannot foresee, so it prefetches these in order as it goes through the channels.
  const float* source_ahead;
  const float* target_ahead;
};

/// The loops take one vector of channels through all rows, whose weights and shared sources are then in the first-level
/// cache. A whole row of pixels would not stay there.
struct DepthwiseTile {
  TileShape shape;
  std::span<const TileRow> rows;
  /// Added to every source, so that the tiles along a row share one table.
  std::int64_t shift;
  /// The floats in a block of filters.
  std::int64_t block_size;
  std::int64_t first_channel;
  std::int64_t end_channel;
  /// How many of the tile's own pixels exist in a row, and the floats between them.
  int valid;
  std::int64_t pixel_stride;
};

/// What is done to a sum while it is in a register. `bias` and `residual` may be null.
struct TileOutput {
  const float* bias;
  const float* residual;
  float* result;
  /// Asks for stores that bypass the cache, where the alignment allows. The tile must have one row.
  bool streams;
  bool clamps;
  float low;
  float high;
};

struct TileLoops {
  void (*convolve)(const DepthwiseTile& tile, const float* filters, const TileOutput& output);
  /// Adds the products of the sources and the tile's own pixels to packed filters.
  void (*correlate)(const DepthwiseTile& tile, const float* pixels, float* filters);
};

/// Tiles have 7 or 8 pixels. Neighbouring taps with a stride of 1 or 2 have loops that read each source once.
TileLoops tile_loops(const TileShape& shape);

}  // namespace burnish::kernels
