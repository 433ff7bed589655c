// Gather and scatter along one axis, for any type. Indices are in [-length, length).
#pragma once

#include <span>

#include "base/scalar_function.h"
#include "kernels/stream/tasks.h"

namespace burnish::kernels {

/// result[o, i, k] = x[o, indices[i], k]
void gather(size_t element_size, const void* x, AroundAxis shape, std::span<const int64_t> indices, void* result,
            ThreadPool& pool);

/// Combines updates[o, i, k] into target[o, indices[i], k], in the order of i.
void scatter(DType dtype, Combine combine, const void* updates, AroundAxis shape, std::span<const int64_t> indices,
             void* target, ThreadPool& pool);

}  // namespace burnish::kernels
