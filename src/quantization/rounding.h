// Chooses a layer's integer weights, so that it gives from its quantized inputs what the float layer gave from its own.
#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "engine/staged_run.h"
#include "quantization/network.h"

namespace burnish::quantization {

struct RoundedLayer {
  /// int8, laid out as Layer::weights.
  Tensor weights;
  /// For each output.
  std::vector<float> scales, bias;
};

class Rounder {
 public:
  explicit Rounder(ThreadPool& pool);

  /// How many places of the layer it can use.
  static int64_t places_for(const Layer& layer);
  /// The inputs are the layer's in the float model and in the quantized one, run by run.
  RoundedLayer round(const Network& network, const Layer& layer, const std::vector<Tensor>& original,
                     const std::vector<Tensor>& quantized, float input_scale);

 private:
  Tensor compute(const std::vector<Tensor>& operands, FunctionRef<Value(const Values&)> formula);

  ThreadPool& pool_;
  std::shared_ptr<Runtime> runtime_;
  engine::PlanCache programs_{8};
};

}  // namespace burnish::quantization
