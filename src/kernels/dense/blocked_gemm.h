#pragma once

#include "kernels/dense/block.h"
#include "kernels/dense/pairing.h"

namespace burnish::kernels::dense {

/// A batch of GEMMs over all threads. Each block packs the operands that need it, one piece of the depth at a time.
/// Where the result is small and the depth long, threads split the depth (split-K), and their sums are added in a fixed
/// order.
class BlockedGemm {
 public:
  /// When B is packed.
  enum class Packing {
    Prepacked,  ///< packed whole before the GEMM starts
    PerBlock,   ///< each block packs what it needs
    InPlace,    ///< contiguous rows of whole vectors, read too few times to be worth packing
    Gathered,   ///< each block gets its part from a callback, as for the windows of a convolution
  };

  struct Shape {
    int64_t batch;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    bool contiguous_a_rows;
    Packing packing;
    /// Only with Prepacked and PerBlock.
    bool bf16 = false;
    /// Not with InPlace. The factors of a prepacked B follow its panels.
    bool paired = false;
  };

  struct Operands {
    Matrix a;
    Matrix b;
    Output output;
  };

  /// Writes those rows and columns of one item's B, row-major. The columns are whole vectors.
  using Gather = FunctionRef<void(int64_t item, Range rows, Range columns, float* target, int64_t target_stride)>;

  BlockedGemm(const Shape& shape, ThreadPool& pool);

  int64_t scratch_floats() const { return scratch_floats_; }
  void run(FunctionRef<Operands(int64_t item)> operands, float* scratch, const Gather* gather = nullptr) const;

 private:
  void run_block(const Operands& operands, const Grid::Block& block, float* own, const Gather* gather) const;
  OperandB pack_b(Matrix b, const Grid::Block& block, Range depth, float* own, const Gather* gather) const;
  PrefetchHints prefetch_hints(const Operands& operands, const Grid::Block& block, Range depth,
                               const OperandB& packed_b) const;
  PrefetchHints paired_hints(const Operands& operands, const Grid::Block& block, Range depth,
                             const OperandB& packed_b) const;
  void add_splits(FunctionRef<Operands(int64_t item)> operands, float* partial) const;

  Shape shape_;
  ThreadPool& pool_;
  Panels panels_;
  int64_t piece_depth_;
  int64_t splits_;
  Grid grid_;
  int64_t balanced_offset_;
  int64_t b_offset_;
  int64_t factors_offset_;
  int64_t worker_floats_;
  int64_t scratch_floats_;
};

}  // namespace burnish::kernels::dense
