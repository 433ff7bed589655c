// Group norm on images whose channels are last, so that it needs no transpose. It makes a batch norm's passes over one
// image at a time, and pools the channels' sums by group in between.
#pragma once

#include "kernels/stream/row_norms.h"

namespace burnish::kernels {

struct GroupNorm {
  int64_t images;
  int64_t pixels;
  int64_t channels;
  int64_t groups;
  float epsilon;

  size_t scratch_bytes(int threads) const;
  /// The operands are as a LayerNorm's, with an entry of the scale and the bias for each channel.
  void forward(const float* x, const float* scale, const float* bias, float* y, std::byte* scratch,
               ThreadPool& pool) const;
  void backward(const LayerNorm::Gradients& operands, std::byte* scratch, ThreadPool& pool) const;
};

}  // namespace burnish::kernels
