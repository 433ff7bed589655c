// Runs the dense kernels on random problems, in memory that shows any access out of bounds.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <vector>

#include "kernels/dense/gemm.h"
#include "support/trials.h"

namespace burnish::kernels::dense {

using Guarded = testing::GuardedArray<float>;

/// Whole cache lines, so that it is aligned as scratch memory is.
inline Guarded scratch_of(int64_t floats) { return Guarded(round_up(floats, 16)); }

class Dice : public testing::SeededDice {
 public:
  using SeededDice::SeededDice;

  /// Mostly allows pairing, and sometimes bfloat16; from then on, `floats` gives only numbers that it holds exactly.
  GemmOptions options(ThreadPool& pool);
  /// Uniform in [-1, 1).
  Guarded floats(int64_t size);

 private:
  unsigned kept_bits_ = ~0U;
};

/// AVX-512 has no emulation.
bool can_run_bf16();

/// See `testing::for_each_seed`.
void for_each_trial(int count, const std::function<void(Dice& dice, ThreadPool& pool)>& check);

/// No difference above `tolerance` times the largest expected magnitude, or times 1 if that is more.
/// NaN must meet NaN.
::testing::AssertionResult matches(const float* got, const std::vector<double>& want, double tolerance);

/// Runs a product whose result should be `want`, in rows of `columns`; under a random epilogue if asked to.
void check_gemm(const Gemm& gemm, const float* a, const float* b, const std::vector<double>& want, int64_t columns,
                bool with_epilogue, Dice& dice, double tolerance = 1e-5);

}  // namespace burnish::kernels::dense
