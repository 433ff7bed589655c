// Checks of how a model's nodes and functions refer to each other. All throw ModelError.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "onnx/model.h"

namespace burnish::lower {

/// A node's name, or else that of its first output.
std::string_view label_of(const onnx::Node& node);

/// Each node after those that it reads from, and otherwise in the file's order. Refuses a cycle.
std::vector<const onnx::Node*> running_order(const std::vector<onnx::Node>& nodes);

/// A model's own functions.
class Functions {
 public:
  /// Refuses recursion, and a model that is too deep or too large once they are inlined, without inlining them.
  explicit Functions(const onnx::Model& model);

  /// The function that a node calls, or null.
  const onnx::Function* called_by(const onnx::Node& node) const;

 private:
  int64_t inlined_size(const std::vector<onnx::Node>& nodes, int depth);
  int64_t inlined_size(const onnx::Function& function, int depth);

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const onnx::Function*> by_name_;
  /// -1 while a function is being measured.
  std::map<const onnx::Function*, int64_t> sizes_;
};

/// Names and attributes up to this size are part of an ordinary node.
constexpr size_t kBytesOfNode = 1024;

/// What a node counts for against kMaxNodes: more than 1 if it has very many names, or very long ones.
int64_t size_in_nodes(const onnx::Node& node);

void check_limits(int64_t nodes, int depth);

}  // namespace burnish::lower
