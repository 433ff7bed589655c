#include "kernels/stream/indexing.h"

#include <cstring>

#include "kernels/stream/reducer.h"

namespace burnish::kernels {
namespace {

int64_t from_start(int64_t index, int64_t length) { return index < 0 ? index + length : index; }

/// kBytes is `bytes`, or 0 where that is not a size that one instruction moves.
template <size_t kBytes>
void gather_entries(const std::byte* x, int64_t length, std::span<const int64_t> indices, size_t bytes, std::byte* to) {
  const size_t size = kBytes != 0 ? kBytes : bytes;
  for (const int64_t index : indices) {
    std::memcpy(to, x + from_start(index, length) * size, size);
    to += size;
  }
}

}  // namespace

void gather(size_t element_size, const void* x, AroundAxis shape, std::span<const int64_t> indices, void* result,
            ThreadPool& pool) {
  const size_t bytes = shape.inner * element_size;
  const auto count = static_cast<int64_t>(indices.size());
  const auto copy = bytes == 1   ? gather_entries<1>
                    : bytes == 4 ? gather_entries<4>
                    : bytes == 8 ? gather_entries<8>
                                 : gather_entries<0>;
  pool.run_ranges(shape.outer * count, grain_for(shape.inner), [&](int64_t begin, int64_t end, int) {
    for (int64_t outer = begin / count; begin < end; ++outer) {
      const int64_t run = std::min(end, (outer + 1) * count) - begin;
      copy(static_cast<const std::byte*>(x) + outer * shape.length * bytes, shape.length,
           indices.subspan(begin - outer * count, run), bytes, static_cast<std::byte*>(result) + begin * bytes);
      begin += run;
    }
  });
}

void scatter(DType dtype, Combine combine, const void* updates, AroundAxis shape, std::span<const int64_t> indices,
             void* target, ThreadPool& pool) {
  const size_t size = size_of(dtype);
  const auto count = static_cast<int64_t>(indices.size());
  const FoldLoop fold = plain_fold(combine, dtype);
  const bool adds_vectors = dtype == DType::Float32 && combine == Combine::Sum && shape.inner >= 8;
  // Each task owns some entries of the target and passes over the other indices, which pays only for long entries.
  const int64_t tasks = task_count(shape.outer * count * shape.inner, pool.size());
  const int64_t bands = std::clamp<int64_t>(tasks / shape.outer, 1, ceil_div(shape.inner, 16));
  pool.run_ranges(shape.outer * bands, grain_for(count * shape.inner / bands), [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t outer = task / bands;
      const Range owned = share_of(shape.length, task % bands, bands);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = from_start(indices[i], shape.length);
        if (index < owned.begin || index >= owned.end) continue;
        const auto* from = static_cast<const std::byte*>(updates) + (outer * count + i) * shape.inner * size;
        auto* to = static_cast<std::byte*>(target) + (outer * shape.length + index) * shape.inner * size;
        if (combine == Combine::Replace) {
          std::memcpy(to, from, shape.inner * size);
        } else if (adds_vectors) {
          add_floats(reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to), shape.inner);
        } else {
          fold(from, {1, 1, shape.inner}, to);
        }
      }
    }
  });
}

}  // namespace burnish::kernels
