#pragma once

#include <cstddef>
#include <memory>

#include "burnish/tensor.h"

namespace burnish {

/// A cache line, and the widest vector.
constexpr std::size_t kAlignment = 64;

/// Uninitialized, aligned memory; large blocks are on huge pages. Throws Error past `memory_limit`.
std::shared_ptr<void> allocate(std::size_t bytes);

/// A tensor whose every element the caller is about to write.
Tensor uninitialized_tensor(DType dtype, Shape shape);

/// The bytes that this process may use: the least of the machine's memory, its cgroup's limit and its rlimits.
std::size_t memory_limit();
/// Throws Error past that limit: for what is about to be built in many small allocations.
void check_memory(std::size_t bytes);

}  // namespace burnish
