#pragma once

#include <memory>
#include <string>
#include <vector>

#include "burnish/compute.h"
#include "burnish/model.h"
#include "burnish/tensor.h"

namespace burnish {

/// Runs a model. Safe from many threads at once, and after a fork.
class Session {
 public:
  /// Throws ModelError, naming everything in the model that cannot run.
  explicit Session(const Model& model, const ComputeOptions& options = {});

  /// The named outputs in that order; all of the model's if none is named.
  std::vector<Tensor> run(const TensorMap& feeds, const std::vector<std::string>& outputs = {}) const;
  const Model& model() const;

 private:
  friend struct SessionAccess;
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace burnish
