// For a device that normalizes only rows: each group is transposed into a row, and back.
#include <algorithm>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

bool has_groups(const Node& node) {
  return (node.op == Op::LayerNorm || node.op == Op::LayerNormGrad) && node.attrs<NormAttrs>().groups > 0;
}

Values expand_group_norm(const Node& node, const Values& in) {
  const auto& attrs = node.attrs<NormAttrs>();
  const Value x = in[node.op == Op::LayerNorm ? 0 : 1];
  const Dim pixels = element_count(x.shape(), 1, x.rank() - 1);
  const Dims split{x.dim(0), pixels, attrs.groups, x.dim(-1) / attrs.groups};
  const auto as_rows = [&](Value image) {
    return reshape(transpose(reshape(image, split), {0, 2, 3, 1}), {split[0], split[2], split[3] * pixels});
  };
  const auto as_image = [&](Value rows) {
    return reshape(transpose(reshape(rows, {split[0], split[2], split[3], pixels}), {0, 3, 1, 2}), x.shape());
  };
  const Value normalized = as_image(layer_norm(as_rows(x), {}, {}, attrs.epsilon));
  if (node.op == Op::LayerNorm) {
    const Value scaled = in[1] ? normalized * in[1] : normalized;
    return {in[2] ? scaled + in[2] : scaled};
  }
  const Value dy = in[0];
  const Value dx = as_image(
      x.graph().add(Op::LayerNormGrad, NormAttrs{attrs.epsilon}, {as_rows(in[2] ? dy * in[2] : dy), as_rows(x)})[0]);
  const auto by_channel = [&](Value terms) { return reshape(sum(terms, axis_range(0, x.rank() - 1)), {x.dim(-1)}); };
  return {in[3] ? dx + in[3] : dx, by_channel(dy * normalized), by_channel(dy)};
}

}  // namespace

GraphPtr expand_group_norms(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), has_groups)) return nullptr;
  return rewrite(graph, [](Graph&, const Node& node, const Values& operands) {
    return has_groups(node) ? expand_group_norm(node, operands) : Values();
  });
}

}  // namespace burnish::passes
