// The two passes of squeeze-and-excite over some pixels of one image, on the calling thread.
#pragma once

#include <cstdint>

namespace burnish::kernels {

/// y = x·gates + offsets, which have an entry for each channel. `offsets` may be null.
void gate_pixels(const float* x, const float* gates, const float* offsets, std::int64_t pixels, std::int64_t channels,
                 float* y);

/// Adds each channel's sum of x·factors to `totals`, which is padded to a multiple of 16. `factors` has the shape of x,
/// or is null.
void sum_pixels(const float* x, const float* factors, std::int64_t pixels, std::int64_t channels, double* totals);

}  // namespace burnish::kernels
