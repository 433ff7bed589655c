// Each `match_` function looks at a freshly built value and its history, and returns a better form of it or nothing.
#pragma once

#include "base/function_ref.h"
#include "graph/graph.h"

namespace burnish::passes {

/// value = factor · base
struct Scaled {
  Value base;
  double factor = 1;
};

/// Takes off one multiplication or division by a number, if there is one.
std::optional<Scaled> peel_factor(Value value);
/// Takes off all of them.
Scaled peel_factors(Value value);

/// Whether a constant is the wanted one, but for its rounding to float32.
bool is_about(double value, double wanted);

/// `value` as a vector along the last axis of `like`, if broadcasting against `like` makes it one.
Value as_channel_vector(Value value, Value like);

/// Whether a vector is stored, or computed from stored vectors alone, and so is the same for all samples.
bool is_parameter(Value vector);

/// x·sigmoid(x), both forms of Gelu, and hard-swish.
Value match_activation(Value value);
/// A layer norm or RMS norm from means and a square root, its scale and bias, and a softmax from exponentials.
Value match_norm(Value value);
Value match_attention(Value value);
/// Moves a per-channel scale into the weights before it, and merges biases, unless `is_shared` says that others read
/// the value that would go.
Value match_weight_scale(Value value, FunctionRef<bool(Value)> is_shared);
/// A convolution that does the zero padding before it by itself.
Value match_padded_conv(Value value);

}  // namespace burnish::passes
