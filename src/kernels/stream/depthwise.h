// Convolution with one filter for each channel, and its two gradients. Filters are [C, 1, KH, KW] until packed.
#pragma once

#include <vector>

#include "base/activation.h"
#include "kernels/stream/depthwise_tiles.h"
#include "kernels/stream/sliding.h"

namespace burnish::kernels {

/// z = convolution + bias + residual; result = activation(z)·backward_activation'(saved_activation). Pointers that are
/// not needed are null.
struct DepthwiseEpilogue {
  Activation activation;
  Activation backward_activation;
  const float* bias;
  const float* residual;
  const float* saved_activation;
  float* z;
};

/// All three directions walk the rows of one image tensor (the *target*) in tiles, reading the other (the *source*).
/// The input gradient's target is x; otherwise it is y.
class Depthwise {
 public:
  enum class Direction { Forward, InputGradient, FilterGradient };

  Depthwise(const SlidingWindow& sliding, Direction direction, int threads);

  size_t packed_bytes() const { return round_up(sliding_.channels, kFilterBlock) * taps() * sizeof(float); }
  /// The order of a filter row's taps when packed: all else that `pack` makes depends only on the filters' shape.
  const std::vector<int64_t>& column_order() const { return column_order_; }
  void pack(const float* filters, float* packed, ThreadPool& pool) const;

  size_t scratch_bytes() const;
  /// Forward, or the input gradient.
  void convolve(const float* source, const float* packed, const DepthwiseEpilogue& epilogue, float* result,
                std::byte* scratch, ThreadPool& pool) const;
  void filter_gradient(const float* x, const float* dy, float* dfilters, std::byte* scratch, ThreadPool& pool) const;

  /// Some rows of the target, counted through all images, for the calling thread. They need `table_bytes` of scratch.
  /// Only the source rows that they meet are read.
  struct Rows {
    Range range;
    /// Tensors of the source's and the target's shapes, whose next row is prefetched with each row. Either may be null.
    const float* like_source;
    const float* like_target;
  };
  size_t table_bytes() const;
  void convolve_rows(Rows rows, const float* source, const float* packed, const DepthwiseEpilogue& epilogue,
                     float* result, std::byte* table) const {
    convolve_block(rows, {0, sliding_.channels}, source, packed, epilogue, result, false, table);
  }
  /// Writes those rows' share of the filters' gradient, packed.
  void correlate_rows(Rows rows, const float* x, const float* dy, float* packed, std::byte* table) const {
    correlate_block(rows, {0, sliding_.channels}, x, dy, packed, table);
  }
  void unpack(const float* packed, float* filters) const;

 private:
  class RowWalker;

  /// The target columns first, first + step, ... that use the same taps. With a stride, the input gradient has several.
  struct Phase {
    int64_t first;
    int64_t count;
    /// Where its taps start in a packed filter row.
    int64_t first_tap;
    TileShape shape;
    TileLoops loops;
    /// The source columns of the first tile, ascending or in ascending runs.
    std::vector<int64_t> columns;
  };

  int64_t taps() const { return sliding_.rows.size * sliding_.columns.size; }
  bool is_transposed() const { return direction_ == Direction::InputGradient; }
  void add_phase(int64_t first, const std::vector<int64_t>& taps, const std::vector<int64_t>& columns);
  void split_work();
  Rows rows_of(int64_t band, const float* source, const float* target) const;
  Range channels_of(int64_t group) const;
  void convolve_block(Rows rows, Range channels, const float* source, const float* packed,
                      const DepthwiseEpilogue& epilogue, float* result, bool streams, std::byte* table) const;
  void correlate_block(Rows rows, Range channels, const float* x, const float* dy, float* packed,
                       std::byte* table) const;

  SlidingWindow sliding_;
  Direction direction_;
  int threads_;
  int64_t source_height_;
  int64_t source_width_;
  int64_t target_height_;
  int64_t target_width_;
  /// From one pixel of a phase to the next, in the source and in the target.
  int64_t source_step_;
  int64_t target_step_;
  std::vector<Phase> phases_;
  std::vector<int64_t> column_order_;
  std::vector<float> zeros_;
  /// A task is one band of rows and one group of channels.
  int64_t bands_ = 1;
  int64_t groups_ = 1;
  bool prefetches_ = false;
};

}  // namespace burnish::kernels
