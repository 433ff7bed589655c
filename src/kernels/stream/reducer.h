// Combines elements into accumulators: the inner loops of reductions and scatters.
#pragma once

#include "base/scalar_function.h"
#include "kernels/stream/tasks.h"

namespace burnish::kernels {

/// Combines dense `data` of [outer, length, inner] along its middle axis into `accumulators` of [outer, inner].
using FoldLoop = void (*)(const void* data, AroundAxis shape, void* accumulators);

/// Accumulates in the data's own type. Not for Combine::Replace.
FoldLoop plain_fold(Combine combine, DType dtype);
/// For float32: sums into float64, or minima and maxima.
FoldLoop vector_fold(Combine combine);

/// totals += terms
void add_floats(const float* terms, float* totals, int64_t count);
/// Adds `parts` consecutive runs of `count` floats into the first.
void add_parts(float* runs, int64_t parts, int64_t count, ThreadPool& pool);

struct Reducer {
  Reducer(Combine combine, DType dtype);

  /// Sets accumulators to the identity element.
  void clear(void* accumulators, int64_t count) const;
  void finish(const void* accumulators, void* results, int64_t count) const;

  DType result_type;
  /// Sums of float32 are gathered in float64, so that millions of terms lose nothing.
  DType accumulator_type;
  FoldLoop fold;
  /// Folds other accumulators.
  FoldLoop merge;
  uint64_t identity = 0;
};

}  // namespace burnish::kernels
