#pragma once

#include <array>

#include "base/thread_pool.h"
#include "kernels/dense/operands.h"

namespace burnish::kernels::dense {

/// q is [batch, queries, heads, key_size], k [batch, keys, heads, key_size], v [batch, keys, heads, value_size], and
/// the mask [batch, heads, queries, keys]. The result is dense.
struct AttentionShape {
  using Strides = std::array<int64_t, 4>;

  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  float scale;
  /// The last stride is 1, except in the mask.
  Strides q;
  Strides k;
  Strides v;
  Strides mask;
};

struct AttentionInputs {
  const float* q;
  const float* k;
  const float* v;
  /// May be null.
  const float* mask;
};

/// [batch, length, heads, size], dense but for the distance between tokens.
struct Tokens {
  float* data;
  int64_t stride;
};

struct AttentionGradients {
  Tokens dq;
  Tokens dk;
  Tokens dv;
};

/// Takes a few queries at a time against all keys, so memory grows with the length and not with its square.
/// The backward pass computes the softmax again. It cannot recover the probabilities from a row's log-sum-exp, because
/// a huge finite mask rounds the scores away.
class Attention {
 public:
  enum class Pass { Forward, Backward };

  /// With `bf16`, the forward pass may round the operands of its two products to bfloat16.
  Attention(const AttentionShape& shape, Pass pass, ThreadPool& pool, bool bf16 = false);

  bool uses_bf16() const { return bf16_; }

  int64_t scratch_floats() const;
  /// `log_sum_exp` is [batch, heads, queries].
  void forward(const AttentionInputs& inputs, float* y, float* log_sum_exp, float* scratch) const;
  void backward(const AttentionInputs& inputs, const float* dy, const AttentionGradients& gradients,
                float* scratch) const;

 private:
  struct Task;
  void for_each_task(const AttentionInputs& inputs, float* scratch, FunctionRef<void(const Task&)> visit) const;
  void forward_task(const Task& task, float* y, float* log_sum_exp) const;
  void backward_task(const Task& task, const float* dy, const AttentionGradients& gradients) const;
  OperandB pack(Matrix matrix, int64_t rows, int64_t columns, float* target) const;
  int64_t key_gradient_floats() const;
  int64_t value_gradient_floats() const;

  AttentionShape shape_;
  Pass pass_;
  ThreadPool& pool_;
  bool bf16_;
  int64_t lanes_;
  /// Tasks for each head. In the backward pass, each part but the first has gradients of k and v of its own.
  int64_t parts_;
  int64_t block_rows_;
  int64_t score_stride_;
  int64_t packed_floats_;
  int64_t worker_floats_;
};

}  // namespace burnish::kernels::dense
