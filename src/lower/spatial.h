// Sliding windows over the axes of [N, C, ...] that follow the channels.
#pragma once

#include <vector>

#include "lower/operator.h"

namespace burnish::lower {

using Windows = std::vector<Window>;

/// The sizes of the axes after the first two, of which there must be some.
Dims spatial_sizes(Value x);
inline Value channels_last(Value x) { return move_axis(x, 1, -1); }
inline Value channels_first(Value x) { return move_axis(x, -1, 1); }

enum class AutoPad { NotSet, Valid, SameUpper, SameLower };
AutoPad auto_pad(const NodeInfo& node);

/// The spatial sizes of the filters, with which the attribute kernel_shape must agree.
Shape kernel_of(const Context& node, Value x, Value filters);
/// The windows of a kernel, from the attributes strides, dilations and pads.
Windows explicit_windows(const Context& node, const Shape& kernel);
/// The same over an input of `sizes`, with auto_pad and ceil_mode applied.
Windows read_windows(const Context& node, const Shape& kernel, const Dims& sizes);

/// Refuses a kernel that is too large to spell out position by position.
void check_tap_count(const Windows& windows);
/// For each position in a window along one axis, what it meets in each of the windows.
Values axis_taps(Value x, int64_t axis, const Window& window, double fill);
/// For each position in the kernel, in row-major order, what it meets in each window: [N, C, windows...].
Values window_taps(Value x, const Windows& windows, double fill);

/// ONNX's Conv with the node's attributes, for any number of spatial axes. `bias` may be absent. Float32 is quick;
/// other types are computed by matmul.
Value convolve(const Context& node, Value x, Value filters, Value bias);
Value convolve(Value x, Value filters, Value bias, const Windows& windows, int64_t groups);

/// ONNX's MaxPool and AveragePool with the node's attributes.
Value max_pool(const Context& node, Value x);
Value average_pool(const Context& node, Value x);

/// ConvInteger's int32 sums. The filters have one zero point, or one each.
Value convolve_bytes(const Context& node, Value x, Value x_zero, Value filters, Value filter_zeros);

}  // namespace burnish::lower
