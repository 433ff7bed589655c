// Reads images at positions that are computed.
#pragma once

#include <vector>

#include "graph/ops.h"

namespace burnish::lower {

/// One neighbour of a position along one axis.
struct Tap {
  /// A whole number, in the position's float type.
  Value index;
  Value weight;
};

using Taps = std::vector<Tap>;

/// The two neighbours. The gradient reaches the position through their weights.
Taps linear_taps(Value position);
/// Takes the weight from neighbours outside [0, size).
Taps with_zeros_outside(Taps taps, Dim size);

/// Images [count, sizes..., channels], with the image that each position is in. An index outside reads the border.
class Sampler {
 public:
  /// `image` holds int64 indices, and broadcasts with the positions.
  Sampler(Value images, Value image);

  /// [positions..., channels], for a float index along each axis.
  Value pixels(const Values& indices) const;
  /// The pixels times their weights, for each choice of one tap on every axis.
  Values terms(const std::vector<Taps>& axes) const;
  Value interpolate(const std::vector<Taps>& axes) const;

 private:
  Value images_;
  Value image_;
};

}  // namespace burnish::lower
