// Joins the layers around large images into Chains, which keep those images out of memory.
//
// A batch norm becomes two steps, since its second pass must wait for the sums of its first. So a chain ends in the
// sums of one norm, and the next begins by applying them. A step that is a cheap pass over its operand is *lazy* if
// only other steps read it: it is not stored, but repeated in each chain that needs it, in the backward pass too.
#include <algorithm>
#include <unordered_map>

#include "base/chain.h"
#include "graph/walk.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

using StepKind = ChainStep::Kind;

constexpr int kAbsent = ChainStep::kAbsent;
// The runtime lets a kernel pack only its first 64 operands.
constexpr size_t kMostOperands = 64;
constexpr int kMostLazySteps = 3;
// Each band reads all of a GEMM's weights, and writes all of their gradient.
constexpr int64_t kMostWeights = 1 << 15;
constexpr int64_t kFewestPixels = 128;

/// Its operands and results are the ids of the old graph's values.
struct Step : ChainStep {
  /// What it stands for. A half of a norm has nothing that could run in its place.
  std::vector<const Node*> nodes;
  /// How many lazy steps it takes to compute it; 0 if it is not lazy.
  int lazy_depth = 0;
};

std::vector<int> ids_of(const Values& values) {
  std::vector<int> ids;
  for (const Value value : values) ids.push_back(value ? value.id() : kAbsent);
  return ids;
}

