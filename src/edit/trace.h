#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/staged_run.h"
#include "onnx/model.h"

namespace burnish::edit {

/// One run of a model, in which any value of the main graph can be looked at.
class Trace {
 public:
  Trace(const onnx::Model& model, TensorMap feeds);

  /// Absent for a name that is no tensor's.
  Value value(const std::string& name) const { return values_.contains(name) ? values_.at(name) : Value(); }
  /// Empty for a scalar, and for a name that is no tensor's.
  Shape shape(const std::string& name) const;
  bool is_float(const std::string& name) const;
  /// As float32. Each call runs the model.
  std::vector<Tensor> values(const std::vector<std::string>& names);

 private:
  lower::Lowerer lowerer_;
  std::shared_ptr<Runtime> runtime_;
  engine::PlanCache programs_{8};
  GraphPtr graph_;
  TensorMap feeds_;
  engine::StagedRun stages_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace burnish::edit
