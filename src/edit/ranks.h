#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "edit/scope.h"

namespace burnish::edit {

/// The number of axes of a graph's values, where it is declared or follows from common operators for every input.
class Ranks {
 public:
  /// `outer` is of the graph around the scope's, or null.
  Ranks(const Scope& scope, const Ranks* outer);
  std::optional<int64_t> of(const std::string& name) const;

 private:
  std::optional<int64_t> infer(const onnx::Node& node) const;
  std::optional<int64_t> count_of_axes(const onnx::Node& node) const;
  std::optional<int64_t> length_of(const std::string& vector) const;

  const Scope& scope_;
  const Ranks* outer_;
  std::unordered_map<std::string, int64_t> ranks_;
};

}  // namespace burnish::edit