/// Finds the nodes that can be steps.
class StepFinder {
 public:
  StepFinder(const Graph& graph, int64_t large) : readers(graph), of_node(graph.nodes().size()), large_(large) {
    for (const Node& node : graph.nodes()) values.insert(values.end(), node.outputs.begin(), node.outputs.end());
    std::ranges::sort(values, {}, &Value::id);
    is_covered.resize(of_node.size());
    // Backwards, so that a sum or an offset claims the product before it.
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (!qualifies(*node) || is_covered[node->id]) continue;
      if (node->op == Op::Conv || node->op == Op::ConvInputGrad || node->op == Op::ConvFilterGrad)
        find_convolution(*node);
      if (node->op == Op::Map) find_gate(*node);
      if (node->op == Op::Reduce) find_pixel_sums(*node);
    }
    for (const Node& node : graph.nodes()) {
      if ((node.op == Op::BatchNorm || node.op == Op::BatchNormGrad) && qualifies(node) && is_worth_splitting(node))
        node.op == Op::BatchNorm ? split_norm(node) : split_norm_gradient(node);
    }
  }

  bool is_large(Value value) const { return value.rank() == 4 && value.size() >= large_; }

  Readers readers;
  /// By id. Those that only steps know come last, each as a value of the same shape.
  Values values;
  /// By the id of the last node that they stand for.
  std::vector<std::vector<Step>> of_node;
  std::vector<bool> is_covered;

 private:
  bool qualifies(const Node& node) const {
    const auto fits = [](Value value) {
      return !value || (value.dtype() == DType::Float32 && !value.shape().is_open() && value.size() > 0);
    };
    return readers.is_needed(node) && !node.is_constant && !node.inputs.empty() && node.outputs[0].rank() == 4 &&
           std::ranges::all_of(node.inputs, fits) && std::ranges::all_of(node.outputs, fits);
  }

  Step& add(StepKind kind, const Values& operands, const Values& results, const std::vector<const Node*>& nodes) {
    for (const Node* node : nodes) is_covered[node->id] = true;
    return of_node[nodes.back()->id].emplace_back(Step{{kind, ids_of(operands), ids_of(results)}, nodes});
  }

  void find_convolution(const Node& node) {
    const auto& attrs = node.attrs<ConvAttrs>();
    const bool makes_filters = node.op == Op::ConvFilterGrad;
    const Value filters = makes_filters ? node.outputs[0] : node.inputs[1];
    const Value domain = makes_filters ? node.inputs[1] : node.outputs[0];
    if (!is_large(node.inputs[0]) && !is_large(domain)) return;
    if (attrs.rows.pad_before < 0 || attrs.rows.pad_after < 0) return;
    if (attrs.groups > 1) {
      if (filters.dim(0) != attrs.groups || filters.dim(1) != 1) return;
    } else {
      // Other filters may take Winograd's algorithm, which would lose more in a band than the chain gains.
      const bool is_point = attrs.rows == Window() && attrs.columns == Window();
      const bool is_stem = node.op != Op::ConvInputGrad && filters.dim(1) <= 4 && attrs.rows.stride > 1 &&
                           std::max(attrs.rows.pad_before, attrs.rows.pad_after) < attrs.rows.span();
      if (!(is_point || is_stem) || filters.size() > kMostWeights || domain.dim(1) * domain.dim(2) < kFewestPixels)
        return;
    }
    Values results = node.outputs;
    results.resize(makes_filters ? 1 : 2);
    const StepKind kind = makes_filters         ? StepKind::ConvFilterGrad
                          : node.op == Op::Conv ? StepKind::Conv
                                                : StepKind::ConvInputGrad;
    Step& step = add(kind, node.inputs, results, {&node});
    step.activation = attrs.epilogue.activation;
    step.backward_activation = attrs.epilogue.backward_activation;
    step.rows = attrs.rows;
    step.columns = attrs.columns;
    step.groups = attrs.groups;
  }

  /// The operands of `value`, if it applies `fn` to a large image and to a number for each of its images and channels.
  Values image_and_gate(Value value, Fn fn) const {
    if (!value.is(fn) || !qualifies(value.node()) || !is_large(value) || value.dim(1) * value.dim(2) == 1) return {};
    for (const size_t slot : {0, 1}) {
      const Value gate = value.operand(1 - slot);
      if (value.operand(slot).shape() == value.shape() && !gate.is_constant() && gate.rank() == 4 &&
          gate.dim(0) == value.dim(0) && gate.dim(1) * gate.dim(2) == 1 && gate.dim(3) == value.dim(3))
        return {value.operand(slot), gate};
    }
    return {};
  }

  void find_gate(const Node& node) {
    const Values sum = image_and_gate(node.outputs[0], Fn::Add);
    const bool has_offset = !sum.empty() && readers.sole(sum[0]) != nullptr;
    const Value product = has_offset ? sum[0] : node.outputs[0];
    const Values factors = image_and_gate(product, Fn::Mul);
    if (factors.empty()) return;
    add(StepKind::Gate, {factors[0], factors[1], has_offset ? sum[1] : Value()}, node.outputs,
        has_offset ? std::vector{&product.node(), &node} : std::vector{&node});
  }

  void find_pixel_sums(const Node& node) {
    const auto& attrs = node.attrs<CombineAttrs>();
    const Value x = node.inputs[0];
    if (attrs.combine != Combine::Sum || attrs.axes != Axes{1, 2} || !is_large(x)) return;
    if (x.is(Fn::Mul) && qualifies(x.node()) && readers.sole(x) != nullptr &&
        x.operand(0).shape() == x.operand(1).shape()) {
      add(StepKind::PixelSums, x.node().inputs, node.outputs, {&x.node(), &node});
    } else {
      add(StepKind::PixelSums, {x, Value()}, node.outputs, {&node});
    }
  }

  /// Whether the first pass can join the step before it, or the second those after it.
  bool is_worth_splitting(const Node& norm) const {
    const auto is_step = [this](const Node* node) { return is_covered[node->id]; };
    return is_step(&norm.inputs[0].node()) ||
           (is_large(norm.outputs[0]) && std::ranges::all_of(readers.of(norm.outputs[0]), is_step));
  }

  Step& add_half(StepKind kind, const Values& operands, const Values& results, const Node& norm) {
    Step& step = add(kind, operands, results, {&norm});
    step.activation = norm.attrs<NormAttrs>().activation;
    step.epsilon = norm.attrs<NormAttrs>().epsilon;
    return step;
  }

  bool is_read(Value value) const { return readers.is_output(value) || !readers.of(value).empty(); }

  void split_norm(const Node& node) {
    const Values& in = node.inputs;
    const Values& out = node.outputs;
    add_half(StepKind::Moments, {in[0]}, {out[1], out[2]}, node);
    if (is_read(out[0])) add_half(StepKind::Normalize, {in[0], in[1], in[2], out[1], out[2], in[3]}, {out[0]}, node);
  }

  void split_norm_gradient(const Node& node) {
    const Values& out = node.outputs;
    Step& sums = add_half(StepKind::GradientSums, node.inputs, {Value(), out[1], out[2]}, node);
    const bool keeps_gradient = sums.activation && sums.activation.kind != Activation::Kind::Clamp;
    const int g = static_cast<int>(values.size());
    if (keeps_gradient) {
      sums.results[0] = g;
      values.push_back(out[0]);
    }
    if (!is_read(out[0])) return;
    Values operands = node.inputs;
    operands.insert(operands.end(), {out[1], out[2]});
    Step& second = add_half(StepKind::NormalizeGrad, operands, {out[0]}, node);
    if (!keeps_gradient) return;
    second.operands[0] = g;
    second.activation = {};
  }

  int64_t large_;
};

