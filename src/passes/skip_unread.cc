// A classifier that reads one token of a transformer's last layer does not need the others to be computed. What a
// Slice asks for is carried backwards through the nodes that treat the entries of that axis one by one.
#include <algorithm>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

/// Some entries along one axis, or with no axis the whole value.
struct Part {
  int64_t axis = -1;
  Dim start = 0;
  Dim count = 0;

  bool is_whole() const { return axis < 0; }
  Part along(int64_t other_axis) const { return {other_axis, start, count}; }
};

using Parts = std::vector<Part>;

Part hull(const Part& a, const Part& b) {
  if (a.axis != b.axis) return {};
  const Dim start = std::min(a.start, b.start);
  return {a.axis, start, std::max(a.start + a.count, b.start + b.count) - start};
}

Part read_by_slice(const Node& node) {
  const auto& attrs = node.attrs<SliceAttrs>();
  for (int64_t axis = 0; axis < attrs.shape.size(); ++axis) {
    if (attrs.shape[axis] < node.inputs[0].dim(axis) && attrs.steps[axis] == 1) {
      return {axis, attrs.starts[axis], attrs.shape[axis]};
    }
  }
  return {};
}

/// The part of a broadcast operand, where `from_end` counts the axis from the last.
Part broadcast_part(Value operand, int64_t from_end, const Part& part) {
  const int64_t axis = operand ? operand.rank() + from_end : -1;
  return axis >= 0 && operand.dim(axis) > 1 ? part.along(axis) : Part();
}

/// What a node reads of each operand to compute `part` of its result; nothing if it cannot compute a part alone.
std::optional<Parts> operand_parts(const Node& node, const Part& part) {
  const Value result = node.outputs[0];
  const int64_t from_end = part.axis - result.rank();
  Parts parts(node.inputs.size());
  switch (node.op) {
    case Op::Map:
      std::ranges::transform(node.inputs, parts.begin(), [&](Value x) { return broadcast_part(x, from_end, part); });
      return parts;
    case Op::Transpose: parts[0] = part.along(node.attrs<AxesAttrs>().axes[part.axis]); return parts;
    case Op::Reshape: {
      const Dims& shape = node.inputs[0].shape();
      for (int64_t axis = 0; axis < shape.size(); ++axis) {
        if (!is_surely_equal(shape[axis], result.dim(part.axis))) continue;
        if (element_count(shape, 0, axis) == element_count(result.shape(), 0, part.axis))
          return Parts{part.along(axis)};
      }
      return std::nullopt;
    }
    case Op::LayerNorm:
      if (node.attrs<NormAttrs>().groups > 0) return std::nullopt;
      [[fallthrough]];
    case Op::IntegerMatMul:
    case Op::Softmax: parts[0] = part; return from_end < -1 ? std::optional(parts) : std::nullopt;
    case Op::LowBitMatMul:
      parts[0] = part;
      return from_end < -1 && !node.inputs[kChoicesSlot] ? std::optional(parts) : std::nullopt;
    case Op::MatMul:
      parts[0] = broadcast_part(node.inputs[0], from_end, part);
      if (from_end < -2) parts[1] = broadcast_part(node.inputs[1], from_end, part);
      return from_end < -1 ? std::optional(parts) : std::nullopt;
    case Op::Attention:
      parts[0] = part;
      parts[3] = broadcast_part(node.inputs[3], -2, part);
      return part.axis == 1 ? std::optional(parts) : std::nullopt;
    default: return std::nullopt;
  }
}

/// The part of its first result that each node computes, by id.
Parts needed_parts(const Graph& graph) {
  const Readers readers(graph);
  std::vector<std::optional<Part>> wanted(graph.value_count());
  for (const Value output : graph.outputs()) wanted[output.id()] = Part();
  Parts computed(graph.nodes().size());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!readers.is_needed(*node) || node->is_constant) continue;
    const Value result = node->outputs[0];
    const Part part = wanted[result.id()].value_or(Part());
    const bool others_unread = std::none_of(node->outputs.begin() + 1, node->outputs.end(),
                                            [&](Value other) { return wanted[other.id()].has_value(); });
    const bool pays = !part.is_whole() && part.count > 0 && 4 * part.count <= result.dim(part.axis) && others_unread;
    std::optional<Parts> parts = pays && result.size() > 0 ? operand_parts(*node, part) : std::nullopt;
    if (parts) computed[node->id] = part;
    if (node->op == Op::Slice) parts = Parts{read_by_slice(*node)};
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      if (!node->inputs[slot]) continue;
      const Part read = parts ? (*parts)[slot] : Part();
      std::optional<Part>& total = wanted[node->inputs[slot].id()];
      total = total ? hull(*total, read) : read;
    }
  }
  return computed;
}

}  // namespace

GraphPtr skip_unread(const Graph& graph) {
  const Parts computed = needed_parts(graph);
  if (std::ranges::all_of(computed, &Part::is_whole)) return nullptr;
  return rewrite(graph, [&](Graph& target, const Node& node, Values operands) -> Values {
    if (node.op == Op::Slice) {
      const Part held = computed[node.inputs[0].node().id];
      SliceAttrs attrs = node.attrs<SliceAttrs>();
      if (!held.is_whole()) attrs.starts[held.axis] -= held.start;
      return {slice(operands[0], attrs)};
    }
    const Part part = computed[node.id];
    if (part.is_whole()) return {};
    const Parts parts = *operand_parts(node, part);
    for (size_t slot = 0; slot < parts.size(); ++slot) {
      if (parts[slot].is_whole()) continue;
      const Dim held_from = computed[node.inputs[slot].node().id].start;
      operands[slot] = slice(operands[slot], parts[slot].axis, parts[slot].start - held_from, parts[slot].count);
    }
    if (node.op != Op::Reshape) return rebuild(target, node, std::move(operands));
    Dims shape = node.outputs[0].shape();
    shape[part.axis] = part.count;
    return {reshape(operands[0], shape)};
  });
}

}  // namespace burnish::passes
