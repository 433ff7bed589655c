// Each MatMul, convolution or norm claims a chain of the elementwise nodes after it. The fused node is built in the
// place of the chain's last node.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

/// A node with new attributes and operands, in terms of the old graph.
struct Fusion {
  const Node* node;
  Attributes attributes;
  Values operands;
  /// The old value that the first result stands for.
  Value end;
  /// The one for the epilogue's second result, if it has one.
  Value preactivation;
};

const Activation& activation_of(const Node& map) { return map.attrs<MapAttrs>().activation; }

bool is_map(const Node* node, Fn fn) { return node != nullptr && node->outputs[0].is(fn); }

class FusionFinder {
 public:
  explicit FusionFinder(const Graph& graph) : readers_(graph), claimed_(graph.nodes().size()) {
    // Backwards, so that where two GEMMs are added, the later one takes the addition and the order of the nodes stays.
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (!readers_.is_needed(*node) || node->is_constant || node->outputs[0].dtype() != DType::Float32) continue;
      Fusion fusion{&*node, node->attributes, node->inputs, node->outputs[0]};
      if (node->op == Op::MatMul) claim_epilogue(fusion, std::get<Epilogue>(fusion.attributes));
      if (node->op == Op::LowBitMatMul && !node->inputs[kChoicesSlot]) {
        claim_epilogue(fusion, std::get<LowBitAttrs>(fusion.attributes).epilogue);
      }
      if (node->op == Op::Conv || node->op == Op::ConvInputGrad) {
        claim_epilogue(fusion, std::get<ConvAttrs>(fusion.attributes).epilogue);
      }
      if (node->op == Op::BatchNorm) claim_batch_norm(fusion);
      if (node->op == Op::BatchNormGrad) claim_batch_norm_grad(fusion);
      if (node->op == Op::LayerNormGrad) take_residual(fusion, 3);
      if (fusion.end == node->outputs[0] && fusion.operands == node->inputs) continue;
      const int last = fusion.end.node().id;
      fusions_.emplace(last, std::move(fusion));
    }
  }

  /// The fusion whose chain ends in this node.
  const Fusion* ending_at(const Node& node) const {
    const auto found = fusions_.find(node.id);
    return found != fusions_.end() ? &found->second : nullptr;
  }

 private:
  /// `value`, or the last of the reshapes that alone read it.
  Value past_reshapes(Value value) const {
    for (const Node* reader; (reader = readers_.sole(value)) != nullptr && reader->op == Op::Reshape;) {
      value = reader->outputs[0];
    }
    return value;
  }

  /// The only reader of the chain's end, if no other chain has claimed it, it computes `fn`, and it keeps the size.
  const Node* next(const Fusion& fusion, Fn fn) const {
    const Node* reader = readers_.sole(past_reshapes(fusion.end));
    return is_map(reader, fn) && is_free(*reader, fusion) ? reader : nullptr;
  }

  bool is_free(const Node& reader, const Fusion& fusion) const {
    return !claimed_[reader.id] && reader.outputs[0].size() == fusion.end.size() && may_wait(fusion, reader);
  }

  /// A node with several results can only move down to `place` if nothing reads the others before.
  bool may_wait(const Fusion& fusion, const Node& place) const {
    return std::all_of(fusion.node->outputs.begin() + 1, fusion.node->outputs.end(), [&](Value result) {
      return readers_.of(result).empty() || readers_.of(result)[0]->id > place.id;
    });
  }

  void extend(Fusion& fusion, const Node& node) {
    claimed_[node.id] = true;
    fusion.end = node.outputs[0];
  }

  Value other_operand(const Fusion& fusion, const Node& add) const {
    return add.inputs[add.inputs[0] == past_reshapes(fusion.end) ? 1 : 0];
  }

  void take_bias(Fusion& fusion) {
    const Node* add = next(fusion, Fn::Add);
    if (add == nullptr || add->outputs[0].rank() == 0) return;
    const Value bias = other_operand(fusion, *add);
    const Dim channels = fusion.node->outputs[0].dim(-1);
    if (bias.rank() == 0 || !is_surely_equal(bias.size(), channels) || bias.dim(-1) != channels) return;
    if (add->outputs[0].dim(-1) != channels) return;
    fusion.operands[kBiasSlot] = bias;
    extend(fusion, *add);
  }

  void take_residual(Fusion& fusion, size_t slot) {
    const Node* add = next(fusion, Fn::Add);
    if (add == nullptr || fusion.operands[slot]) return;
    const Value residual = other_operand(fusion, *add);
    if (residual.size() != fusion.end.size()) return;
    fusion.operands[slot] = residual;
    extend(fusion, *add);
  }

  /// The Activate that reads the chain's end, if all its other readers are later nodes that `may_also_read`.
  const Node* next_activation(const Fusion& fusion, FunctionRef<bool(const Node&)> may_also_read) const {
    const Value sum = past_reshapes(fusion.end);
    const std::vector<const Node*>& readers = readers_.of(sum);
    if (readers_.is_output(sum) || readers.empty() || !is_map(readers[0], Fn::Activate)) return nullptr;
    const bool fits = std::all_of(readers.begin() + 1, readers.end(), [&](const Node* n) { return may_also_read(*n); });
    return fits && is_free(*readers[0], fusion) ? readers[0] : nullptr;
  }

  void claim_epilogue(Fusion& fusion, Epilogue& epilogue) {
    const auto is_present = [](Value operand) { return static_cast<bool>(operand); };
    const auto slots = fusion.operands.begin();
    if (epilogue.activation || std::any_of(slots + kBiasSlot, slots + kSavedActivationSlot + 1, is_present)) return;
    take_bias(fusion);
    take_residual(fusion, kResidualSlot);
    const Value sum = past_reshapes(fusion.end);
    if (const Node* activate = next_activation(fusion, [](const Node& n) { return is_map(&n, Fn::ActivateGrad); })) {
      epilogue.activation = activation_of(*activate);
      epilogue.saves_preactivation = readers_.of(sum).size() > 1;
      if (epilogue.saves_preactivation) fusion.preactivation = sum;
      extend(fusion, *activate);
    } else if (const Node* gradient = next(fusion, Fn::ActivateGrad);
               gradient != nullptr && gradient->inputs[0] == sum && gradient->inputs[1].size() == sum.size()) {
      epilogue.backward_activation = activation_of(*gradient);
      fusion.operands[kSavedActivationSlot] = gradient->inputs[1];
      extend(fusion, *gradient);
    }
  }

  void claim_batch_norm(Fusion& fusion) {
    auto& attrs = std::get<NormAttrs>(fusion.attributes);
    if (attrs.activation) return;
    take_residual(fusion, 3);
    if (const Node* activate = next_activation(fusion, [this](const Node& n) { return absorbed_.contains(n.id); })) {
      attrs.activation = activation_of(*activate);
      extend(fusion, *activate);
    }
  }

  /// Fuses the derivative of the activation that followed the norm, so that the activation need not be saved.
  void claim_batch_norm_grad(Fusion& fusion) {
    auto& attrs = std::get<NormAttrs>(fusion.attributes);
    const Value dy = fusion.operands[0];
    if (attrs.activation || !dy.is(Fn::ActivateGrad) || readers_.sole(dy) == nullptr) return;
    const Activation& activation = activation_of(dy.node());
    Value sum = dy.operand(1);
    if (activation.derivative_uses_result()) {
      if (!sum.is(Fn::Activate) || activation_of(sum.node()) != activation) return;
      sum = sum.operand(0);
    }
    const bool is_own_norm = sum.is(Op::BatchNorm) && sum.index() == 0 && sum.node().outputs[1] == fusion.operands[4] &&
                             !sum.operand(3) && !sum.node().attrs<NormAttrs>().activation;
    if (!is_own_norm || dy.operand(0).shape() != dy.shape()) return;
    attrs.activation = activation;
    fusion.operands[0] = dy.operand(0);
    claimed_[dy.node().id] = true;
    absorbed_.insert(dy.node().id);
  }

  Readers readers_;
  std::vector<bool> claimed_;
  /// The ActivateGrad nodes that a BatchNormGrad has taken over.
  std::unordered_set<int> absorbed_;
  std::unordered_map<int, Fusion> fusions_;
};

