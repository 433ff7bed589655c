#pragma once

#include <memory>
#include <string>

#include "base/function_ref.h"
#include "burnish/model.h"
#include "data/dataset.h"

namespace burnish::recipe {

constexpr const char* kTargetName = "target";

/// Checks the arrays against the model's inputs. `origin` names them in messages.
std::shared_ptr<data::Dataset> array_dataset(const TensorMap& arrays, const Model& model, const std::string& origin);

/// Reads those arrays of an .npz file that `array_dataset` wants.
TensorMap read_arrays(const std::filesystem::path& path, const Model& model);

struct ArrayStatistics {
  double least = 0;
  double greatest = 0;
  double sum = 0;
  bool all_whole = true;
};

ArrayStatistics statistics_of(const Tensor& array);

/// Calls `visit` with the elements, whatever their type, a block at a time.
void visit_blocks(const Tensor& array, FunctionRef<void(std::span<const double> block, int64_t first)> visit);

}  // namespace burnish::recipe
