// Which rows each step of a chain computes in each band of an image.
#pragma once

#include "base/chain.h"
#include "kernels/stream/tasks.h"

namespace burnish::cpu {

using kernels::Range;

/// The rows of its first operand that a step needs for these rows of its domain.
Range source_rows(const Chain& chain, const ChainStep& step, Range rows);

struct BandPlan {
  struct Band {
    /// For each step. It may be empty, if the step makes only inner images.
    std::vector<Range> computed;
    /// For each value: the rows that an inner image's buffer holds at the end of the band.
    std::vector<Range> held;
    /// How many of those it keeps from the band before.
    std::vector<int64_t> kept;
  };

  BandPlan(const Chain& chain, int threads);

  int64_t batch;
  /// The same for all images.
  std::vector<Band> bands;
  /// Each image's bands fall into so many segments, which keep nothing from each other.
  int64_t segments;
  /// The tasks. Each takes a run of segments, and has sums of its own.
  int64_t parts;
};

}  // namespace burnish::cpu
