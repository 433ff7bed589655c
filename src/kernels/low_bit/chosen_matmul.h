#pragma once

#include "kernels/low_bit/matmul.h"

namespace burnish::kernels::low_bit {

/// Multiplies each row with the matrix that it chooses, as a mixture of experts does. Matrices that no row chooses are
/// not read.
class ChosenMatMul {
 public:
  ChosenMatMul(const Format& format, int64_t matrices, int64_t rows, bool may_round_input, ThreadPool& pool);

  size_t scratch_bytes() const;
  /// `weights` has the matrices packed one after another. Each choice must be in [0, matrices).
  void run(const float* x, const int64_t* choices, const Weights& weights, float* y, std::byte* scratch) const;

 private:
  /// Of the rows that go to one matrix at once.
  size_t input_bytes() const;
  size_t output_bytes() const;

  Format format_;
  int64_t matrices_;
  int64_t rows_;
  int64_t batch_;
  bool may_round_input_;
  ThreadPool& pool_;
};

}  // namespace burnish::kernels::low_bit
