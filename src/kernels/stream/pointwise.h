// A Formula over strided operands, some of whose results may be reduced.
#pragma once

#include <optional>
#include <span>

#include "kernels/stream/interpreter.h"
#include "kernels/stream/loop_nest.h"
#include "kernels/stream/reducer.h"

namespace burnish::kernels {

struct PointwiseProblem {
  const Shape& shape;
  const Formula& formula;
  std::vector<DType> input_types;
  /// Outputs are dense.
  std::vector<const Shape*> input_strides;
  /// The last `reduced_results` results, which share a type, are combined over axes [reduce_begin, reduce_end).
  int reduced_results = 0;
  Combine combine = Combine::Sum;
  int64_t reduce_begin = 0;
  int64_t reduce_end = 0;
};

/// Cuts the elements into tiles that are contiguous in the outputs. An input that is not contiguous over a tile is
/// first copied to a buffer, which is kept for as long as the next tile needs the same elements. So the interpreter
/// sees long runs however short the rows are, and a per-channel operand is laid out once for each task.
class Pointwise {
 public:
  Pointwise(const PointwiseProblem& problem, int threads);

  size_t scratch_bytes() const { return partials_bytes_ + workers_ * worker_bytes_; }
  /// `operands` are the inputs, then the outputs.
  void run(std::span<std::byte* const> operands, std::byte* scratch, ThreadPool& pool) const;

 private:
  class Worker;

  /// How an operand's part of a tile reaches the interpreter.
  enum class Access {
    Direct,
    Uniform,   ///< one element serves the whole tile
    Buffered,  ///< a strided input, or a result on its way to be reduced
    Bypass,    ///< a result to be reduced that is just an input
  };

  struct Operand {
    int64_t size;
    Access access = Access::Direct;
    /// Where its buffer and its accumulators are in a worker's memory.
    size_t buffer = 0;
    size_t accumulators = 0;
    /// For Bypass: the input.
    int source = 0;
  };

  void choose_tile(int inputs, int64_t least, int64_t limit);
  Access access_of(int input) const;
  void split_reduction(int threads);
  void add_prefetches();
  void lay_out_memory();
  void merge_parts(std::span<std::byte* const> operands, std::byte* partials, ThreadPool& pool) const;

  /// Its operands are the inputs, a dense output, and a reduced one.
  LoopNest loops_;
  Bytecode code_;
  std::vector<Operand> operands_;
  int first_reduced_;
  std::optional<Reducer> reducer_;
  /// The elements as [kept, reduced, kept].
  AroundAxis extent_;

  /// A tile is `chunk_` entries of `axis_`, each of `entry_` elements.
  int axis_ = 0;
  int64_t chunk_ = 1;
  int64_t entry_ = 1;
  /// The tiles as [outer, length, inner]: those along the middle axis feed the same accumulators. That axis is shared
  /// out in `parts_` tasks where the other two give too few.
  AroundAxis tiles_{};
  int64_t parts_ = 1;

  bool is_large_ = false;
  size_t workers_ = 1;
  size_t worker_bytes_ = 0;
  size_t partials_bytes_ = 0;
};

}  // namespace burnish::kernels
