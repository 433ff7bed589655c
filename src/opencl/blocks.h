// The GEMM of kernels/blocks.cl.
#pragma once

#include "opencl/gemm.h"

namespace burnish::opencl {

/// Whether the kernel can read this B where it lies.
bool is_plain_matrix(const Matrices& b);

/// The block that suits a product, and the kernel for the layout of its operands.
class BlockProduct {
 public:
  BlockProduct(const LaunchBuilder& builder, const GemmLayout& p, const Matrices& a, const Matrices& b);

  /// With so many parts of the depth, the work-groups would fill the device.
  int64_t helpful_splits() const { return helpful_splits_; }
  void launch(LaunchBuilder& builder, const GemmLayout& p, Arguments arguments) const;

 private:
  Block block_{};
  const Function* function_ = nullptr;
  BlockOperands operands_{};
  int64_t helpful_splits_ = 1;
};

}  // namespace burnish::opencl
