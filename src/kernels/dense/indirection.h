// Indirection buffers: for each output pixel of a convolution, pointers to the input pixels under its filter.
#pragma once

#include <vector>

#include "kernels/dense/gemm.h"

namespace burnish::kernels::dense {

/// Along one axis: the outputs first, first + output_step, ..., of which the j-th reads the inputs
/// j·input_step + offset. The forward pass has one phase; a gradient has one for each remainder of the stride.
struct AxisPhase {
  struct Tap {
    int64_t index;
    int64_t offset;
  };
  int64_t first;
  int64_t output_step;
  int64_t count;
  int64_t input_step;
  std::vector<Tap> taps;
};

/// The output pixels that share their taps, which makes them a dense convolution.
struct Phase {
  const AxisPhase& rows;
  const AxisPhase& columns;

  int64_t taps() const { return static_cast<int64_t>(rows.taps.size() * columns.taps.size()); }
};

/// For the forward pass or the input gradient.
class Indirection {
 public:
  Indirection(const ConvShape& shape, ConvPass pass);

  const ImageShape& input() const { return in_; }
  const ImageShape& output() const { return out_; }
  int64_t phases() const { return static_cast<int64_t>(row_phases_.size() * column_phases_.size()); }
  Phase phase(int64_t index) const {
    return {row_phases_[index / column_phases_.size()], column_phases_[index % column_phases_.size()]};
  }
  int64_t pixels(const Phase& phase) const { return shape_.batch * phase.rows.count * phase.columns.count; }
  int64_t max_taps() const { return max_taps_; }
  /// Where the phase's tap is in a filter.
  int64_t filter_index(const Phase& phase, int64_t tap) const;
  /// Names the order of the taps through all phases.
  std::string format() const;

  /// Roughly what the same number of pixels after these will read, and have not read yet; and what they will write.
  PrefetchRange input_after(const Phase& phase, Range pixels, const float* image) const;
  PrefetchRange output_after(Range pixels, const float* image, int64_t stride) const;

  /// For a block of so many rows.
  int64_t scratch_floats(int64_t rows) const;
  /// Makes A for some of a phase's pixels, with runs of `depth` floats for each tap. Moves `output` to those pixels.
  OperandA fill(const Phase& phase, Range pixels, const float* image, int64_t depth, Output& output,
                float* scratch) const;

 private:
  bool has_column_padding() const { return shape_.columns.pad_before > 0 || shape_.columns.pad_after > 0; }
  float* fill_run(const float* line, int64_t x, int64_t step, int64_t count, const float** entries, float* edges) const;

  ConvShape shape_;
  ImageShape in_;
  ImageShape out_;
  std::vector<AxisPhase> row_phases_;
  std::vector<AxisPhase> column_phases_;
  /// A row of the filter can count as one tap where its pixels are adjacent in memory. At the image's edges they must
  /// be copied for that.
  int64_t merged_taps_ = 1;
  int64_t max_taps_ = 0;
  std::vector<float> zeros_;
};

}  // namespace burnish::kernels::dense
