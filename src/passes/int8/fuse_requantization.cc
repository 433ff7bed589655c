// Each integer layer claims the chain of elementwise nodes after it, as far as an IntegerEpilogue can express it. The
// fused node is built in the place of the chain's last node.
#include <algorithm>
#include <unordered_map>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/int8/quantization.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

/// In terms of the old graph.
struct Chain {
  const Node* layer;
  Value end;
  /// The products, quotients and sums with a number for each channel, in their order.
  std::vector<std::pair<Fn, Value>> affine;
  Value residual;
  Value table;
  IntegerEpilogue epilogue;
};

bool is_ordinary_factor(Value factor) {
  if (!factor.is_constant()) return false;
  const Tensor numbers = evaluate_constant(factor);
  return std::ranges::all_of(numbers.values<float>(), [](float number) { return std::isnormal(number); });
}

class ChainFinder {
 public:
  explicit ChainFinder(const Graph& graph) : readers_(graph), claimed_(graph.nodes().size()) {
    // Backwards, so that where two layers are added, the later one takes the addition.
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (!readers_.is_needed(*node) || !has_integer_kernel(*node) || node->op == Op::DynamicQuantize) continue;
      Chain chain{&*node, node->outputs[0]};
      const Value floats = next(chain.end);
      if (!floats.is(Fn::Cast) || floats.dtype() != DType::Float32) continue;
      extend(chain, floats);
      while (take_affine(chain)) {
      }
      take_residual(chain);
      take_ending(chain);
      const int last = chain.end.node().id;
      chains_.emplace(last, std::move(chain));
    }
  }

  const Chain* ending_at(const Node& node) const {
    const auto found = chains_.find(node.id);
    return found != chains_.end() ? &found->second : nullptr;
  }

 private:
  Value past_reshapes(Value value) const {
    while (readers_.sole(value) != nullptr && readers_.sole(value)->op == Op::Reshape)
      value = readers_.sole(value)->outputs[0];
    return value;
  }

  /// The result of the only reader, if no chain has claimed it and it keeps the size.
  Value next(Value value) const {
    const Node* reader = value ? readers_.sole(past_reshapes(value)) : nullptr;
    const bool fits = reader != nullptr && !claimed_[reader->id] && reader->outputs[0].size() == value.size();
    return fits ? reader->outputs[0] : Value();
  }

  Value beside(Value value, Value binary) const {
    return binary.operand(binary.operand(0) == past_reshapes(value) ? 1 : 0);
  }

  void extend(Chain& chain, Value end) {
    claimed_[end.node().id] = true;
    chain.end = end;
  }

  bool take_affine(Chain& chain) {
    const Value step = next(chain.end);
    const bool divides = step.is(Fn::Div) && step.operand(0) == past_reshapes(chain.end);
    if (!step.is(Fn::Mul) && !step.is(Fn::Add) && !divides) return false;
    const Value other = beside(chain.end, step);
    const Dim channels = chain.layer->outputs[0].dim(-1);
    if (other.size() != 1 && (other.size() != channels || other.dim(-1) != channels || step.dim(-1) != channels))
      return false;
    // With one pixel, a residual looks like a bias. Either is right, but as a residual its bytes can be read as they
    // are.
    if (other.is(Fn::Dequantize) && !other.is_constant() && step.is(Fn::Add) && other.size() == step.size())
      return false;
    // The step is distributed over the product and the bias, which infinities do not allow.
    const bool has_bias = std::ranges::count(chain.affine, Fn::Add, &std::pair<Fn, Value>::first) > 0;
    if ((divides || (has_bias && step.is(Fn::Mul))) && !is_ordinary_factor(other)) return false;
    chain.affine.emplace_back(step.node().attrs<MapAttrs>().fn, other);
    extend(chain, step);
    return true;
  }

  void take_residual(Chain& chain) {
    const Value bytes = next(chain.end);
    std::optional<Quantization> rounding = quantization_of(bytes, Fn::Quantize);
    if (rounding && rounding != quantization_of(next(bytes), Fn::Dequantize)) return;
    const Value own = rounding ? next(bytes) : chain.end;
    const Value sum = next(own);
    if (!sum.is(Fn::Add) || beside(own, sum).size() != sum.size()) return;
    const Value other = beside(own, sum);
    chain.epilogue.rounding = rounding;
    chain.epilogue.residual = quantization_of(other, Fn::Dequantize);
    chain.residual = chain.epilogue.residual ? other.operand(0) : other;
    extend(chain, sum);
  }

  void take_ending(Chain& chain) {
    if (const Value activated = next(chain.end); activated.is(Fn::Activate)) {
      chain.epilogue.activation = activated.node().attrs<MapAttrs>().activation;
      extend(chain, activated);
    }
    const std::optional<Quantization> result = quantization_of(next(chain.end), Fn::Quantize);
    if (!result || (chain.epilogue.residual && !adds_accurately(*chain.epilogue.residual, *result))) return;
    chain.epilogue.result = result;
    extend(chain, next(chain.end));
    if (const Value replaced = next(chain.end); replaced.is(Op::Lookup)) {
      chain.table = replaced.operand(1);
      extend(chain, replaced);
    }
  }

  Readers readers_;
  std::vector<bool> claimed_;
  std::unordered_map<int, Chain> chains_;
};

Value build(const Chain& chain, const Rewriter& rewriter, Graph& target) {
  const Node& layer = *chain.layer;
  const Dims& shape = layer.outputs[0].shape();
  target.set_origin(layer.origin);
  Value scale = scalar(target, DType::Float32, 1);
  Value bias;
  for (const auto& [fn, old] : chain.affine) {
    const Value operand = reshape(rewriter[old], {old.size()});
    if (fn != Fn::Add) scale = map(fn, {scale, operand});
    bias = bias ? map(fn, {bias, operand}) : fn == Fn::Add ? operand : Value();
  }
  Values operands = rewriter[layer.inputs];
  operands[kScaleSlot] = broadcast_to(scale, {shape.back()});
  if (bias) operands[kIntegerBiasSlot] = broadcast_to(bias, {shape.back()});
  if (chain.residual) operands[kIntegerResidualSlot] = reshape(rewriter[chain.residual], shape);
  operands[kTableSlot] = rewriter[chain.table];
  IntegerAttrs attrs = layer.attrs<IntegerAttrs>();
  attrs.epilogue = chain.epilogue;
  return reshape(target.add(layer.op, attrs, std::move(operands))[0], chain.end.shape());
}

}  // namespace

bool has_integer_kernel(const Node& node) {
  if (node.is_constant) return false;
  const bool is_layer = node.op == Op::IntegerConv || node.op == Op::IntegerMatMul;
  return is_layer ? node.inputs[1].is_constant() && node.inputs[kWeightZerosSlot].is_constant()
                  : node.op == Op::DynamicQuantize || node.op == Op::LowBitMatMul;
}

GraphPtr fuse_requantization(const Graph& graph) {
  const ChainFinder finder(graph);
  auto target = std::make_shared<Graph>(graph.folder());
  Rewriter rewriter(graph, *target);
  rewriter.copy_inputs();
  target->set_outputs(rewriter.copy(graph.outputs(), [&](const Node& node, const Values&) {
    const Chain* chain = finder.ending_at(node);
    return chain != nullptr ? Values{build(*chain, rewriter, *target)} : Values();
  }));
  return target;
}

}  // namespace burnish::passes