/// Goes through the graph in order, with one chain open. A step joins it or starts the next; any other node goes ahead
/// of it, unless it reads one of its results.
class ChainBuilder {
 public:
  ChainBuilder(const Graph& source, StepFinder& steps, Graph& target, int64_t band_floats)
      : steps_(steps),
        target_(target),
        band_floats_(band_floats),
        uses_(steps.values.size()),
        made_(steps.values.size()) {
    find_uses(source);
    for (const Value input : source.inputs())
      made_[input.id()] = target.input(input.node().attrs<InputAttrs>().name, input.dtype(), input.shape());
    for (const Node& node : source.nodes()) {
      if (!steps.readers.is_needed(node) || node.op == Op::Input) continue;
      for (const Step& step : steps.of_node[node.id]) {
        if (step.lazy_depth == 0) place(step);
      }
      if (steps.is_covered[node.id]) continue;
      if (std::ranges::any_of(ids_of(node.inputs), [this](int value) { return is_made_here(value); })) close();
      copy(node);
    }
    close();
    target.set_outputs(made(ids_of(source.outputs())));
  }

 private:
  struct Use {
    const Step* maker = nullptr;
    /// The steps that read it band by band.
    std::vector<const Step*> readers;
    bool is_needed_whole = false;
  };

  void find_uses(const Graph& source) {
    for (const Value output : source.outputs()) uses_[output.id()].is_needed_whole = true;
    for (const Node& node : source.nodes()) {
      for (const Value input : node.inputs) {
        if (input && steps_.readers.is_needed(node) && !steps_.is_covered[node.id])
          uses_[input.id()].is_needed_whole = true;
      }
      for (const Step& step : steps_.of_node[node.id]) note_uses(step);
    }
    for (std::vector<Step>& steps : steps_.of_node) {
      for (Step& step : steps) step.lazy_depth = lazy_depth_of(step);
    }
  }

  void note_uses(const Step& step) {
    for (size_t slot = 0; slot < step.operands.size(); ++slot) {
      if (step.operands[slot] == kAbsent) continue;
      Use& use = uses_[step.operands[slot]];
      step.reads_image(slot) ? use.readers.push_back(&step) : static_cast<void>(use.is_needed_whole = true);
    }
    for (size_t slot = 0; slot < step.results.size(); ++slot) {
      if (step.results[slot] == kAbsent) continue;
      uses_[step.results[slot]].maker = &step;
      if (!step.writes_image(slot)) uses_[step.results[slot]].is_needed_whole = true;
    }
  }

