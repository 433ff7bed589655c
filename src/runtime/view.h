// Movement without copies: how the strides of a value follow from those of its source.
#pragma once

#include <optional>
#include <type_traits>

#include "runtime/device.h"

namespace burnish {

/// A schedule's views, whose sizes may be open.
using OpenView = BasicView<Dims>;

OpenView dense_view(const Type& type);
/// Nothing if no strides give the same elements in the new shape.
template <typename Sizes>
std::optional<BasicView<Sizes>> reshaped_view(const BasicView<Sizes>& view, const std::type_identity_t<Sizes>& shape);
/// The distance between the runs along the last axis, if they are dense, evenly spaced and apart.
template <typename Sizes>
std::optional<typename Sizes::value_type> row_stride(const BasicView<Sizes>& view);
OpenView broadcast_view(const OpenView& view, const Dims& shape);
OpenView transposed_view(const OpenView& view, const Axes& order);
/// Adds to `offset` the bytes before the slice's first element.
OpenView sliced_view(const OpenView& view, const SliceAttrs& part, Dim& offset);

}  // namespace burnish
