// The backward pass keeps both the input and the result of norms and of smooth activations. The result is one cheap
// pass over the input away, so it can be dropped after the forward pass and computed again just before it is needed.
#include <algorithm>
#include <unordered_set>

#include "base/chain.h"
#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

// Recomputing may add this share to the time of a training step. For the estimate, moving one element costs as much as
// kProductsPerElement multiply-adds.
constexpr double kShareOfTime = 0.04;
constexpr double kProductsPerElement = 16;

bool is_backward(const Node& node) {
  return node.op == Op::ConvFilterGrad || node.op == Op::BatchNormGrad || node.op == Op::LayerNormGrad ||
         node.op == Op::AttentionGrad || node.op == Op::PoolGrad;
}

const Epilogue* epilogue_of(const Node& node) {
  const auto* conv = std::get_if<ConvAttrs>(&node.attributes);
  return conv != nullptr ? &conv->epilogue : std::get_if<Epilogue>(&node.attributes);
}

/// The step of a chain that only applies a batch norm's statistics, or null. Its operands are the node's.
const ChainStep* lone_normalization(const Node& node) {
  if (node.op != Op::Chain) return nullptr;
  const std::vector<ChainStep>& steps = node.attrs<ChainAttrs>().chain->steps;
  const bool fits = steps.size() == 1 && steps[0].kind == ChainStep::Kind::Normalize && !steps[0].reads_image(5);
  return fits ? steps.data() : nullptr;
}

/// The value from which a node's first result is cheap to get, or an absent one.
Value source_of(const Node& node) {
  if (node.op == Op::LayerNorm || (node.op == Op::BatchNorm && !node.inputs[3])) return node.inputs[0];
  if (lone_normalization(node) != nullptr) return node.inputs[0];
  const Epilogue* epilogue = epilogue_of(node);
  if (epilogue == nullptr || !epilogue->saves_preactivation || epilogue->backward_activation) return {};
  // Gelu's arithmetic takes longer than its pass over memory.
  return epilogue->activation.kind != Activation::Kind::Gelu ? node.outputs[1] : Value();
}

/// `node` belongs to the new graph.
Value compute_again(const Node& node) {
  const Value x = source_of(node);
  if (const Epilogue* epilogue = epilogue_of(node)) return activate(x, epilogue->activation);
  const Values& in = node.inputs;
  const auto normalize = [&](Value mean, Value variance, const auto& how) {
    return activate((x - mean) * (in[1] / sqrt(variance + how.epsilon)) + in[2], how.activation);
  };
  if (const ChainStep* step = lone_normalization(node)) return normalize(in[3], in[4], *step);
  const auto& attrs = node.attrs<NormAttrs>();
  // Without the extra axis the graph would merge this node with the original, which it already has.
  if (node.op == Op::LayerNorm)
    return squeeze(x.graph().add(Op::LayerNorm, attrs, {unsqueeze(x, -2), in[1], in[2]})[0], -2);
  return normalize(node.outputs[1], node.outputs[2], attrs);
}

/// A rough time, in elements moved.
double cost(const Node& node) {
  if (node.inputs.empty() || node.is_constant || node.op == Op::Reshape || node.op == Op::Transpose) return 0;
  if (node.op == Op::Chain) {
    const Chain& chain = *node.attrs<ChainAttrs>().chain;
    double elements = 0;
    for (const ChainStep& step : chain.steps) elements += 2 * static_cast<double>(element_count(chain.domain_of(step)));
    return elements + chain.multiply_adds() / kProductsPerElement;
  }
  const auto elements = static_cast<double>(node.inputs[0].size() + node.outputs[0].size());
  if (node.op != Op::MatMul && node.op != Op::Conv) return elements;
  const int64_t depth = node.op == Op::MatMul ? node.inputs[0].dim(-1) : element_count(node.inputs[1].shape(), 1, 4);
  // The gradients of a MatMul are MatMuls, and count for themselves. A convolution's cost includes its two gradients.
  const double passes = node.op == Op::Conv ? 3 : 1;
  return elements + passes * static_cast<double>(node.outputs[0].size() * depth) / kProductsPerElement;
}

std::unordered_set<int> choose(const Graph& graph, int turn, double min_kept_elements) {
  const Readers readers(graph);
  const auto is_kept = [&](Value value) {
    return value && value.node().id < turn && !readers.of(value).empty() && readers.of(value).back()->id >= turn;
  };
  const auto is_early_view = [turn](const Node* reader) {
    return reader->id < turn && (reader->op == Op::Reshape || reader->op == Op::Transpose || reader->op == Op::Slice);
  };
  double kept = 0;
  double budget = 0;
  Values candidates;
  for (const Node& node : graph.nodes()) {
    if (!readers.is_needed(node)) continue;
    budget += kShareOfTime * cost(node);
    const Value result = node.outputs[0];
    if (node.is_constant || node.op == Op::Input || !is_kept(result)) continue;
    kept += static_cast<double>(result.size());
    const bool can_go = !readers.is_output(result) && std::ranges::none_of(readers.of(result), is_early_view);
    if (can_go && is_kept(source_of(node))) candidates.push_back(result);
  }
  // The earliest layers first: by the time that their turn comes, the backward pass has freed the most.
  std::unordered_set<int> chosen;
  for (const Value candidate : kept >= min_kept_elements ? candidates : Values()) {
    const double price = 2 * static_cast<double>(candidate.size());
    if (price > budget) continue;
    budget -= price;
    chosen.insert(candidate.id());
  }
  return chosen;
}

}  // namespace

GraphPtr recompute_activations(const Graph& graph, double min_kept_elements) {
  const int turn = static_cast<int>(std::ranges::find_if(graph.nodes(), is_backward) - graph.nodes().begin());
  const std::unordered_set<int> chosen =
      turn < graph.nodes().size() ? choose(graph, turn, min_kept_elements) : std::unordered_set<int>();
  if (chosen.empty()) return nullptr;
  return rewrite(graph, [&](Graph& target, const Node& node, Values operands) {
    for (size_t slot = 0; node.id >= turn && slot < operands.size(); ++slot) {
      if (operands[slot] && chosen.contains(node.inputs[slot].id()))
        operands[slot] = compute_again(operands[slot].node());
    }
    return rebuild(target, node, std::move(operands));
  });
}

}  // namespace burnish::passes
