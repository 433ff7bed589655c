#include "autodiff/gradient_sum.h"

#include <algorithm>

#include "graph/ops.h"

namespace burnish::autodiff {
namespace {

/// Whether `part` is a run of entries along `axis`, and whole on every other axis.
bool is_run_along(int64_t axis, Value part, const SliceAttrs& where) {
  for (int64_t other = 0; other < part.rank(); ++other) {
    if (part.dim(other) > 1 && where.steps[other] != 1) return false;
    if (other != axis && part.dim(other) != where.shape[other]) return false;
  }
  return true;
}

}  // namespace

Value zero_gradient(Graph& graph, const Type& type) { return full(graph, gradient_dtype(type.dtype), type.shape, 0); }

void GradientSum::add(Value whole) { sum_ = sum_ ? sum_ + whole : whole; }

void GradientSum::add_slice(Value part, SliceAttrs where) {
  if (part.size() > 0) slices_.push_back({part, std::move(where)});
}

void GradientSum::add_gathered(Value entries, Value indices, int64_t axis) {
  gathered_.push_back({entries, indices, axis});
}

/// One Concat of the slices that are disjoint runs along `axis`, as after a Split, which it takes out of `slices_`.
/// Absent unless there are two or more.
Value GradientSum::joined_slices(int64_t axis) {
  const auto is_run = [&](const Slice& slice) { return is_run_along(axis, slice.part, slice.where); };
  if (std::count_if(slices_.begin(), slices_.end(), is_run) < 2) return {};
  std::stable_sort(slices_.begin(), slices_.end(),
                   [&](const Slice& a, const Slice& b) { return a.where.starts[axis] < b.where.starts[axis]; });
  const Slice first = slices_.front();
  Values parts;
  int64_t filled = 0;
  const auto skip_to = [&](int64_t position) {
    Shape gap = first.where.shape;
    gap[axis] = position - filled;
    if (gap[axis] > 0) parts.push_back(full(first.part.graph(), first.part.dtype(), gap, 0));
  };
  std::vector<Slice> others;
  for (const Slice& slice : slices_) {
    const int64_t start = slice.where.starts[axis];
    if (!is_run(slice) || start < filled) {
      others.push_back(slice);
      continue;
    }
    skip_to(start);
    parts.push_back(slice.part);
    filled = start + slice.part.dim(axis);
  }
  skip_to(first.where.shape[axis]);
  slices_ = std::move(others);
  return concat(parts, axis);
}

Value GradientSum::finish(Value of) {
  for (int64_t axis = 0; axis < of.rank(); ++axis) {
    while (const Value joined = joined_slices(axis)) add(joined);
  }
  for (const Slice& slice : slices_) add(embed(slice.part, scalar_like(slice.part, 0), slice.where));
  for (const Gathered& gathered : gathered_) {
    const Value before = sum_ ? sum_ : zero_gradient(of.graph(), of.type());
    sum_ = scatter(before, gathered.indices, gathered.entries, gathered.axis, Combine::Sum);
  }
  return sum_;
}

}  // namespace burnish::autodiff
