#include "autodiff/autodiff.h"

#include <algorithm>

#include "autodiff/activity.h"
#include "autodiff/rules.h"
#include "base/error.h"
#include "graph/low_bit.h"

namespace burnish::autodiff {
namespace {

using Rule = void (*)(const Backward&);

/// Null for the primitives that only differentiation and fusion create, which are never differentiated.
Rule rule_for(const Node& node) {
  switch (node.op) {
    case Op::Reshape: return [](const Backward& at) { at.accumulate(0, reshape(at.dy(), at.x().shape())); };
    case Op::Broadcast:
    case Op::Copy: return [](const Backward& at) { at.accumulate(0, at.dy()); };
    case Op::Transpose: return transpose_gradient;
    case Op::Slice: return slice_gradient;
    case Op::Pad: return pad_gradient;
    case Op::Concat: return concat_gradient;
    case Op::Gather:
      return [](const Backward& at) { at.sum(0).add_gathered(at.dy(), at.x(1), at.attrs<AxisAttrs>().axis); };
    case Op::Scatter: return scatter_gradient;
    case Op::Map: return node.attrs<MapAttrs>().fn == Fn::ActivateGrad ? nullptr : map_gradient;
    case Op::Reduce: return reduce_gradient;
    case Op::Cumulate: return cumulate_gradient;
    case Op::TopK: return top_k_gradient;
    case Op::MatMul: return matmul_gradient;
    case Op::LowBitMatMul:
      return [](const Backward& at) { at.accumulate(0, low_bit_input_gradient(at.node(), at.dy())); };
    case Op::Conv: return conv_gradient;
    case Op::ConvInputGrad: return conv_transpose_gradient;
    case Op::Pool: return pool_gradient;
    case Op::BatchNorm: return batch_norm_gradient;
    case Op::LayerNorm: return layer_norm_gradient;
    case Op::Softmax: return softmax_gradient;
    case Op::Attention: return attention_gradient;
    case Op::Scan: return scan_gradient;
    default: return nullptr;
  }
}

/// Visits the nodes last to first, so that each weight's gradient is emitted as early as it can be, and the activations
/// that it reads are freed.
class ReverseSweep {
 public:
  ReverseSweep(Graph& graph, const Values& targets)
      : graph_(graph), active_(active_values(graph, targets)), sums_(active_.size()), totals_(active_.size()) {}

  void run(const Values& outputs, const Values& seeds) {
    const size_t forward_nodes = graph_.nodes().size();
    const auto origin = graph_.origin();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!seeds[i] || !active_[outputs[i].id()]) continue;
      const Value seed = cast(seeds[i], gradient_dtype(outputs[i].dtype()));
      sums_[outputs[i].id()].add(broadcast_to(seed, outputs[i].shape()));
    }
    for (size_t id = forward_nodes; id-- > 0;) visit(graph_.nodes()[id]);
    graph_.set_origin(origin);
    if (!refused_.empty()) {
      fail(
          "these operators between the weights and the loss have no gradient:\n{}  Freeze the weights before them, or "
          "train on another output.",
          refused_);
    }
  }

  Value gradient(Value of) const { return totals_[of.id()]; }

 private:
  void visit(const Node& node) {
    graph_.set_origin(node.origin);
    Values result_gradients;
    for (const Value result : node.outputs) {
      totals_[result.id()] = sums_[result.id()].finish(result);
      result_gradients.push_back(passes_gradient(result) ? totals_[result.id()] : Value());
    }
    std::vector<GradientSum*> sums;
    for (const Value input : node.inputs) sums.push_back(input && active_[input.id()] ? &sums_[input.id()] : nullptr);
    const auto any = [](const auto& items) {
      return std::any_of(items.begin(), items.end(), [](const auto& item) { return static_cast<bool>(item); });
    };
    if (!any(result_gradients) || !any(sums)) return;
    const Backward at(node, std::move(result_gradients), std::move(sums));
    const Rule rule = rule_for(node);
    rule != nullptr ? rule(at) : refuse(at);
  }

  /// Records a node that has no gradient rule, and continues with zero gradients so that one error can name all such
  /// nodes.
  void refuse(const Backward& at) {
    refused_ = fmt::format("  {} in {}\n{}", name_of(at.node().op), *at.node().origin, refused_);
    for (size_t slot = 0; slot < at.node().inputs.size(); ++slot) {
      if (at.wants(slot)) at.accumulate(slot, zero_gradient(graph_, at.x(slot).type()));
    }
  }

  Graph& graph_;
  std::vector<bool> active_;
  std::vector<GradientSum> sums_;
  Values totals_;
  std::string refused_;
};

}  // namespace

Values gradients(const Values& outputs, const Values& seeds, const Values& targets) {
  if (outputs.empty()) return Values(targets.size());
  ReverseSweep sweep(outputs.front().graph(), targets);
  sweep.run(outputs, seeds);
  Values result;
  for (const Value target : targets) result.push_back(sweep.gradient(target));
  return result;
}

}  // namespace burnish::autodiff
