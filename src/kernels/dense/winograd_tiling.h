#pragma once

#include <string>
#include <vector>

#include "kernels/dense/conv.h"

namespace burnish::kernels::dense {

/// Where one tile lies in an image.
struct TilePlace {
  /// Of its corner, counted through the batch. The corner may lie in the padding.
  int64_t pixel;
  /// Which of the tile's rows and columns are inside the image.
  Range rows;
  Range columns;
};

/// How many pixels lie between a tile's rows, and between its columns.
struct TileSteps {
  int64_t row;
  int64_t column;
};

/// The tiles that cover what a pass writes (dy, for the filters' gradient), numbered through the batch.
/// A dilated convolution is several plain ones over interleaved pixels, so its tiles interleave too.
class WinogradTiling {
 public:
  enum class Side { Input, Output };

  WinogradTiling(const ConvShape& shape, ConvPass pass, WinogradTile tile);

  WinogradTile tile() const { return tile_; }
  std::string name() const;
  int64_t count() const { return batch_ * rows_.tiles * columns_.tiles; }
  const ImageShape& image(Side side) const { return side == Side::Input ? input_ : output_; }
  TileSteps steps(Side side) const { return {rows_.dilation * image(side).width, columns_.dilation}; }
  /// Roughly the index of the pixel that ends the image rows which the first `tiles` tiles touch. For prefetching.
  int64_t pixels_reached(int64_t tiles, Side side) const;
  void locate(Range tiles, Side side, TilePlace* places) const;

 private:
  struct Axis {
    Axis(const Window& window, ConvPass pass, int64_t outputs, int tile_outputs);
    /// The position of the tile's first output.
    int64_t start(int64_t tile) const { return tile / dilation * dilation * outputs_per_tile + tile % dilation; }
    /// For the tile that starts there: its first position on that side, and its part that is inside [0, size).
    std::pair<int64_t, Range> span(int64_t start, Side side, int64_t size) const;

    int64_t dilation;
    int64_t pad;
    int64_t outputs_per_tile;
    int64_t inputs_per_tile;
    int64_t tiles;
  };

  WinogradTile tile_;
  int64_t batch_;
  ImageShape input_;
  ImageShape output_;
  Axis rows_;
  Axis columns_;
};

}  // namespace burnish::kernels::dense
