#include "burnish/fold.h"

#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "kernels/fold_batch_norm.h"

namespace burnish {
namespace {

kernels::FoldShape fold_shape(const Shape& shape, const FoldOptions& options) {
  if (options.kind == FoldKind::Conv) {
    require(shape.size() == 3 || shape.size() == 4,
            "the weights have the shape {}; a convolution's have four axes, or three for one output channel",
            to_string(shape));
    return {1, shape.size() == 4 ? shape[0] : 1, element_count(shape, shape.size() - 3, shape.size())};
  }
  require(shape.size() == 3, "the weights have the shape {}; reshape depthwise weights to [C, H, W] or [H, W, C]",
          to_string(shape));
  if (options.layout == FoldLayout::NCHW) return {1, shape[0], shape[1] * shape[2]};
  return {shape[0] * shape[1], shape[2], 1};
}

void check_types(const Tensor& weights, const kernels::BatchNormParameters& parameters) {
  const DType dtype = weights.dtype();
  require(weights && (dtype == DType::Float32 || dtype == DType::Float16),
          "the weights are {}; give a float32 or float16 tensor", weights ? name_of(dtype) : "missing");
  const std::pair<const char*, const Tensor&> vectors[] = {{"the mean", parameters.mean},
                                                           {"the variance", parameters.variance},
                                                           {"the bias", parameters.bias},
                                                           {"gamma", parameters.gamma},
                                                           {"beta", parameters.beta}};
  for (const auto& [name, vector] : vectors) {
    require(!vector || vector.dtype() == dtype, "{} is {} but the weights are {}; convert them all to one type", name,
            name_of(vector.dtype()), name_of(dtype));
  }
}

}  // namespace

FoldedWeights fuse_batch_norm(Tensor weights, const Tensor& mean, const Tensor& variance, const FoldOptions& options) {
  const kernels::BatchNormParameters parameters{mean,          variance,     options.bias,
                                                options.gamma, options.beta, options.epsilon};
  check_types(weights, parameters);
  const kernels::FoldShape shape = fold_shape(weights.shape(), options);
  require(options.device == "cpu", "cannot fold on the device \"{}\"; use \"cpu\"", options.device);

  ThreadPool pool(options.threads);
  FoldedWeights folded{options.in_place ? weights : uninitialized_tensor(weights.dtype(), weights.shape())};
  folded.bias = kernels::fold_batch_norm(weights, shape, parameters, folded.weights, pool);
  if (options.in_place && options.bias) {
    Tensor bias = options.bias;
    std::memcpy(bias.data(), folded.bias.data(), bias.bytes());
    folded.bias = bias;
  }
  return folded;
}

}  // namespace burnish
