#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "edit/scope.h"
#include "edit/weights/roles.h"

namespace burnish::edit {

onnx::Attribute integer_valued(std::string name, int64_t value);
onnx::Attribute list_valued(std::string name, std::vector<int64_t> values);
onnx::Attribute real_valued(std::string name, float value);
onnx::Attribute text_valued(std::string name, std::string value);

/// The nodes and tensors that an edit adds to a scope's graph. Each gets a fresh name, which is made from `stem`.
class NewNodes {
 public:
  explicit NewNodes(Scope& scope) : scope_(scope) {}

  /// The node stays where it is until `finish`.
  onnx::Node& add(onnx::Node node);
  /// These three return the name of the result.
  std::string add(const std::string& stem, std::string op, std::vector<std::string> inputs,
                  std::vector<onnx::Attribute> attributes = {});
  std::string cast(const std::string& stem, const std::string& value, DType dtype);
  std::string store(const std::string& stem, Tensor values, std::optional<Role> role = std::nullopt);
  /// A node that reads the result of `layer`, and takes over that result's name.
  onnx::Node& add_after(onnx::Node& layer, std::string op);

  /// Appends the nodes to the graph, which then may need `sort_nodes`. That ends the use of the scope.
  void finish();

 private:
  Scope& scope_;
  std::deque<onnx::Node> nodes_;
};

}  // namespace burnish::edit
