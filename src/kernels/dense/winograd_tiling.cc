#include "kernels/dense/winograd_tiling.h"

#include <cstdlib>

namespace burnish::kernels::dense {

// The input gradient is a convolution of dy with the flipped filters, and with the padding that the forward pass lacks.
WinogradTiling::Axis::Axis(const Window& window, ConvPass pass, int64_t outputs, int tile_outputs)
    : dilation(window.size == 1 ? 1 : window.dilation),
      pad(pass == ConvPass::InputGrad ? window.span() - 1 - window.pad_before : window.pad_before),
      outputs_per_tile(tile_outputs),
      inputs_per_tile(tile_outputs + window.size - 1),
      tiles(outputs / (dilation * tile_outputs) * dilation + std::min(outputs % (dilation * tile_outputs), dilation)) {}

std::pair<int64_t, Range> WinogradTiling::Axis::span(int64_t start, Side side, int64_t size) const {
  const int64_t points = side == Side::Input ? inputs_per_tile : outputs_per_tile;
  const int64_t first = start - (side == Side::Input ? pad : 0);
  if (first >= 0 && first + (points - 1) * dilation < size) return {first, {0, points}};
  if (dilation == 1) return {first, {std::max<int64_t>(-first, 0), std::min(size - first, points)}};
  const auto steps_to = [&](int64_t position) { return ceil_div(std::max<int64_t>(position - first, 0), dilation); };
  return {first, {steps_to(0), std::min(steps_to(size), points)}};
}

WinogradTiling::WinogradTiling(const ConvShape& shape, ConvPass pass, WinogradTile tile)
    : tile_(tile),
      batch_(shape.batch),
      input_(pass == ConvPass::InputGrad ? shape.y : shape.x),
      output_(pass == ConvPass::InputGrad ? shape.x : shape.y),
      rows_(shape.rows, pass, output_.height, tile.rows),
      columns_(shape.columns, pass, output_.width, tile.columns) {}

std::string WinogradTiling::name() const {
  return "winograd " + std::to_string(tile_.rows) + "x" + std::to_string(tile_.columns);
}

int64_t WinogradTiling::pixels_reached(int64_t tiles, Side side) const {
  const ImageShape& size = image(side);
  if (tile_.rows == 1) {
    const auto [line, column] = std::div(std::min(tiles, count()), columns_.tiles);
    return line * size.width + std::min(column * tile_.columns, size.width);
  }
  const int64_t lines = ceil_div(std::min(tiles, count()), columns_.tiles);
  const int64_t y = lines % rows_.tiles * tile_.rows + (side == Side::Input ? 1 : 0);
  return (lines / rows_.tiles * size.height + std::min(y, size.height)) * size.width;
}

void WinogradTiling::locate(Range tiles, Side side, TilePlace* places) const {
  const ImageShape& size = image(side);
  for (int64_t tile = tiles.begin; tile < tiles.end;) {
    const int64_t line = tile / columns_.tiles;
    const auto [y, rows] = rows_.span(rows_.start(line % rows_.tiles), side, size.height);
    const int64_t line_start = (line / rows_.tiles * size.height + y) * size.width;
    int64_t column = tile % columns_.tiles;
    int64_t start = columns_.start(column);
    for (int64_t phase = column % columns_.dilation; column < columns_.tiles && tile < tiles.end; ++column, ++tile) {
      const auto [x, columns] = columns_.span(start++, side, size.width);
      *places++ = {line_start + x, rows, columns};
      if (++phase < columns_.dilation) continue;
      phase = 0;
      start += columns_.dilation * (tile_.columns - 1);
    }
  }
}

}  // namespace burnish::kernels::dense
