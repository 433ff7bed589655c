// What exporters reveal about the tensors that they store: PyTorch's two exporters, and Paddle's.
#pragma once

#include <string>
#include <unordered_map>

#include "onnx/model.h"

namespace burnish::edit {

enum class Provenance {
  Unknown,
  Parameter,
  /// A buffer, a constant, or what the exporter computed from only those.
  NoParameter,
  /// Computed by the exporter from at least one parameter.
  FromParameter,
};

/// The record of parameters and buffers that `torch.onnx.export(dynamo=True)` leaves in a file. Empty for other files.
class ExportRecord {
 public:
  explicit ExportRecord(const onnx::Model& model);

  bool is_present() const { return !provenances_.empty(); }
  Provenance provenance(const std::string& tensor) const;
  /// The name of the parameter that PyTorch passed to a node as this operand; "" if the node's notes name none.
  std::string parameter_of(const onnx::Node& node, size_t slot) const;

 private:
  void read_signature(std::string_view signature);

  std::unordered_map<std::string, Provenance> provenances_;
  /// By the names that they have in the nodes' notes.
  std::unordered_map<std::string, std::string> parameters_;
};

/// The TorchScript exporter names a parameter or buffer by its path of attributes, such as "blocks.0.gamma". Any other
/// value is named for the node that makes or reads it, and keeps that name when a simplifier stores it.
bool is_attribute_path(std::string_view name);
bool is_named_for_constant_node(std::string_view name);
bool is_named_for_node(std::string_view name);

/// Such as "conv2d_0.w_0".
bool is_paddle_parameter(std::string_view name);

}  // namespace burnish::edit