Values build(const Fusion& fusion, Rewriter& rewriter, Graph& target) {
  const Node& node = *fusion.node;
  const Dims& shape = node.outputs[0].shape();
  Values operands = rewriter[fusion.operands];
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (node.inputs[slot] || !operands[slot]) continue;
    operands[slot] = reshape(operands[slot], slot == kBiasSlot ? Dims{shape.back()} : shape);
  }
  target.set_origin(node.origin);
  Values results = target.add(node.op, fusion.attributes, std::move(operands));
  if (&fusion.end.node() == &node) return results;
  for (size_t index = 1; index < node.outputs.size(); ++index) rewriter.bind(node.outputs[index], results[index]);
  if (fusion.preactivation) rewriter.bind(fusion.preactivation, reshape(results[1], fusion.preactivation.shape()));
  return {reshape(results[0], fusion.end.shape())};
}

}  // namespace

GraphPtr fuse_epilogues(const Graph& graph) {
  const FusionFinder finder(graph);
  auto target = std::make_shared<Graph>(graph.folder());
  Rewriter rewriter(graph, *target);
  rewriter.copy_inputs();
  // The unfused nodes are copied too, but nothing reads those copies.
  target->set_outputs(rewriter.copy(graph.outputs(), [&](const Node& node, const Values&) {
    const Fusion* fusion = finder.ending_at(node);
    return fusion != nullptr ? build(*fusion, rewriter, *target) : Values();
  }));
  return target;
}

}  // namespace burnish::passes
