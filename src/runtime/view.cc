#include "runtime/view.h"

namespace burnish {

template <typename Sizes>
bool BasicView<Sizes>::is_dense() const {
  typename Sizes::value_type expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

View dense_view(DType dtype, Shape shape) {
  Shape strides = dense_strides(shape);
  return {true, dtype, std::move(shape), std::move(strides)};
}

OpenView dense_view(const Type& type) { return {true, type.dtype, type.shape, dense_strides(type.shape)}; }

template <typename Sizes>
std::optional<BasicView<Sizes>> reshaped_view(const BasicView<Sizes>& view, const std::type_identity_t<Sizes>& shape) {
  BasicView<Sizes> result{true, view.dtype, shape, dense_strides(shape)};
  if (view.is_dense()) return result;
  // From the last axis on, each new axis is cut from a run of old axes that follow each other in memory.
  size_t old_axis = view.shape.size();
  typename Sizes::value_type run_size = 1;
  typename Sizes::value_type run_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (!is_surely_multiple(run_size, shape[axis])) {
      if (old_axis == 0) return std::nullopt;
      const auto size = view.shape[--old_axis];
      if (size == 1) continue;
      if (run_size == 1) run_stride = view.strides[old_axis];
      if (view.strides[old_axis] != run_stride * run_size) return std::nullopt;
      run_size *= size;
    }
    result.strides[axis] = run_stride;
    run_stride *= shape[axis];
    run_size /= shape[axis];
  }
  return result;
}

template <typename Sizes>
std::optional<typename Sizes::value_type> row_stride(const BasicView<Sizes>& view) {
  const auto columns = view.shape.empty() ? typename Sizes::value_type(1) : view.shape.back();
  if (view.is_dense()) return columns;
  const auto rows = reshaped_view(view, {view.size() / columns, columns});
  const bool fits =
      rows && rows->shape[0] > 1 && (columns == 1 || rows->strides[1] == 1) && rows->strides[0] >= columns;
  return fits ? std::optional(rows->strides[0]) : std::nullopt;
}

template struct BasicView<Shape>;
template struct BasicView<Dims>;
template std::optional<View> reshaped_view(const View&, const Shape&);
template std::optional<OpenView> reshaped_view(const OpenView&, const Dims&);
template std::optional<int64_t> row_stride(const View&);
template std::optional<Dim> row_stride(const OpenView&);

OpenView broadcast_view(const OpenView& view, const Dims& shape) {
  OpenView result{true, view.dtype, shape, Dims(shape.size(), 0)};
  const size_t added = shape.size() - view.shape.size();
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == shape[added + axis]) result.strides[added + axis] = view.strides[axis];
  }
  return result;
}

OpenView transposed_view(const OpenView& view, const Axes& order) {
  return {true, view.dtype, permuted(view.shape, order), permuted(view.strides, order)};
}

OpenView sliced_view(const OpenView& view, const SliceAttrs& part, Dim& offset) {
  OpenView result{true, view.dtype, part.shape, view.strides};
  for (size_t axis = 0; axis < part.shape.size(); ++axis) {
    offset += part.starts[axis] * view.strides[axis] * static_cast<int64_t>(size_of(view.dtype));
    if (part.shape[axis] > 1) result.strides[axis] *= part.steps[axis];
  }
  return result;
}

}  // namespace burnish
