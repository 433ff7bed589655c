// Winograd's minimal filtering: y = Aᵀ[(G g Gᵀ) ⊙ (Bᵀ x B)]A. Each point of the transformed tile is a *plane*, in
// which the sum over channels is a matrix product. The filters' gradient is Gᵀ[Σ (A dy Aᵀ) ⊙ (Bᵀ x B)]G.
#pragma once

#include <span>

#include "kernels/dense/winograd_tiling.h"

namespace burnish::kernels::dense {

/// A matrix for each plane, with rows padded to whole vectors.
struct Planes {
  float* data;
  int64_t plane_stride;
  int64_t row_stride;

  Planes at(int64_t row, int64_t column) const { return {data + row * row_stride + column, plane_stride, row_stride}; }
  float* plane(int64_t index) const { return data + index * plane_stride; }
};

/// Some tiles of an image, and the number of channels to transform.
struct TileRun {
  WinogradTile tile;
  std::span<const TilePlace> places;
  TileSteps steps;
  int64_t channels;
};

/// `image` has a row for each pixel. Both write a row for each tile.
void transform_inputs(const TileRun& run, Matrix image, Planes target);
void transform_output_grads(const TileRun& run, Matrix image, Planes target);

/// Transforms the products to pixels, with the whole epilogue.
void write_tiles(const TileRun& run, Planes products, const Output& output);

/// `filters` is [row][tap][target.row_stride].
void transform_filters(WinogradTile tile, const float* filters, int64_t rows, bool flipped, Planes target);

/// Writes, or adds to, `columns` floats at target + row·row_stride + tap·tap_stride.
struct TapRows {
  float* data;
  int64_t row_stride;
  int64_t tap_stride;
  bool adds;
};
void transform_filter_grads(WinogradTile tile, Planes source, int64_t rows, int64_t columns, TapRows target);

}  // namespace burnish::kernels::dense
