// The activations that recurrent layers and fused operators have too.
#pragma once

#include "graph/ops.h"

namespace burnish::lower {

Value leaky_relu(Value x, float alpha);
Value thresholded_relu(Value x, float alpha);
Value hard_sigmoid(Value x, float alpha, float beta);
Value elu(Value x, float alpha);
Value swish(Value x, float alpha);
Value softsign(Value x);
Value softplus(Value x);

}  // namespace burnish::lower
