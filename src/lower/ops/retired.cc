// Operators that were experimental in the first opsets and then withdrawn. Old model zoos still hold them.
#include "lower/arrays.h"
#include "lower/operator.h"
#include "lower/ops/activations.h"

namespace burnish::lower {
namespace {

Value lower_affine(const Context& node) { return node.input(0) * node.real("alpha", 1) + node.real("beta", 0); }
Value lower_scale(const Context& node) { return node.input(0) * node.real("scale", 1); }
Value lower_scaled_tanh(const Context& node) { return tanh(node.input(0) * node.real("beta")) * node.real("alpha"); }

Value lower_parametric_softplus(const Context& node) {
  return softplus(node.input(0) * node.real("beta")) * node.real("alpha");
}

Value lower_image_scaler(const Context& node) {
  const Value x = node.input(0, 4);
  const Value scaled = x * node.real("scale", 1);
  const std::vector<float>& bias = node.reals("bias");
  if (bias.empty()) return scaled;
  require(std::ssize(bias) == x.dim(1), "it needs one bias for each channel");
  return scaled + table(node.graph(), x.dtype(), {x.dim(1), 1, 1}, {bias.begin(), bias.end()});
}

/// The border is left, top, right and bottom; `scale` may give the height and the width instead of the last two.
Value lower_crop(const Context& node) {
  const Value x = node.input(0, 4);
  const Shape& border = node.integers("border");
  const Shape& size = node.integers("scale");
  require(border.size() == 4 && (size.empty() || size.size() == 2), "it needs four borders, and two sizes or none");
  for (const int64_t width : border) check_sizes({width});
  const Value rows = slice(x, 2, border[1], size.empty() ? x.dim(2) - border[1] - border[3] : Dim(size[0]));
  return slice(rows, 3, border[0], size.empty() ? x.dim(3) - border[0] - border[2] : Dim(size[1]));
}

const Family kRetiredFamily("Withdrawn from the first opsets", {
                                                                   {"Affine", lower_affine},
                                                                   {"Scale", lower_scale},
                                                                   {"ScaledTanh", lower_scaled_tanh},
                                                                   {"ParametricSoftplus", lower_parametric_softplus},
                                                                   {"ImageScaler", lower_image_scaler},
                                                                   {"Crop", lower_crop},
                                                               });

}  // namespace
}  // namespace burnish::lower
