#pragma once

#include <cstdint>

namespace burnish::kernels {

/// Keeps the multiply-add units full for so many rounds, and returns the number of float32 operations done.
double saturate_arithmetic(std::int64_t rounds);

}  // namespace burnish::kernels
