#include "graph/rewriter.h"

#include "base/error.h"
#include "graph/ops.h"
#include "graph/walk.h"

namespace burnish {

Values rebuild(Graph& graph, const Node& node, Values in) {
  switch (node.op) {
    case Op::Input: fail("the input \"{}\" has no value", node.attrs<InputAttrs>().name);
    case Op::Reshape: return {reshape(in[0], node.attrs<ShapeAttrs>().shape)};
    case Op::Broadcast: return {broadcast_to(in[0], node.attrs<ShapeAttrs>().shape)};
    case Op::Transpose: return {transpose(in[0], node.attrs<AxesAttrs>().axes)};
    case Op::Slice: return {slice(in[0], node.attrs<SliceAttrs>())};
    case Op::Map: {
      const auto& attrs = node.attrs<MapAttrs>();
      if (attrs.fn == Fn::Cast) return {cast(in[0], attrs.dtype)};
      if (attrs.fn == Fn::BitCast) return {bit_cast(in[0], attrs.dtype)};
      if (attrs.fn == Fn::Activate) return {activate(in[0], attrs.activation)};
      if (attrs.fn == Fn::ActivateGrad) return {activate_grad(in[0], in[1], attrs.activation)};
      return {map(attrs.fn, in)};
    }
    default: return graph.add(node.op, node.attributes, std::move(in));
  }
}

Value Rewriter::operator[](Value old) const { return old ? replacements_.find(old.id()) : Value(); }

Values Rewriter::operator[](const Values& old) const {
  Values replacements;
  replacements.reserve(old.size());
  for (const Value value : old) replacements.push_back((*this)[value]);
  return replacements;
}

void Rewriter::bind(Value old, Value replacement) {
  require(&old.graph() == &source_, "a value of another graph cannot be rewritten");
  replacements_.assign(old.id(), replacement);
}

void Rewriter::copy_inputs() {
  for (const Value input : source_.inputs()) {
    bind(input, target_.input(input.node().attrs<InputAttrs>().name, input.dtype(), input.shape()));
  }
}

Values Rewriter::copy(const Values& roots, Rule rule) {
  const std::shared_ptr<const std::string> origin = target_.origin();
  for (const Node* node : nodes_behind(roots, [this](Value value) { return static_cast<bool>((*this)[value]); })) {
    target_.set_origin(node->origin->empty() ? origin : node->origin);
    Values operands = (*this)[node->inputs];
    Values results = rule(*node, operands);
    if (results.empty()) results = rebuild(target_, *node, std::move(operands));
    for (const Value output : node->outputs) replacements_.insert(output.id(), results[output.index()]);
  }
  target_.set_origin(origin);
  return (*this)[roots];
}

Values Rewriter::copy(const Values& roots) {
  return copy(roots, [](const Node&, const Values&) { return Values(); });
}

GraphPtr rewrite(const Graph& source, FunctionRef<Values(Graph&, const Node&, const Values&)> rule) {
  auto target = std::make_shared<Graph>(source.folder());
  Rewriter rewriter(source, *target);
  rewriter.copy_inputs();
  target->set_outputs(rewriter.copy(
      source.outputs(), [&](const Node& old, const Values& operands) { return rule(*target, old, operands); }));
  return target;
}

Values inline_graph(const Graph& callee, Graph& target, const Values& arguments) {
  Rewriter rewriter(callee, target);
  for (size_t i = 0; i < callee.inputs().size(); ++i) rewriter.bind(callee.inputs()[i], arguments.at(i));
  return rewriter.copy(callee.outputs());
}

}  // namespace burnish
