#pragma once

#include <memory>
#include <string>
#include <vector>

#include "burnish/compute.h"
#include "burnish/model.h"
#include "burnish/tensor.h"

namespace burnish {

/// One kernel's share of a run.
struct KernelProfile {
  std::string kernel;
  /// The ONNX node that it came from.
  std::string node;
  /// The device that ran it.
  std::string device;
  double seconds = 0;
  /// What the direct algorithm would compute, and the size of the operands.
  double flops = 0;
  double bytes = 0;
};

/// Runs a model. Safe from many threads at once, and after a fork.
class Session {
 public:
  /// Throws ModelError, naming everything in the model that cannot run.
  explicit Session(const Model& model, const ComputeOptions& options = {});

  /// The named outputs in that order; all of the model's if none is named.
  std::vector<Tensor> run(const TensorMap& feeds, const std::vector<std::string>& outputs = {}) const;
  /// Runs once, and times each kernel.
  std::vector<KernelProfile> profile(const TensorMap& feeds) const;
  const Model& model() const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace burnish
