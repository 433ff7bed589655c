// Kernels in which an element's place in a sequence matters.
#pragma once

#include "base/scalar_function.h"
#include "kernels/stream/tasks.h"

namespace burnish::kernels {

/// The inclusive running sum or product along the middle axis.
void cumulate(DType dtype, Combine combine, const void* x, AroundAxis shape, void* result, ThreadPool& pool);

/// The `k` first of each row, in a stable order in which NaN is the largest number.
struct TopK {
  DType dtype;
  int64_t rows;
  int64_t length;
  int64_t k;
  bool largest;

  size_t scratch_bytes(int threads) const;
  void run(const void* x, void* values, int64_t* indices, void* scratch, ThreadPool& pool) const;
};

/// Element i is the top 24 bits of mix_bits(key + i·0x9e3779b97f4a7c15), over 2^24.
void random_uniform(uint64_t key, float* result, int64_t count, ThreadPool& pool);

}  // namespace burnish::kernels
