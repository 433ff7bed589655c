// Kernels that normalize each row of a matrix on its own.
#pragma once

#include "kernels/stream/tasks.h"

namespace burnish::kernels {

/// x and y may be the same memory.
void softmax(const float* x, float* y, int64_t rows, int64_t length, bool log, ThreadPool& pool);

struct LayerNorm {
  int64_t rows;
  int64_t length;
  float epsilon;
  /// False leaves the mean in.
  bool centered;

  /// `scale` and `bias` may be null.
  void forward(const float* x, const float* scale, const float* bias, float* y, ThreadPool& pool) const;

  struct Gradients {
    const float* dy;
    const float* x;
    /// These two may be null.
    const float* scale;
    const float* residual;
    /// May be the memory of dy or of the residual.
    float* dx;
    float* dscale;
    float* dbias;
  };
  size_t backward_scratch_bytes(int threads) const;
  void backward(const Gradients& operands, void* scratch, ThreadPool& pool) const;
};

}  // namespace burnish::kernels
