#pragma once

#include <map>
#include <set>
#include <string>

#include "burnish/model.h"
#include "onnx/ml.h"

namespace burnish {

/// The inputs and outputs, by name, whose tensors stand for something other than numbers.
struct Boundary {
  explicit Boundary(const Model& model);

  std::set<std::string> strings;
  std::map<std::string, onnx::MapLayout> maps;
};

}  // namespace burnish
