// Takes out of a loop the work that it would repeat.
#include <algorithm>
#include <map>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

/// Whether `longer` does all that `scan` does to the same operands, and stacks further values.
bool extends(const ScanAttrs& longer, const ScanAttrs& scan) {
  const Values& outputs = scan.body->outputs();
  const auto same = [](Value a, Value b) { return a.key() == b.key(); };
  return longer.carries == scan.carries && longer.sequences == scan.sequences && longer.reverse == scan.reverse &&
         longer.length.key() == scan.length.key() && longer.body->outputs().size() > outputs.size() &&
         std::equal(outputs.begin(), outputs.end(), longer.body->outputs().begin(), same);
}

constexpr int64_t kPanelColumns = 64;

/// [..., K, N] as [..., panels, K, width], padded with zeros.
Value as_panels(Value matrix) {
  const int64_t columns = matrix.dim(-1);
  const int64_t panels = ceil_div(columns, kPanelColumns);
  const int64_t width = round_up(ceil_div(columns, panels), 16);
  Dims after(matrix.rank(), 0);
  after.back() = panels * width - columns;
  Dims shape = matrix.shape();
  shape.back() = panels;
  shape.emplace_back(width);
  return move_axis(reshape(pad(matrix, Dims(matrix.rank(), 0), after, scalar_like(matrix, 0)), shape), -2, -3);
}

/// The body's products of a few changing rows with a matrix that is the same in each step but no constant.
std::vector<const Node*> products_with_invariants(const ScanAttrs& attrs) {
  constexpr int64_t kFewestWeights = 4096;
  constexpr int64_t kMostRows = 384;
  const Graph& body = *attrs.body;
  std::vector<bool> is_invariant(body.value_count());
  for (size_t i = attrs.carries + attrs.sequences; i < body.inputs().size(); ++i)
    is_invariant[body.inputs()[i].id()] = true;
  std::vector<const Node*> products;
  for (const Node* node : nodes_behind(body.outputs(), [](Value value) { return value.is(Op::Input); })) {
    // The last two would take only one share, if they were repeated outside.
    if (node->op == Op::Transpose || (!attrs.splits_invariants && (node->op == Op::Reshape || node->op == Op::Slice)))
      is_invariant[node->outputs[0].id()] = is_invariant[node->inputs[0].id()];
    if (node->op != Op::MatMul || !is_invariant[node->inputs[1].id()]) continue;
    const Value a = node->inputs[0];
    const Value b = node->inputs[1];
    if (b.dtype() == DType::Float32 && !b.shape().is_open() && b.dim(-1) * b.dim(-2) >= kFewestWeights &&
        a.rank() == b.rank() && (a.dim(-2).is_open() || a.dim(-2) <= kMostRows))
      products.push_back(node);
  }
  return products;
}

Values scan_with_panels(Graph& graph, ScanAttrs attrs, Values operands, const std::vector<const Node*>& products) {
  const Graph& old = *attrs.body;
  Rewriter outside(old, graph);
  for (size_t i = attrs.carries + attrs.sequences; i < operands.size(); ++i) outside.bind(old.inputs()[i], operands[i]);
  const auto body = std::make_shared<Graph>(old.folder());
  body->set_origin(old.origin());
  Rewriter inside(old, *body);
  inside.copy_inputs();
  std::map<const Node*, Value> panels_of;
  for (const Node* product : products) {
    operands.push_back(as_panels(outside.copy({product->inputs[1]})[0]));
    Dims shape = operands.back().shape();
    if (attrs.splits_invariants) shape[0] = shape[0] / attrs.shares;
    panels_of[product] = body->input("", DType::Float32, shape);
  }
  body->set_outputs(inside.copy(old.outputs(), [&](const Node& node, const Values& in) -> Values {
    if (!panels_of.contains(&node)) return {};
    const Value panels = panels_of[&node];
    Dims shape = node.outputs[0].shape();
    const Dim columns = std::exchange(shape.back(), panels.dim(-3) * panels.dim(-1));
    return {slice(reshape(move_axis(matmul(unsqueeze(in[0], -3), panels), -3, -2), shape), -1, 0, columns)};
  }));
  attrs.body = body;
  return graph.add(Op::Scan, attrs, operands);
}

}  // namespace

GraphPtr merge_scans(const Graph& graph) {
  // By their operands: the one that stacks the most.
  std::map<std::vector<int>, const ScanAttrs*> longest;
  const auto entry_of = [&](const Node& node) -> const ScanAttrs*& {
    std::vector<int> ids;
    for (const Value input : node.inputs) ids.push_back(input.id());
    return longest.try_emplace(ids, &node.attrs<ScanAttrs>()).first->second;
  };
  bool merges = false;
  for (const Node* node : nodes_behind(graph.outputs(), [](Value) { return false; })) {
    if (node->op != Op::Scan || !extends(node->attrs<ScanAttrs>(), *entry_of(*node))) continue;
    entry_of(*node) = &node->attrs<ScanAttrs>();
    merges = true;
  }
  if (!merges) return nullptr;
  return rewrite(graph, [&](Graph& target, const Node& node, const Values& operands) {
    const bool gives_way = node.op == Op::Scan && extends(*entry_of(node), node.attrs<ScanAttrs>());
    return gives_way ? target.add(Op::Scan, *entry_of(node), operands) : Values();
  });
}

GraphPtr pack_scan_weights(const Graph& graph) {
  constexpr int64_t kFewestSteps = 4;
  if (std::ranges::find(graph.nodes(), Op::Scan, &Node::op) == graph.nodes().end()) return nullptr;
  return rewrite(graph, [](Graph& target, const Node& node, const Values& operands) {
    if (node.op != Op::Scan) return Values();
    const auto& attrs = node.attrs<ScanAttrs>();
    if (!attrs.length.is_open() && attrs.length < kFewestSteps) return Values();
    const std::vector<const Node*> products = products_with_invariants(attrs);
    return products.empty() ? Values() : scan_with_panels(target, attrs, operands, products);
  });
}

}  // namespace burnish::passes
