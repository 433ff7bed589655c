// Array helpers that several operator families share. Axes may count from the end.
#pragma once

#include <limits>
#include <vector>

#include "graph/ops.h"

namespace burnish::lower {

/// A constant that holds `numbers`, converted to `dtype`.
Value table(Graph& graph, DType dtype, Shape shape, const std::vector<double>& numbers);
/// Refuses to work out, element by element on the host, a table that no real model needs.
void check_table_size(int64_t entries);
/// Refuses sizes that no tensor can have.
inline void check_sizes(const Dims& sizes) { element_count(sizes); }
/// All elements as a vector.
Value flatten(Value x);
/// The only element of x, with no axes.
Value as_scalar(Value x);
/// Shapes a vector so that it broadcasts along one axis of a tensor of `rank` axes.
Value along_axis(Value vector, int64_t axis, int64_t rank);
/// The int64 index along one axis, shaped to broadcast to `shape`.
Value positions(Graph& graph, const Dims& shape, int64_t axis);
/// Entry `index` >= 0 along an axis, without that axis.
Value entry(Value x, int64_t axis, Dim index);
/// Joins equal shapes along a new axis.
Value stack(const Values& parts, int64_t axis);
/// Consecutive parts along an axis, whose `sizes` must add up to it.
Values split(Value x, int64_t axis, const Dims& sizes);
/// `count` copies along a new axis.
Value repeat_on_new_axis(Value x, int64_t axis, Dim count);
/// Each entry of an axis, counted from the front, `count` times in a row.
Value repeat_each(Value x, int64_t axis, Dim count);
/// Replaces one axis by several; one of the sizes may be -1.
Value split_axis(Value x, int64_t axis, const Dims& sizes);
/// Replaces axes [first, last), counted from the front, by one.
Value merge_axes(Value x, int64_t first, int64_t last);
/// Counts each axis from the front, and refuses repeats.
Axes normalize_axes(Axes axes, int64_t rank);

/// Indices into an axis of `size`, as int64 in [0, size). Negative ones count from the end; others fail the run.
Value checked_indices(Value indices, Dim size);
/// Integer ids or positions, as int64. They never count from the end, so a negative one fails the run.
Value checked_ids(Value ids);
/// A gather of indices in [0, size) that are known now, which is a view where they are evenly spaced.
Value take(Value x, const std::vector<int64_t>& indices, int64_t axis);
/// Where in `shape`, flattened, the elements lie that `indices` picks along an axis.
Value flat_indices(const Dims& shape, Value indices, int64_t axis);
/// NumPy's take_along_axis.
Value gather_elements(Value x, Value indices, int64_t axis);
/// The int64 index of the largest or smallest element along an axis, which stays. Of equal ones it is the first.
Value arg_extreme(Value x, int64_t axis, bool largest);

/// Pads one axis; negative amounts crop.
Value pad_axis(Value x, int64_t axis, Dim before, Dim after, double fill);
/// The Lp norm over `axes`, which stay. Its gradient at 0 is 0.
Value lp_norm(Value x, double p, const Axes& axes);
/// x^(1/p) for x >= 0, with a gradient of 0 at 0.
Value root(Value x, double p);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Value is_nan(Value x) { return logical_not(equal(x, x)); }
/// NumPy's matmul, in which either operand may be a vector.
Value numpy_matmul(Value a, Value b);

}  // namespace burnish::lower
