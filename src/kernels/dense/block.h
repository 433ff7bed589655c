// One thread's block of a GEMM, and how a GEMM is cut into such blocks.
#pragma once

#include "base/thread_pool.h"
#include "kernels/dense/operands.h"

namespace burnish::kernels::dense {

/// What `multiply` prefetches while it runs. By default, that is the next panel of B.
struct PrefetchHints {
  /// The packed weights that the next call starts on, if they are not those of the next panel.
  const float* weights = nullptr;
  /// Where the weights are in the cache already, these two ranges are prefetched instead. A paired product fetches all.
  PrefetchRange first{};
  PrefetchRange second{};
};

/// Multiplies all rows of `a` with some of the panels of `b`, epilogue included. The output's column 0 is that
/// of panel 0. For each row, a bfloat16 product needs kBf16RowStride floats of scratch, and a paired one
/// `balanced_row_stride` of a piece. The depth of a paired product is whole pieces, and its A has contiguous rows.
void multiply(const OperandA& a, const OperandB& b, Range panels, const Output& output, const PrefetchHints& hints = {},
              float* scratch = nullptr);

/// The part of an epilogue that does not happen in registers.
void finish(const Output& output, int64_t rows, int64_t columns);

/// The floats of one operand that a block may expect to stay in the second-level cache.
int64_t cache_floats();

/// How many tasks so many multiply-adds are worth: a few for each thread, but none so short that its overhead counts.
int64_t wanted_tasks(double multiply_adds, int threads);

/// The blocks of `repeats` GEMMs of one shape. Neighbouring tasks run on one thread, so their order decides what stays
/// in a core's cache: its rows of A where the rows outnumber the columns, and otherwise its panels of B.
class Grid {
 public:
  struct Shape {
    int64_t repeats;
    int64_t rows;
    int64_t panels;
    int64_t columns;
    /// What one block can hold.
    int64_t max_rows;
    int64_t max_panels;
    /// Smaller blocks are made only to keep all threads busy.
    int64_t min_panels = 1;
    int64_t min_rows = 8 * TileShape::kMr;
    /// Whether threads get rows of their own even if there are more columns.
    bool prefers_rows = false;
  };
  struct Block {
    int64_t repeat;
    Range rows;
    Range panels;
  };

  Grid(const Shape& shape, int64_t wanted, int threads);

  int64_t row_blocks() const { return row_blocks_; }
  int64_t largest_rows() const { return ceil_div(shape_.rows, row_blocks_); }
  int64_t largest_panels() const { return ceil_div(shape_.panels, column_blocks_); }

  void run(ThreadPool& pool, FunctionRef<void(const Block& block, int worker)> task) const;

 private:
  /// Makes blocks smaller than their best size where some threads would otherwise have none in the last round.
  void fill_last_round(int64_t threads);
  Block block(int64_t index) const;

  Shape shape_;
  int64_t wanted_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  /// Runs of column blocks, each of which is taken through all rows before the next.
  int64_t column_shares_ = 1;
};

/// Gives a bfloat16 GEMM wide blocks, since each block converts its rows of A again.
Grid::Shape with_bf16_limits(Grid::Shape shape, const Panels& panels);

/// The same for a paired GEMM, whose blocks balance their rows again.
Grid::Shape with_pairing_limits(Grid::Shape shape, const Panels& panels);

/// Hands out parts of a kernel's scratch memory, in floats and on cache lines of their own.
class ScratchLayout {
 public:
  /// The part's offset.
  int64_t reserve(int64_t floats) {
    const int64_t offset = size_;
    size_ += round_up(floats, 16);
    return offset;
  }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

}  // namespace burnish::kernels::dense
