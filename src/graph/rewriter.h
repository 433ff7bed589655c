#pragma once

#include "base/function_ref.h"
#include "graph/graph.h"

namespace burnish {

/// Copies values from one graph into another, remembering what became of each.
class Rewriter {
 public:
  Rewriter(const Graph& source, Graph& target) : source_(source), target_(target) {}

  /// What `old` became; absent if it is absent or was not reached.
  Value operator[](Value old) const;
  Values operator[](const Values& old) const;
  void bind(Value old, Value replacement);
  /// Gives the target the inputs of the source, and binds them.
  void copy_inputs();

  /// Returns the node's new results, given its new operands; or nothing, to have it copied as it is.
  using Rule = FunctionRef<Values(const Node& old, const Values& operands)>;
  /// Visits, in order, each node that `roots` need and that has no binding yet. Returns what the roots became.
  Values copy(const Values& roots, Rule rule);
  Values copy(const Values& roots);

 private:
  const Graph& source_;
  Graph& target_;
  /// By id.
  KeyMap<Value> replacements_;
};

/// A new graph with the same inputs and the rewritten outputs. Nodes that no output needs are left behind.
GraphPtr rewrite(const Graph& source, FunctionRef<Values(Graph& target, const Node& old, const Values& operands)> rule);

/// Adds the computation of `callee` to the graph `target`, with `arguments` for its inputs.
Values inline_graph(const Graph& callee, Graph& target, const Values& arguments);

}  // namespace burnish