  int lazy_depth_of(const Step& step) const {
    const bool is_cheap = step.kind == StepKind::Gate || step.kind == StepKind::NormalizeGrad ||
                          (step.kind == StepKind::Normalize && step.operands.back() == kAbsent);
    if (!is_cheap || uses_[step.results[0]].is_needed_whole) return 0;
    int depth = 1;
    for (const int value : step.operands) {
      if (const Step* maker = lazy_maker(value)) depth = std::max(depth, maker->lazy_depth + 1);
    }
    return depth <= kMostLazySteps ? depth : 0;
  }

  const Step* maker_of(int value) const { return value == kAbsent ? nullptr : uses_[value].maker; }
  const Step* lazy_maker(int value) const {
    const Step* maker = maker_of(value);
    return maker != nullptr && maker->lazy_depth > 0 ? maker : nullptr;
  }
  bool is_open(const Step* step) const { return std::ranges::find(open_, step) != open_.end(); }
  bool is_made_here(int value) const { return is_open(maker_of(value)); }

  /// Appends the step after the lazy ones that it needs.
  void append(const Step& step, std::vector<const Step*>& steps) const {
    if (std::ranges::find(steps, &step) != steps.end()) return;
    for (const int value : step.operands) {
      if (const Step* maker = lazy_maker(value)) append(*maker, steps);
    }
    steps.push_back(&step);
  }

  void place(const Step& step) {
    if (!can_join(step)) close();
    append(step, open_);
  }

  /// It must share an image with the chain, and need nothing that is complete only when the chain is.
  bool can_join(const Step& step) const {
    std::vector<const Step*> added;
    append(step, added);
    size_t operands = 0;
    for (const Step* each : open_) operands += each->operands.size();
    for (const Step* each : added) operands += is_open(each) ? 0 : each->operands.size();
    if (open_.empty() || operands > kMostOperands) return false;
    bool shares = false;
    for (const Step* each : added) {
      for (size_t slot = 0; slot < each->operands.size(); ++slot) {
        const int value = each->operands[slot];
        if (is_made_here(value) && !(each->reads_image(slot) && is_image_result(value))) return false;
        if (!each->reads_image(slot) || (step.is_convolution() && !steps_.is_large(steps_.values[value]))) continue;
        shares = shares || is_made_here(value) ||
                 std::ranges::any_of(uses_[value].readers, [this](const Step* reader) { return is_open(reader); });
      }
    }
    return shares && !expands_for_a_window(step) && (!step.has_window() || can_run_ahead(step.operands[0], true));
  }

  bool is_image_result(int value) const {
    const Step& maker = *maker_of(value);
    return maker.writes_image(std::ranges::find(maker.results, value) - maker.results.begin());
  }

  /// The widest image of a mobile block is the one to keep out of memory, so the step that makes it starts a chain.
  bool expands_for_a_window(const Step& step) const {
    return step.kind == StepKind::Conv &&
           steps_.values[step.results[0]].size() > steps_.values[step.operands[0]].size() &&
           std::ranges::any_of(uses_[step.results[0]].readers, &Step::has_window);
  }

  /// Whether a window may ask for any rows of this value: whatever the chain does to make it must store nothing.
  bool can_run_ahead(int value, bool has_one_reader) const {
    const Step* maker = maker_of(value);
    if (lazy_maker(value) == nullptr) {
      if (!is_open(maker)) return true;
      const auto results = std::ranges::count_if(maker->results, [](int result) { return result != kAbsent; });
      if (!has_one_reader || results > 1 || uses_[value].is_needed_whole || uses_[value].readers.size() > 1)
        return false;
    }
    return std::ranges::all_of(maker->operands,
                               [&](int operand) { return can_run_ahead(operand, maker->lazy_depth == 0); });
  }

  bool is_only_read_here(int value) const {
    return !uses_[value].is_needed_whole && std::ranges::all_of(uses_[value].readers, [this](const Step* reader) {
      return is_open(reader) && (reader->lazy_depth == 0 || is_only_read_here(reader->results[0]));
    });
  }

