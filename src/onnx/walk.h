// Visits the parts of a model, constant or not, at any depth.
#pragma once

#include "onnx/model.h"

namespace burnish::onnx {

/// The graphs in the node's own attributes.
template <typename NodeType, typename Visit>
void for_each_subgraph(NodeType& node, const Visit& visit) {
  for (auto& attribute : node.attributes) {
    for (auto& graph : attribute.graphs) visit(graph);
  }
}

/// The graph itself, and then all graphs inside it.
template <typename GraphType, typename Visit>
void for_each_graph(GraphType& graph, const Visit& visit) {
  visit(graph);
  for (auto& node : graph.nodes) {
    for_each_subgraph(node, [&](auto& inner) { for_each_graph(inner, visit); });
  }
}

template <typename GraphType, typename Visit>
void for_each_node(GraphType& graph, const Visit& visit) {
  for_each_graph(graph, [&](auto& inner) {
    for (auto& node : inner.nodes) visit(node);
  });
}

}  // namespace burnish::onnx
