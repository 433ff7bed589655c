#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/function_ref.h"
#include "base/name_map.h"
#include "onnx/model.h"

namespace burnish::edit {

/// The names that a node reads, those that its subgraphs read included.
void for_each_read(const onnx::Node& node, FunctionRef<void(const std::string& name)> visit);

/// The names that the graph itself gives values: its inputs, its initializers and its nodes' outputs.
void for_each_definition(const onnx::Graph& graph, FunctionRef<void(const std::string& name)> visit);

/// Wherever a value is defined or read, in the graphs inside too.
void rename_values(onnx::Graph& graph, FunctionRef<std::string(const std::string& name)> new_name);

/// An index of one graph, kept up to date by the edits that go through it. It holds pointers to the nodes, so none may
/// be added or erased while it lives: `remove` only empties one, and `finalize` sweeps those away.
class Scope {
 public:
  /// The main graph's.
  explicit Scope(onnx::Model& model);
  Scope(onnx::Graph& graph, const Scope& outer);

  const onnx::Model& model() const { return model_; }
  onnx::Graph& graph() const { return graph_; }
  /// Null for the main graph.
  const Scope* outer() const { return outer_; }

  bool defines(const std::string& name) const;
  /// The initializer that the name means here, of this graph or one around it. Null if there is none, if a caller is
  /// meant to override it, or if it is sparse or of a type that a Tensor cannot hold.
  const onnx::StoredTensor* stored(const std::string& name) const;
  /// A node of this graph, or null.
  onnx::Node* producer(const std::string& name) const;
  /// How often nodes, subgraphs and the graph's outputs read it.
  int reads(const std::string& name) const;
  /// Whether it is an initializer, of this graph or one around it, that only one operand reads.
  bool is_private(const std::string& name) const;

  /// A name that the model does not use yet.
  std::string fresh_name(const std::string& stem) const;
  void add_initializer(onnx::StoredTensor tensor);
  /// Makes an operand this tensor: under its old name if nothing else reads that, else under one made from `stem`.
  void set_operand(onnx::Node& node, size_t slot, Tensor tensor, const std::string& stem);
  /// Makes `node` produce the first output of `reader`, the only reader of its own, and removes `reader`.
  void absorb(onnx::Node& node, onnx::Node& reader);
  void remove(onnx::Node& node);

 private:
  /// What the graph says of a name.
  struct Entry {
    onnx::Node* producer = nullptr;
    /// Its place among the initializers, or -1.
    int initializer = -1;
    int reads = 0;
    bool is_input = false;
    bool is_open_input = false;

    bool is_defined() const { return is_input || initializer >= 0 || producer != nullptr; }
  };

  void index();
  const Entry& entry_of(const std::string& name) const;

  const onnx::Model& model_;
  onnx::Graph& graph_;
  const Scope* outer_ = nullptr;
  std::shared_ptr<NameMap<bool>> used_names_;
  NameMap<Entry> entries_;
};

/// Each graph before the graphs inside it.
void for_each_scope(onnx::Model& model, FunctionRef<void(Scope& scope)> visit);

}  // namespace burnish::edit
