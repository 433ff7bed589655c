// GEMMs and convolutions, set up once for their shapes and run many times.
#pragma once

#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "base/window.h"
#include "kernels/dense/operands.h"

namespace burnish::kernels::dense {

/// A GEMM, or a convolution that is computed by GEMMs, set up for fixed shapes and for the instruction set in use. It
/// never changes, so several threads may run it at once.
class Gemm {
 public:
  virtual ~Gemm() = default;

  /// The algorithm, for profiles.
  virtual std::string name() const = 0;
  /// For `pack` and for `run`; aligned to a cache line.
  virtual int64_t scratch_floats() const = 0;

  /// If not 0, `run` expects B in the layout that `pack` writes.
  virtual int64_t packed_floats() const { return 0; }
  /// Names the packed layout. Two Gemms with the same format can share their packed weights.
  virtual std::string packed_format() const { return {}; }
  virtual void pack(const float* /*b*/, float* /*packed*/, float* /*scratch*/) const {}

  virtual void run(const float* a, const float* b, const Output& output, float* scratch) const = 0;
};

using GemmPtr = std::unique_ptr<Gemm>;

struct GemmOptions {
  /// Must outlive the Gemm.
  ThreadPool& pool;
  /// Whether B is packed once for all runs.
  bool constant_weights = false;
  /// Whether operands may be rounded to bfloat16, where that is faster.
  bool bf16 = false;
  /// float32 products are paired where their overhead is below this share of the gain: see pairing.h.
  double pairing_budget = 0;
};

struct MatMulShape {
  /// The result's leading axes.
  Shape batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  /// Of the leading axes and the last two.
  Shape a_strides;
  Shape b_strides;
};

/// The offset of an item of a batch, which is counted row-major over `sizes`.
int64_t batch_offset(int64_t item, const Shape& sizes, const Shape& strides);

GemmPtr make_matmul(const MatMulShape& shape, const GemmOptions& options);

struct ImageShape {
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// Images are NHWC, and filters [y.channels, x.channels / groups, rows.size, columns.size].
struct ConvShape {
  int64_t batch;
  ImageShape x;
  ImageShape y;
  int64_t groups;
  Window rows;
  Window columns;

  int64_t taps() const { return rows.size * columns.size; }
};

enum class ConvPass {
  Forward,     ///< (x, filters) → y
  InputGrad,   ///< (dy, filters) → dx
  FilterGrad,  ///< (dy, x) → dfilters, dense and without an epilogue
};

GemmPtr make_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& options);

}  // namespace burnish::kernels::dense
