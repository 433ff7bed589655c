// Operators that lay values out on a new image.
#include <algorithm>

#include "lower/arrays.h"
#include "lower/spatial.h"

namespace burnish::lower {
namespace {

Value lower_col2im(const Context& node) {
  const Value x = node.input(0, 3);
  const Shape sizes = node.host_integers(1);
  const Shape block = node.host_integers(2);
  const int64_t rank = std::ssize(sizes);
  require(rank >= 1 && block.size() == sizes.size(), "the image and the block must have the same number of axes");
  check_sizes(sizes);
  const Windows windows = explicit_windows(node, block);
  Shape padded;
  Shape entries = block;  // [block..., windows...]
  for (int64_t axis = 0; const Window& window : windows) {
    padded.push_back(window.pad_before + sizes[axis] + window.pad_after);
    entries.push_back(window.output_size(sizes[axis++]));
  }
  check_sizes(entries);
  const int64_t window_count = element_count(entries, rank, 2 * rank);
  require(x.dim(2) == window_count, "the image has {} blocks", window_count);
  const Value values = merge_axes(split_axis(x, 1, {-1, element_count(block)}), 2, 4);

  Value places = scalar(node.graph(), DType::Int64, 0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    places = places * static_cast<double>(padded[axis]) +
             positions(node.graph(), entries, axis) * static_cast<double>(windows[axis].dilation) +
             positions(node.graph(), entries, rank + axis) * static_cast<double>(windows[axis].stride);
  }
  const Value zeros = full(node.graph(), x.dtype(), {x.dim(0), values.dim(1), element_count(padded)}, 0);
  Value image = split_axis(scatter(zeros, flatten(places), values, 2, Combine::Sum), 2, padded);
  for (int64_t axis = 0; axis < rank; ++axis) image = slice(image, 2 + axis, windows[axis].pad_before, sizes[axis]);
  return image;
}

Value lower_center_crop_pad(const Context& node) {
  Value x = node.input(0);
  const Shape sizes = node.host_integers(1);
  const Axes axes = node.has("axes") ? normalize_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  require(sizes.size() == axes.size(), "it needs {} sizes", axes.size());
  check_sizes(sizes);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - x.dim(axes[i]);
    x = pad_axis(x, axes[i], growth / 2, growth - growth / 2, 0);
  }
  return x;
}

/// Whether every index, read as a position in a tensor of `shape`, lies in the window that it is said to come from.
bool lie_in_their_windows(const Context& node, Value indices, const Shape& shape, const Windows& windows) {
  if (element_count(shape) == 0) return false;
  const Shape strides = dense_strides(shape);
  Value strays = greater_equal(indices, static_cast<double>(element_count(shape)));
  for (int64_t axis = 2; const Window& window : windows) {
    const Value place = map(Fn::Rem, {indices / static_cast<double>(strides[axis]),
                                      scalar_like(indices, static_cast<double>(shape[axis]))});
    const Value start = positions(node.graph(), indices.shape(), axis++) * static_cast<double>(window.stride);
    const Value offset = place - start + static_cast<double>(window.pad_before);
    strays =
        logical_or(strays, logical_or(less(offset, 0.0), greater_equal(offset, static_cast<double>(window.span()))));
  }
  return node.host(sum(flatten(cast(strays, DType::Int64)), {0})).values<int64_t>()[0] == 0;
}

Value lower_max_unpool(const Context& node) {
  const Value x = node.input(0);
  const Value indices = cast(node.input(1), DType::Int64);
  require(indices.shape() == x.shape(), "it needs one index for each value");
  const Windows windows = explicit_windows(node, node.integers("kernel_shape"));
  require(windows.size() == spatial_sizes(x).size(), "the kernel must have {} axes", x.rank() - 2);
  Shape natural = x.shape();
  for (int64_t axis = 2; const Window& window : windows) {
    natural[axis] = (element_count({x.dim(axis), window.stride}) - window.stride) + window.span() - window.pad_before -
                    window.pad_after;
    ++axis;
  }
  Shape wanted = node.has_input(2) ? node.host_integers(2) : natural;
  require(wanted.size() == natural.size(), "output_shape must have {} entries", natural.size());
  std::copy_n(natural.begin(), 2, wanted.begin());

  // A MaxPool's indices count in the tensor that it read, which has the wanted shape. ONNX's own example counts them in
  // the natural shape, and pads afterwards. The indices show which is meant.
  const bool counts_naturally = wanted != natural && !lie_in_their_windows(node, indices, wanted, windows) &&
                                lie_in_their_windows(node, indices, natural, windows);
  const Shape& shape = counts_naturally ? natural : wanted;
  const Value zeros = full(node.graph(), x.dtype(), {element_count(shape)}, 0);
  Value y = reshape(scatter(zeros, flatten(indices), flatten(x), 0, Combine::Replace), shape);
  for (int64_t axis = 2; axis < x.rank(); ++axis) y = pad_axis(y, axis, 0, wanted[axis] - shape[axis], 0);
  return y;
}

const Family kPlacementFamily("Placement", {
                                               {"Col2Im", lower_col2im},
                                               {"CenterCropPad", lower_center_crop_pad},
                                               {"MaxUnpool", lower_max_unpool},
                                           });

}  // namespace
}  // namespace burnish::lower
