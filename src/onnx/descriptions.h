// What a file says of itself and of its values, in fields that only ONNX Runtime's API asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::onnx {

struct Description {
  std::string domain;
  std::optional<int64_t> version;
  std::string of_model;
  std::string of_graph;
};

Description description_of(const Model& model);

/// As ONNX's operator schemas spell it, such as "seq(map(int64,tensor(float)))"; "" if the file gives none.
std::string type_text(const ValueInfo& value);

/// For each axis of a tensor, its standard meaning such as "DATA_BATCH", or "".
std::vector<std::string> denotations_of(const ValueInfo& value);

}  // namespace burnish::onnx
