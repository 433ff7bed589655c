// The generated source of pointwise kernels, and the division of their work.
//
// Each work-item loops along one axis, over `run` elements; its index gives its place on the other axes. Sizes, strides
// and literals come from a table, so one program serves every shape and every constant.
#pragma once

#include "opencl/operations.h"

namespace burnish::opencl {

struct LoopAxis {
  int64_t size;
  bool is_summed;
  /// Of the inputs, and then of the results that are not summed.
  Shape strides;
};

/// Without axes of size 1, and with those joined that follow each other in every operand. Never empty. `operands` are
/// the inputs and then the outputs.
std::vector<LoopAxis> merged_axes(const PointwiseAttrs& attrs, const std::vector<View>& operands);

/// How the elements are shared among work-items.
struct Division {
  /// `launched` counts the elements of the whole launch, which other operations may share.
  Division(const LaunchBuilder& builder, std::vector<LoopAxis> all, int64_t launched);

  /// The work-items as [before, among, after] the summed axes.
  AxisSplit partial_sums() const;
  /// As a kernel takes them: items, rank, along, size, run and lanes.
  std::array<int, 6> numbers() const;

  std::vector<LoopAxis> axes;
  /// The axis of the loop.
  size_t along;
  int64_t run;
  /// So many neighbouring work-items take turns within `run * lanes` elements.
  int64_t lanes = 1;
  /// The number of work-items on each axis.
  Shape items;
};

/// The arguments of a kernel after its operands and its table.
enum class Parts {
  /// The Division's numbers.
  One,
  /// The number of operations in the launch. The table starts with an entry for each: its first work-item, where its
  /// own table starts, its Division's numbers, and each operand's position in its buffer as a long.
  Many,
};

/// The ints in one of those entries.
constexpr size_t part_entry_size(size_t operands) { return 8 + 2 * operands; }

/// A kernel named "pointwise", and the table that it reads. For a summed result, each work-item writes one partial sum.
struct PointwiseSource {
  std::string text;
  std::vector<int> table;
};

/// `operands` have the types in which the kernel moves them.
PointwiseSource pointwise_source(const LaunchBuilder& builder, const PointwiseAttrs& attrs,
                                 const std::vector<View>& operands, const Division& division, Parts parts);

}  // namespace burnish::opencl
