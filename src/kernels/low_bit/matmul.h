#pragma once

#include "base/thread_pool.h"
#include "kernels/low_bit/microkernel.h"

namespace burnish::kernels::low_bit {

/// Dense rows of floats times packed weights, with the epilogue of a GEMM. Several threads may run it at once.
class MatMul {
 public:
  /// With `may_round_input`, each block of a row may be rounded to int8. The pool must outlive this.
  MatMul(const Format& format, int64_t rows, bool may_round_input, ThreadPool& pool);

  bool rounds_input() const { return microkernel_.rounds_input; }
  /// It also suffices for any fewer rows.
  size_t scratch_bytes() const;
  void run(const float* x, const Weights& weights, const dense::Output& output, std::byte* scratch) const;

 private:
  /// Cuts `units` of rows and `shares` of columns into tasks, of which none has more than `most_units`.
  void for_each_block(int64_t units, int64_t most_units, int64_t shares,
                      FunctionRef<void(dense::Range units, dense::Range shares, int worker)> task) const;
  void run_on_levels(const float* x, const Weights& weights, const dense::Output& output, std::byte* tiles) const;
  void run_dequantized(const float* x, const Weights& weights, const dense::Output& output, float* scratch) const;

  Format format_;
  int64_t rows_;
  ThreadPool& pool_;
  Microkernel microkernel_;
  int64_t panel_width_;
  /// Whether so many rows of floats share each weight that it pays to dequantize it into the cache.
  bool dequantizes_;
};

}  // namespace burnish::kernels::low_bit
