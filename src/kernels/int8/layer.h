// Convolutions and GEMMs of unsigned bytes with constant 8-bit weights, whose 32-bit sums are exact. A GEMM is a 1×1
// convolution of one long row of pixels. docs/contributing/int8-kernels.md describes the algorithms.
#pragma once

#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "kernels/int8/epilogue.h"
#include "kernels/int8/staging.h"
#include "kernels/int8/weights.h"
#include "kernels/stream/sliding.h"

namespace burnish::kernels::int8 {

struct LayerShape {
  /// Its channels are the input's.
  SlidingWindow sliding;
  int64_t filters;
  int64_t groups;
  /// The bytes from one pixel of the input to the next.
  int64_t pixel_stride;
};

class Layer {
 public:
  virtual ~Layer() = default;

  virtual const char* name() const = 0;
  /// Tells apart the forms that `pack` makes of the same weights.
  virtual std::string packed_format() const = 0;
  virtual size_t packed_bytes() const = 0;
  virtual void pack(const Weights& weights, std::byte* packed) const = 0;

  virtual size_t scratch_bytes() const = 0;
  virtual void run(Images x, const std::byte* packed, const Output& output, std::byte* scratch) const = 0;
};

using LayerPtr = std::unique_ptr<Layer>;

/// Chooses the algorithm. The pool must outlive the layer.
LayerPtr make_layer(const LayerShape& shape, const WeightSummary& summary, ThreadPool& pool);

/// Takes any layer.
LayerPtr make_direct(const LayerShape& shape, const WeightSummary& summary, ThreadPool& pool);
/// Takes one channel and one filter in each group.
LayerPtr make_depthwise(const LayerShape& shape, const WeightSummary& summary, ThreadPool& pool);
bool winograd_applies(const LayerShape& shape, const WeightSummary& summary);
LayerPtr make_winograd(const LayerShape& shape, const WeightSummary& summary, ThreadPool& pool);

}  // namespace burnish::kernels::int8
