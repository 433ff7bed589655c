// Batch norm with the batch's own statistics, over rows of channels. Each direction reads its tensors twice: once for
// sums down the rows, and once to write the result.
#pragma once

#include "base/activation.h"
#include "kernels/stream/tasks.h"

namespace burnish::kernels {

struct BatchNorm {
  int64_t rows;
  int64_t channels;
  float epsilon;
  Activation activation;

  struct Forward {
    const float* x;
    const float* scale;
    const float* bias;
    /// May be null, or the memory of y.
    const float* residual;
    float* y;
    float* mean;
    float* variance;
  };

  struct Backward {
    const float* dy;
    const float* x;
    const float* scale;
    const float* bias;
    const float* mean;
    const float* variance;
    /// May be the memory of dy.
    float* dx;
    float* dscale;
    float* dbias;
  };

  size_t scratch_bytes(int threads) const;
  void forward(const Forward& operands, void* scratch, ThreadPool& pool) const;
  void backward(const Backward& operands, void* scratch, ThreadPool& pool) const;
};

}  // namespace burnish::kernels
