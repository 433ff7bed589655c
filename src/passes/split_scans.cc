// Gives each thread its own samples or direction of a recurrent layer, so that no thread waits for another within a
// step.
#include <algorithm>
#include <functional>

#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

/// Finds whether a body computes each row, along axis 0 of its carries and entries, without the other rows.
/// With `splits_invariants`, each row has invariants of its own.
class RowAnalysis {
 public:
  explicit RowAnalysis(const ScanAttrs& attrs) : has_rows_(attrs.body->value_count()) {
    const Graph& body = *attrs.body;
    const size_t count = attrs.splits_invariants ? body.inputs().size() : attrs.carries + attrs.sequences;
    for (size_t i = 0; i < count; ++i) {
      const Value input = body.inputs()[i];
      if (input.rank() < 2 || input.shape().is_open() || (i > 0 && input.dim(0) != rows_)) return;
      rows_ = input.dim(0);
      has_rows_[input.id()] = true;
    }
    for (const Node* node : nodes_behind(body.outputs(), [](Value value) { return value.is(Op::Input); })) {
      if (std::ranges::none_of(node->inputs, [this](Value input) { return has_rows(input); })) continue;
      if (!keeps_rows_apart(*node)) return;
      has_rows_[node->outputs[0].id()] = true;
      if (node->op == Op::MatMul && !has_rows(node->inputs[1])) weights_ += node->inputs[1].size();
    }
    are_apart_ = std::ranges::all_of(body.outputs(), [this](Value output) { return has_rows(output); });
  }

  bool has_rows(Value value) const { return value && has_rows_[value.id()]; }

  /// Into how many shares to cut the rows. Each share reads the common weights at each step, which takes many rows to
  /// repay.
  int shares(int64_t cached_floats, int threads) const {
    for (int count = threads; are_apart_ && 2 * count > threads; --count) {
      if (rows_ >= count && rows_ % count == 0) return 2 * weights_ <= cached_floats * (rows_ / count) ? count : 1;
    }
    return 1;
  }

 private:
  bool keeps_rows_apart(const Node& node) const {
    const Value result = node.outputs[0];
    if (node.outputs.size() > 1 || result.rank() < 2 || result.shape().is_open() || result.dim(0) != rows_)
      return false;
    const auto is_aligned = [&](Value input) { return has_rows(input) && input.rank() == result.rank(); };
    const auto is_shared = [&](Value input) {
      return !input ||
             (!has_rows(input) && !input.shape().is_open() && (input.rank() < result.rank() || input.dim(0) == 1));
    };
    switch (node.op) {
      case Op::Map:
        return std::ranges::all_of(node.inputs, [&](Value input) { return is_aligned(input) || is_shared(input); });
      case Op::MatMul:
        return is_aligned(node.inputs[0]) &&
               (result.rank() > 2 ? is_aligned(node.inputs[1])
                                  : !has_rows(node.inputs[1]) && !node.inputs[1].shape().is_open()) &&
               std::all_of(node.inputs.begin() + 2, node.inputs.end(), std::logical_not());
      case Op::Transpose: return node.attrs<AxesAttrs>().axes[0] == 0;
      case Op::Slice: return node.attrs<SliceAttrs>().steps[0] == 1;
      case Op::Concat: return node.attrs<AxisAttrs>().axis > 0 && std::ranges::all_of(node.inputs, is_aligned);
      default: return false;
    }
  }

  std::vector<bool> has_rows_;
  int64_t rows_ = 0;
  int64_t weights_ = 0;
  bool are_apart_ = false;
};

GraphPtr body_of_a_share(const Graph& whole, const RowAnalysis& analysis, int shares) {
  const auto shape_of = [&](Value value) {
    Dims shape = value.shape();
    if (analysis.has_rows(value)) shape[0] = shape[0] / shares;
    return shape;
  };
  auto body = std::make_shared<Graph>(whole.folder());
  body->set_origin(whole.origin());
  Rewriter rewriter(whole, *body);
  for (const Value input : whole.inputs()) rewriter.bind(input, body->input("", input.dtype(), shape_of(input)));
  body->set_outputs(rewriter.copy(whole.outputs(), [&](const Node& node, const Values& operands) {
    if (node.op != Op::Slice) return Values();
    SliceAttrs attrs = node.attrs<SliceAttrs>();
    attrs.shape = shape_of(node.outputs[0]);
    return body->add(Op::Slice, attrs, operands);
  }));
  return body;
}

}  // namespace

GraphPtr split_scans(const Graph& graph, int64_t cached_floats, int threads) {
  if (threads == 1 || std::ranges::find(graph.nodes(), Op::Scan, &Node::op) == graph.nodes().end()) return nullptr;
  return rewrite(graph, [&](Graph& target, const Node& node, const Values& operands) {
    if (node.op != Op::Scan) return Values();
    ScanAttrs attrs = node.attrs<ScanAttrs>();
    // A layer's directions come before its samples.
    attrs.splits_invariants = attrs.carries > 0 && operands[0].rank() == 3;
    const RowAnalysis analysis(attrs);
    attrs.shares = analysis.shares(cached_floats, threads);
    if (attrs.shares == 1) return Values();
    attrs.body = body_of_a_share(*attrs.body, analysis, attrs.shares);
    return target.add(Op::Scan, attrs, operands);
  });
}

}  // namespace burnish::passes
