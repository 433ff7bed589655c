#include "autodiff/activity.h"

#include <algorithm>

#include "base/numbers.h"
#include "graph/quantized.h"

namespace burnish::autodiff {
namespace {

bool is_step_function(Fn fn) {
  return fn == Fn::Sign || fn == Fn::Floor || fn == Fn::Ceil || fn == Fn::Round || fn == Fn::BitCast;
}

void mark_results(const Node& node, const std::vector<bool>& active_operands, std::vector<bool>& active) {
  if (node.op == Op::Scan) {
    const auto& scan = node.attrs<ScanAttrs>();
    const std::vector<bool> inside = active_body_values(scan, active_operands);
    for (const Value result : node.outputs) {
      const int index = result.index();
      const Value source = index < scan.carries ? scan.body->inputs()[index] : scan.body->outputs()[index];
      if (inside[source.id()]) active[result.id()] = true;
    }
    return;
  }
  for (const Value result : node.outputs) {
    if (passes_gradient(result)) active[result.id()] = true;
  }
}

}  // namespace

bool passes_gradient(Value result) {
  if (result.is(Op::Map) && is_step_function(result.node().attrs<MapAttrs>().fn)) return false;
  if (result.is(Op::HostCall) || (is_quantized(result.node()) && !result.is(Op::LowBitMatMul))) return false;
  const bool is_statistic = (result.is(Op::BatchNorm) || result.is(Op::Attention)) && result.index() > 0;
  return is_float(result.dtype()) && !is_statistic;
}

std::vector<bool> active_values(const Graph& graph, const Values& sources) {
  std::vector<bool> active(graph.value_count());
  for (const Value source : sources) active[source.id()] = is_float(source.dtype());
  std::vector<bool> operands;
  for (const Node& node : graph.nodes()) {
    operands.clear();
    for (const Value input : node.inputs) operands.push_back(input && active[input.id()]);
    if (std::count(operands.begin(), operands.end(), true) > 0) mark_results(node, operands, active);
  }
  return active;
}

std::vector<bool> active_body_values(const ScanAttrs& scan, std::vector<bool> active_operands) {
  const Graph& body = *scan.body;
  while (true) {
    Values sources;
    for (size_t slot = 0; slot < active_operands.size(); ++slot) {
      if (active_operands[slot]) sources.push_back(body.inputs()[slot]);
    }
    std::vector<bool> active = active_values(body, sources);
    bool settled = true;
    for (int carry = 0; carry < scan.carries; ++carry) {
      if (active_operands[carry] || !active[body.outputs()[carry].id()]) continue;
      active_operands[carry] = true;
      settled = false;
    }
    if (settled) return active;
  }
}

}  // namespace burnish::autodiff
