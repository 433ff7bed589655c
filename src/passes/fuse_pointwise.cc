// Goes through the graph in order. A group of Maps stays open, and may grow or merge, until a node outside it needs one
// of its values. Nothing has read an open group, so it can always be built later, and merging never makes a cycle.
#include <algorithm>
#include <unordered_map>

#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

constexpr size_t kMostNodes = 40;

using AxisRange = std::pair<int64_t, int64_t>;

struct Group {
  Dims shape;
  std::vector<const Node*> nodes;
  /// The axes of the sums that end the group.
  std::optional<AxisRange> summed;
  /// How many readings of its values are still to come.
  size_t unread = 0;
};

/// The axes of a float32 sum, if they are side by side.
std::optional<AxisRange> summed_range(const Node& node) {
  if (node.op != Op::Reduce || node.outputs[0].dtype() != DType::Float32) return std::nullopt;
  const auto& attrs = node.attrs<CombineAttrs>();
  if (attrs.combine != Combine::Sum || attrs.axes.empty()) return std::nullopt;
  const AxisRange range{attrs.axes.front(), attrs.axes.back() + 1};
  return element_count(node.outputs[0].shape(), range.first, range.second) == 1 ? std::optional(range) : std::nullopt;
}

class Fuser {
 public:
  Fuser(const Graph& source, Graph& target) : target_(target), rewriter_(source, target), readers_(source) {
    rewriter_.copy_inputs();
    for (const Node& node : source.nodes()) {
      if (readers_.is_needed(node) && node.op != Op::Input) visit(node);
    }
    target.set_outputs(rewriter_[source.outputs()]);
  }

 private:
  using GroupPtr = std::shared_ptr<Group>;

  GroupPtr open_group_of(Value value) const {
    const auto found = value ? open_.find(value.node().id) : open_.end();
    return found != open_.end() ? found->second : nullptr;
  }

  void visit(const Node& node) {
    const std::optional<AxisRange> summed = summed_range(node);
    const bool may_join = !node.is_constant && (node.op == Op::Map || summed) && node.outputs[0].size() > 0;
    auto group = std::make_shared<Group>(
        Group{may_join && summed ? node.inputs[0].shape() : node.outputs[0].shape(), {}, summed});

    // First close what cannot be joined, since a group may supply one operand that fits and one that does not.
    for (const Value input : node.inputs) {
      const GroupPtr other = open_group_of(input);
      if (other && (!may_join || input.is(Op::Reduce) || other->shape != group->shape)) close(*other);
    }
    for (const Value input : node.inputs) {
      if (const GroupPtr other = open_group_of(input); other && other != group) merge(*other, group);
    }
    if (!may_join || (summed && group->nodes.empty())) return copy(node);

    group->unread -= std::ranges::count_if(node.inputs, [&](Value input) { return open_group_of(input) == group; });
    group->unread += readers_.of(node.outputs[0]).size();
    group->nodes.push_back(&node);
    open_[node.id] = group;
    if (group->unread == 0) close(*group);
  }

  void merge(const Group& from, const GroupPtr& into) {
    const bool sums_clash = from.summed && into->summed && from.summed != into->summed;
    if (sums_clash || from.nodes.size() + into->nodes.size() >= kMostNodes) return close(from);
    if (from.summed) into->summed = from.summed;
    into->unread += from.unread;
    into->nodes.insert(into->nodes.end(), from.nodes.begin(), from.nodes.end());
    for (const Node* node : from.nodes) open_[node->id] = into;
  }

  void copy(const Node& node) {
    target_.set_origin(node.origin);
    const Values results = target_.add(node.op, node.attributes, rewriter_[node.inputs]);
    for (const Value output : node.outputs) rewriter_.bind(output, results[output.index()]);
  }

  void close(const Group& group) {
    std::vector<const Node*> nodes = group.nodes;
    std::ranges::sort(nodes, {}, &Node::id);
    const auto is_inside = [&nodes](const Node* node) { return std::ranges::find(nodes, node) != nodes.end(); };

    Values operands;
    for (const Node* node : nodes) {
      for (const Value input : node->inputs) {
        const bool is_new = !is_inside(&input.node()) && std::ranges::find(operands, input) == operands.end();
        if (is_new && !input.uniform()) operands.push_back(input);
      }
    }
    PointwiseAttrs attrs{group.shape};
    std::unordered_map<int, int> registers;
    for (const Value operand : operands) registers.emplace(operand.id(), registers.size());
    const auto append = [&](Value value, const Formula::Instruction& instruction) {
      attrs.formula.instructions.push_back(instruction);
      registers.emplace(value.id(), registers.size());
    };

    Values results;
    Values sums;
    for (const Node* node : nodes) {
      const Value output = node->outputs[0];
      if (node->op == Op::Reduce) {
        sums.push_back(output);
        continue;
      }
      const auto& map = node->attrs<MapAttrs>();
      Formula::Instruction instruction{map.fn, map.dtype, {}, map.activation};
      for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
        const Value input = node->inputs[slot];
        if (!registers.contains(input.id())) append(input, {Fn::Literal, input.dtype(), {}, {}, *input.uniform()});
        instruction.operands[slot] = registers.at(input.id());
      }
      append(output, instruction);
      if (readers_.is_output(output) || !std::ranges::all_of(readers_.of(output), is_inside)) results.push_back(output);
    }

    for (const Value result : results) attrs.formula.results.push_back(registers.at(result.id()));
    for (const Value total : sums) attrs.formula.results.push_back(registers.at(total.operand(0).id()));
    results.insert(results.end(), sums.begin(), sums.end());
    attrs.summed_results = static_cast<int>(sums.size());
    if (!sums.empty()) std::tie(attrs.sum_begin, attrs.sum_end) = *group.summed;

    target_.set_origin(nodes.back()->origin);
    const Values built = target_.add(Op::Pointwise, std::move(attrs), rewriter_[operands]);
    for (size_t i = 0; i < results.size(); ++i) rewriter_.bind(results[i], built[i]);
    for (const Node* node : nodes) open_.erase(node->id);
  }

  Graph& target_;
  Rewriter rewriter_;
  Readers readers_;
  /// By the id of each member.
  std::unordered_map<int, GroupPtr> open_;
};

}  // namespace

GraphPtr fuse_pointwise(const Graph& graph) {
  auto target = std::make_shared<Graph>(graph.folder());
  const Fuser fuser(graph, *target);
  return target;
}

}  // namespace burnish::passes
