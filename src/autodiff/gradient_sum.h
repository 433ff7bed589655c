#pragma once

#include <vector>

#include "graph/graph.h"

namespace burnish::autodiff {

/// Float16 has no arithmetic, and small gradients would vanish in it.
constexpr DType gradient_dtype(DType dtype) { return dtype == DType::Float16 ? DType::Float32 : dtype; }

Value zero_gradient(Graph& graph, const Type& type);

/// The contributions that a value's readers make to its gradient. Those that cover only a part of it are held back,
/// so that they can share one tensor.
class GradientSum {
 public:
  void add(Value whole);
  /// `part` belongs at `where`, whose shape is the whole value's.
  void add_slice(Value part, SliceAttrs where);
  /// `entries` belong at `indices` along `axis`.
  void add_gathered(Value entries, Value indices, int64_t axis);

  /// Absent if there was no contribution. Call it once.
  Value finish(Value of);

 private:
  struct Slice {
    Value part;
    SliceAttrs where;
  };
  struct Gathered {
    Value entries;
    Value indices;
    int64_t axis;
  };

  Value joined_slices(int64_t axis);

  Value sum_;
  std::vector<Slice> slices_;
  std::vector<Gathered> gathered_;
};

}  // namespace burnish::autodiff
