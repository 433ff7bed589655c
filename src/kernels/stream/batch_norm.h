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

struct ChannelSums;
struct ChannelTerms;

/// A batch norm's passes one by one, for a caller that has other work to do on the same rows. It is a view of scratch
/// memory. The rows are summed in `parts`, each of which takes any runs of them, on any one thread.
class BatchNormPasses {
 public:
  BatchNormPasses(const BatchNorm& norm, int64_t parts, void* memory)
      : norm_(norm), parts_(parts), pitch_(round_up(norm.channels, 16)), floats_(static_cast<float*>(memory)) {}

  size_t bytes() const;
  void clear(int64_t part) const;

  void add_moments(int64_t part, const float* x, int64_t rows) const;
  /// As float or as double.
  template <typename Real>
  void merge_moments(Real* mean, Real* variance, ThreadPool& pool) const;

  /// All that follow need this first. `streams` asks for stores that bypass the cache.
  void set_terms(const float* scale, const float* bias, const float* mean, const float* variance) const;
  void normalize(const float* x, const float* residual, float* y, int64_t rows, bool streams) const;

  /// An activation other than a clamp has a costly derivative. Its product with dy is then left in g, which
  /// `differentiate` takes in place of dy.
  void add_gradients(int64_t part, const float* dy, const float* x, float* g, int64_t rows) const;
  void merge_gradients(const float* variance, float* dscale, float* dbias, ThreadPool& pool) const;
  void set_gradient_terms(const float* variance, const float* dscale, const float* dbias) const;
  void differentiate(const float* dy, const float* x, float* dx, int64_t rows, bool streams) const;

  // For a norm that works out its own terms.
  ChannelTerms terms() const;
  ChannelTerms cleared_terms() const;
  ChannelSums total_gradients(ThreadPool& pool) const;

 private:
  struct Part;

  Part part_at(int64_t part) const;
  int64_t merging_grain() const;

  BatchNorm norm_;
  int64_t parts_;
  int64_t pitch_;
  float* floats_;
};

}  // namespace burnish::kernels
