#include "engine/staged_run.h"

#include <algorithm>

#include "base/hash.h"
#include "engine/compile.h"
#include "graph/keys.h"
#include "graph/rewriter.h"
#include "graph/sizes.h"
#include "graph/walk.h"
#include "passes/passes.h"

namespace burnish::engine {
namespace {

// After this many decisions we assume that the model is in a loop, whose iterations should all find the same cached
// plan.
constexpr int kDecisionsBeforeLoop = 8;
constexpr size_t kMostSteps = 256;

bool is_counter(Value value) { return value.is(Op::Constant) && value.size() == 1 && value.dtype() == DType::Int64; }

bool reads_data(const Node& node) {
  if (node.op == Op::Input) return node.outputs[0].shape().is_open() || node.outputs[0].size() > kMostSizes;
  return node.depends_on_input && (node.op == Op::MatMul || node.op == Op::Conv || node.op == Op::IntegerMatMul ||
                                   node.op == Op::LowBitMatMul || node.op == Op::IntegerConv);
}

}  // namespace

StagedRun::StagedRun(Runtime& runtime, PlanCache& plans, std::function<Tensor(Value)> feed)
    : runtime_(runtime), plans_(plans), feed_(std::move(feed)) {}

void StagedRun::record(Symbols& symbols, const Values& feeds, KnownTensors known, const RunHooks& hooks) {
  symbols_ = &symbols;
  inherited_ = std::move(known);
  hooks_ = hooks;
  trace_.emplace().slots.resize(feeds.size());
  for (const Value feed : feeds) slots_.emplace(feed.key(), slots_.size());
}

std::optional<Trace> StagedRun::take_trace() {
  if (trace_) trace_->find_last_uses();
  return std::exchange(trace_, std::nullopt);
}

Tensor StagedRun::evaluate(Value wanted, FunctionRef<Values()> live) {
  if (wanted.is_constant()) return evaluate_constant(wanted);
  if (wanted.node().depends_on_input && !is_ready(wanted)) ++decisions_;
  Tensor answer = compute(wanted, live);
  // Much data will not come again, and neither will a loop's length.
  const bool is_particular = wanted.node().depends_on_input && answer.size() > kMostSizes;
  if (is_particular || decisions_ > kDecisionsBeforeLoop) trace_.reset();
  add_question(wanted, answer, false);
  return answer;
}

Dims StagedRun::evaluate_sizes(Value wanted, FunctionRef<Values()> live) {
  if (symbols_ == nullptr || wanted.is_constant()) return ConstantEvaluator::evaluate_sizes(wanted, live);
  const Tensor answer = compute(wanted, live).as(DType::Int64);
  add_question(wanted, answer, true);
  Dims sizes;
  for (const int64_t size : answer.values<int64_t>()) {
    sizes.push_back(may_be_symbol(size) ? symbols_->add(size, hash_combine(wanted.key(), sizes.size())) : Dim(size));
  }
  return sizes;
}

Tensor StagedRun::compute(Value wanted, FunctionRef<Values()> live) {
  for (const Node* node : nodes_behind({wanted}, [this](Value v) { return examined_.contains(v.key()); })) {
    for (const Value output : node->outputs) examined_.insert(output.key());
    has_read_data_ = has_read_data_ || reads_data(*node);
  }
  // A copy, since it may become a constant of a cached program, and the caller may change the original.
  if (wanted.is(Op::Input)) return feed_(wanted).clone();
  if (!is_ready(wanted)) {
    // If only settings and sizes are needed, the rest of the graph is left for later, when it can be fused as a whole.
    const bool is_cheap = !wanted.node().depends_on_input || (!has_read_data_ && decisions_ < kDecisionsBeforeLoop);
    Values roots = is_cheap ? Values() : live();
    std::erase_if(roots, [](Value root) { return !root || !root.node().depends_on_input; });
    roots.push_back(wanted);
    run_stage(roots);
    if (roots.size() > 1) forget_all_but(roots);
  }
  return ready_.at(wanted.key());
}

std::vector<Tensor> StagedRun::finish(const Values& wanted) {
  const size_t steps = trace_ ? trace_->steps.size() : 0;
  run_stage(wanted);
  if (trace_ && trace_->steps.size() == steps) add_step();
  std::vector<Tensor> results;
  std::unordered_map<uint64_t, size_t> delivered;
  for (const Value value : wanted) {
    if (trace_) trace_->results.push_back(slot_of(value));
    // The caller may change a result, so none shares memory with the model, the inputs or another result.
    const auto [first, is_first] = delivered.try_emplace(value.key(), results.size());
    auto computed = ready_.extract(value.key());
    results.push_back(!is_first  ? results[first->second].clone()
                      : computed ? std::move(computed.mapped())
                                 : tensor_of(value).clone());
  }
  return results;
}

Tensor StagedRun::tensor_of(Value value) const {
  return value.is(Op::Input) ? feed_(value) : value.is_constant() ? evaluate_constant(value) : ready_.at(value.key());
}

void StagedRun::run_stage(const Values& wanted) {
  Values roots;
  std::unordered_set<int> listed;
  for (const Value value : wanted) {
    if (value && !value.is_constant() && !is_ready(value) && listed.insert(value.id()).second) roots.push_back(value);
  }
  if (roots.empty()) return;

  const bool in_loop = decisions_ > kDecisionsBeforeLoop;
  const GraphPtr stage = new_graph();
  Rewriter rewriter(roots[0].graph(), *stage);
  Values inputs;
  for (const Node* node : nodes_behind(roots, [this](Value value) { return is_ready(value); })) {
    for (const Value input : node->inputs) {
      if (!input || rewriter[input] || !(is_ready(input) || (in_loop && !node->is_constant && is_counter(input))))
        continue;
      rewriter.bind(input, stage->input("", input.dtype(), input.shape()));
      inputs.push_back(input);
    }
  }
  stage->set_outputs(rewriter.copy(roots));

  Trace::Step* step = trace_ ? &add_step() : nullptr;
  // A plan must find every guard that it rests on among its own.
  if (step == nullptr && symbols_ != nullptr) symbols_->take_conditions();
  const auto [plan, program] = find_or_plan(*stage, runtime_, plans_, symbols_);
  if (step != nullptr) {
    step->plan = plan;
    for (const Value input : inputs) step->inputs.push_back(slot_of(input));
    for (const Value root : roots) step->outputs.push_back(slot_of(root));
  }

  std::vector<Tensor> results;
  if (std::ranges::all_of(roots, [this](Value root) { return inherited_.contains(root.key()); })) {
    for (const Value root : roots) results.push_back(std::move(inherited_.extract(root.key()).mapped()));
  } else {
    std::vector<Tensor> tensors;
    for (const Value input : inputs) tensors.push_back(tensor_of(input));
    results = program->run(tensors, hooks_);
  }
  for (size_t i = 0; i < roots.size(); ++i) {
    if (results[i].bytes() > kSmallConstantBytes) large_.push_back(roots[i].key());
    ready_[roots[i].key()] = std::move(results[i]);
  }
}

// A value that was dropped and is needed after all is simply computed again.
void StagedRun::forget_all_but(const Values& live) {
  std::unordered_set<uint64_t> kept;
  for (const Value value : live) kept.insert(value.key());
  std::erase_if(large_, [&](uint64_t key) { return !kept.contains(key) && ready_.erase(key) > 0; });
}

size_t StagedRun::slot_of(Value value) {
  const auto [slot, is_new] = slots_.try_emplace(value.key(), trace_->slots.size());
  if (is_new) {
    trace_->slots.push_back(
        {value.key(), value.is_constant() ? evaluate_constant(value) : Tensor(), value.is(Op::Input)});
  }
  return slot->second;
}

Trace::Step& StagedRun::add_step() {
  Trace::Step& step = trace_->steps.emplace_back(Trace::Step{symbols_->take_conditions()});
  passes::dump("guards of lowering", [&step] { return step.conditions.describe(); });
  return step;
}

void StagedRun::add_question(Value asked, const Tensor& answer, bool gives_sizes) {
  if (trace_ && trace_->steps.size() >= kMostSteps) trace_.reset();
  if (!trace_) return;
  Trace::Step& step = trace_->steps.empty() || trace_->steps.back().question ? add_step() : trace_->steps.back();
  step.question = {slot_of(asked), answer.clone(), gives_sizes};
}

}  // namespace burnish::engine
