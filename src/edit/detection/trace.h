#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/staged_run.h"
#include "onnx/model.h"

namespace burnish::edit {

struct ImageInput {
  std::string name;
  bool channels_last = false;

  int64_t height(const Shape& shape) const { return shape[channels_last ? 1 : 2]; }
  int64_t width(const Shape& shape) const { return shape[channels_last ? 2 : 3]; }
};

/// The first input with four axes, of which one counts colors.
std::optional<ImageInput> find_image_input(const onnx::Model& model);

/// One run of a model, in which any value of the main graph can be looked at.
class Trace {
 public:
  Trace(const onnx::Model& model, TensorMap feeds);
  /// On a made-up image.
  Trace(const onnx::Model& model, const ImageInput& image);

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
