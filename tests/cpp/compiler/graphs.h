#pragma once

#include "engine/compile.h"
#include "graph/ops.h"
#include "support/reference.h"
#include "support/tensors.h"

namespace burnish::testing {

/// A graph under construction, with a random tensor for each input.
struct Sample {
  GraphPtr graph = engine::new_graph();
  std::vector<Tensor> feeds;
  unsigned seed = 0;

  Value input(const Shape& shape) {
    feeds.push_back(random_tensor(shape, ++seed));
    return graph->input("", DType::Float32, shape);
  }
  Value constant(const Shape& shape) { return graph->constant(random_tensor(shape, ++seed)); }

  void expect_same_results(const std::vector<Tensor>& got, double tolerance) const {
    const std::vector<Tensor> want = reference_run(*graph, feeds);
    ASSERT_EQ(got.size(), want.size());
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(is_close(got[i], want[i], tolerance)) << "output " << i;
  }
};

/// How many nodes of this kind run each time.
inline int count(const Graph& graph, Op op) {
  const std::vector<bool> needed = needed_nodes(graph, graph.outputs());
  int total = 0;
  for (const Node& node : graph.nodes()) total += needed[node.id] && !node.is_constant && node.op == op;
  return total;
}

}  // namespace burnish::testing
