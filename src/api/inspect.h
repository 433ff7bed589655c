#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "burnish/model.h"

namespace burnish {

/// A stored tensor that has a gradient and is no weight, unless `unfreeze` names it.
struct FixedTensor {
  TensorInfo tensor;
  std::string reason;
};

/// What a model holds, and what burnish can do with it.
struct Inspection {
  std::int64_t ir_version = 0;
  /// Of the default domain.
  std::int64_t opset = 0;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// How often each operator occurs, in subgraphs too. One of another domain is named "domain.Operator".
  std::map<std::string, std::int64_t> operators;
  /// The tensors that training may change, under the names that `freeze` matches, in the types that the file has.
  std::vector<TensorInfo> weights;
  std::vector<FixedTensor> fixed;
  /// One line for each obstacle; empty if there is none.
  std::vector<std::string> cannot_run;
  std::vector<std::string> cannot_train;
};

/// As `Model::load`, but it reads no large tensor, so the model need not fit into the memory.
Model load_to_inspect(const std::filesystem::path& path);

/// Also works on a model that cannot run.
Inspection inspect(const Model& model);

struct ModelSize {
  /// Those of subgraphs included.
  std::int64_t nodes = 0;
  /// Of the binary file and its external data.
  std::int64_t bytes = 0;
};

ModelSize measure(const Model& model);

}  // namespace burnish
