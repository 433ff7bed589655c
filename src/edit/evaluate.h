// Computes what a model computes from its stored tensors alone.
#pragma once

#include <memory>
#include <vector>

#include "edit/scope.h"
#include "onnx/model.h"
#include "runtime/program.h"

namespace burnish::edit {

class Evaluator {
 public:
  explicit Evaluator(const Scope& scope) : scope_(scope) {}

  /// The node's outputs for these operands. None if they would take over `max_bytes`, if they are random, or if burnish
  /// cannot compute them.
  std::vector<Tensor> run(const onnx::Node& node, const std::vector<Tensor>& operands, size_t max_bytes);

  /// The contents of a stored tensor, or of what a few nodes of the scope's graph make of stored tensors; else absent.
  Tensor value_of(const std::string& name) { return value_of(name, 0); }

 private:
  Tensor value_of(const std::string& name, int depth);

  const Scope& scope_;
  std::shared_ptr<Runtime> runtime_;
  std::unordered_map<std::string, Tensor> known_;
};

}  // namespace burnish::edit
