// The algorithms that `make_conv` chooses from.
#pragma once

#include <vector>

#include "kernels/dense/gemm.h"

namespace burnish::kernels::dense {

/// The outputs of one Winograd tile. An axis with 1 has a filter of size 1, the others one of size `taps`.
struct WinogradTile {
  int rows;
  int columns;
  int taps = 3;

  constexpr int points(int outputs) const { return outputs == 1 ? 1 : outputs + taps - 1; }
  constexpr int planes() const { return points(rows) * points(columns); }
  bool operator==(const WinogradTile&) const = default;
};

/// Those that can compute this convolution.
std::vector<WinogradTile> winograd_tiles(const ConvShape& shape);

/// The forward pass or the input gradient.
GemmPtr make_direct_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& options);
GemmPtr make_winograd_conv(const ConvShape& shape, ConvPass pass, WinogradTile tile, const GemmOptions& options);

/// Winograd's method with filters that are packed untransformed, for either of those passes.
constexpr WinogradTile kCompactTile{4, 4};
bool can_stay_compact(const ConvShape& shape);
GemmPtr make_compact_winograd(const ConvShape& shape, ConvPass pass, const GemmOptions& options);

/// Whether the groups are squares that divide a vector. `make_narrow_conv` takes any pass of those.
bool has_narrow_groups(const ConvShape& shape);
GemmPtr make_narrow_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& options);

/// For few output channels. The widened convolution computes `steps` positions of the window along a line at once, and
/// for an input gradient all remainders of the strides too. It is a forward pass of `widened_shape`.
bool can_widen(const ConvShape& shape, ConvPass pass);
ConvShape widened_shape(const ConvShape& shape, ConvPass pass, int64_t steps);
GemmPtr make_widened_conv(const ConvShape& shape, ConvPass pass, int64_t steps, const GemmOptions& options);

GemmPtr make_direct_filter_grad(const ConvShape& shape, const GemmOptions& options);
GemmPtr make_winograd_filter_grad(const ConvShape& shape, WinogradTile tile, const GemmOptions& options);

}  // namespace burnish::kernels::dense
