#pragma once

#include <unordered_set>
#include <vector>

#include "edit/evaluate.h"
#include "edit/heads/head.h"
#include "edit/scope.h"

namespace burnish::edit {

/// A constant operand with an entry for each class.
struct ClassTable {
  onnx::Node* node;
  size_t slot;
  Tensor entries;
  int64_t class_axis;
  /// What a new class gets; nothing for random weights.
  std::optional<double> initial;
};

/// The head of the main graph, after `lift_constants`.
class Classifier {
 public:
  /// Throws Error if the output does not come from a layer that can be replaced.
  Classifier(const Scope& scope, Evaluator& evaluator, const std::string& output);

  Head head() const;
  /// A layer's weights come first.
  const std::vector<ClassTable>& tables() const { return tables_; }
  /// The layers, and every node that depends on them.
  const std::vector<onnx::Node*>& nodes() const { return nodes_; }
  bool depends_on_layer(const std::string& value) const { return values_.contains(value); }
  /// Which of these sizes, of a value after the layer, is the count of classes.
  std::optional<size_t> class_axis_in(const Shape& sizes) const;

 private:
  void find_layers(const std::string& output);
  void collect_dependents();
  void add_layer_tables(onnx::Node& layer);
  void add_table(onnx::Node& node, size_t slot, double initial);

  const Scope& scope_;
  Evaluator& evaluator_;
  int64_t classes_ = 0;
  bool channels_first_ = false;
  Head::Activation activation_ = Head::Activation::None;
  std::vector<onnx::Node*> layers_;
  std::vector<ClassTable> tables_;
  std::vector<onnx::Node*> nodes_;
  std::unordered_set<std::string> values_;
};

}  // namespace burnish::edit