  Values made(const std::vector<int>& ids) const {
    Values values;
    for (const int id : ids) values.push_back(id == kAbsent ? Value() : made_[id]);
    return values;
  }

  void copy(const Node& node) {
    target_.set_origin(node.origin);
    const Values results = target_.add(node.op, node.attributes, made(ids_of(node.inputs)));
    for (const Value output : node.outputs) made_[output.id()] = results[output.index()];
  }

  void close() {
    const auto is_half = [](const Node* node) { return node->op == Op::BatchNorm || node->op == Op::BatchNormGrad; };
    if (open_.size() == 1 && !is_half(open_[0]->nodes[0])) {
      for (const Node* node : open_[0]->nodes) copy(*node);
    } else if (!open_.empty()) {
      add_chain();
    }
    open_.clear();
  }

  void add_chain() {
    auto chain = std::make_shared<Chain>();
    chain->band_floats = band_floats_;
    std::vector<int> inputs;
    std::vector<int> results;
    std::unordered_map<int, int> images;
    for (const Step* step : open_) {
      std::vector<int>& operands = chain->steps.emplace_back(*step).operands;
      for (size_t slot = 0; slot < operands.size(); ++slot) {
        const int value = operands[slot];
        if (value == kAbsent || is_made_here(value)) continue;
        // Only images share an input, since one step may pack what another reads as it is.
        const int next = static_cast<int>(inputs.size());
        operands[slot] = step->reads_image(slot) ? images.emplace(value, next).first->second : next;
        if (operands[slot] == next) inputs.push_back(value);
      }
      std::ranges::copy_if(step->results, std::back_inserter(results), [](int value) { return value != kAbsent; });
    }
    const auto is_stored = [this](int value) { return lazy_maker(value) == nullptr && !is_only_read_here(value); };
    chain->inputs = static_cast<int>(inputs.size());
    chain->outputs = static_cast<int>(std::ranges::stable_partition(results, is_stored).begin() - results.begin());
    const auto index_of = [&](int value) {
      return chain->inputs + static_cast<int>(std::ranges::find(results, value) - results.begin());
    };
    for (size_t i = 0; i < open_.size(); ++i) {
      ChainStep& step = chain->steps[i];
      for (size_t slot = 0; slot < step.operands.size(); ++slot) {
        if (is_made_here(open_[i]->operands[slot])) step.operands[slot] = index_of(open_[i]->operands[slot]);
      }
      for (int& value : step.results) value = value == kAbsent ? kAbsent : index_of(value);
    }
    for (const auto* ids : {&inputs, &results}) {
      for (const int value : *ids) chain->values.push_back(steps_.values[value].shape());
    }
    const auto named = std::ranges::find_if(open_, &Step::is_convolution);
    target_.set_origin((named != open_.end() ? *named : open_.back())->nodes.back()->origin);
    const Values outputs = target_.add(Op::Chain, ChainAttrs{chain}, made(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) made_[results[i]] = outputs[i];
  }

  StepFinder& steps_;
  Graph& target_;
  int64_t band_floats_;
  /// Both by the values' ids.
  std::vector<Use> uses_;
  Values made_;
  std::vector<const Step*> open_;
};

}  // namespace

GraphPtr form_chains(const Graph& graph, int64_t cached_floats, int threads) {
  if (cached_floats == 0 || std::ranges::find(graph.nodes(), Op::Conv, &Node::op) == graph.nodes().end())
    return nullptr;
  StepFinder steps(graph, cached_floats * std::max(threads, 2));
  if (std::ranges::count(steps.is_covered, true) < 2) return nullptr;
  auto target = std::make_shared<Graph>(graph.folder());
  const ChainBuilder builder(graph, steps, *target, cached_floats);
  return target;
}

}  // namespace burnish::passes
