#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

/// One column of Gaussian elimination with partial pivoting, on [count, n, n]. `determinant` is [count, 1, 1].
Values eliminate(Value matrices, Value determinant, Value column) {
  const Value row = positions(matrices.graph(), matrices.shape(), 1);
  const Value at = reshape(column, {1});
  const Value candidates = select(greater_equal(row, column), abs(gather(matrices, at, 2)), -1.0);
  const Value chosen = arg_extreme(candidates, 1, true);
  const Value is_chosen = equal(row, chosen);
  const Value pivot_row = sum(select(is_chosen, matrices, 0.0), {1});
  const Value pivot = gather(pivot_row, at, 2);
  // Rows up to this column's are never read again, so only half of the swap is made.
  const Value swapped = select(is_chosen, gather(matrices, at, 1), matrices);
  const Value factors =
      select(greater(row, column), gather(swapped, at, 2) / select(equal(pivot, 0.0), 1.0, pivot), 0.0);
  return {swapped - factors * pivot_row, determinant * select(equal(chosen, column), pivot, -pivot)};
}

Value lower_det(const Context& node) {
  const Value x = node.input(0);
  require(x.rank() >= 2 && x.dim(-1) == x.dim(-2) && is_float(x.dtype()), "it needs square matrices of floats");
  const Shape shape(x.shape().begin(), x.shape().end() - 2);
  const Value ones = full(node.graph(), x.dtype(), {element_count(shape), 1, 1}, 1);
  if (x.size() == 0) return reshape(ones, shape);
  const auto step = [](Graph&, const Values& state, const Values& column, const Values&) {
    return eliminate(state[0], state[1], column[0]);
  };
  const Values start = {merge_axes(x, 0, x.rank() - 2), ones};
  return reshape(scan(node.graph(), x.dim(-1), start, {iota(node.graph(), x.dim(-1))}, {}, false, step)[1], shape);
}

const Family kDeterminantFamily("Linear algebra", {{"Det", lower_det}});

}  // namespace
}  // namespace burnish::lower
