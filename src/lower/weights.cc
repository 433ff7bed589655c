#include "lower/weights.h"

#include "lower/resolved_model.h"

namespace burnish::lower {
namespace {

bool may_be_float(ElementType type) {
  return type == ElementType::Undefined || type == ElementType::Float32 || type == ElementType::Float64 ||
         type == ElementType::Float16 || type == ElementType::BFloat16;
}

/// For each slot, the slots that it is computed from.
using Edges = std::vector<std::vector<int>>;

std::vector<bool> reachable(const Edges& edges, std::vector<int> pending) {
  std::vector<bool> reached(edges.size());
  while (!pending.empty()) {
    const int slot = pending.back();
    pending.pop_back();
    if (slot == kNoSlot || reached[slot]) continue;
    reached[slot] = true;
    pending.insert(pending.end(), edges[slot].begin(), edges[slot].end());
  }
  return reached;
}

/// Follows two things backwards through a model: the paths of gradients, and the arithmetic that computes operators'
/// settings, such as Resize's scales.
class Flows {
 public:
  explicit Flows(const ResolvedModel& resolved)
      : resolved_(resolved),
        gradients_(resolved.slots.size()),
        preparations_(resolved.slots.size()),
        fixed_(resolved.slots.size()) {
    for (size_t slot = 0; slot < resolved.slots.size(); ++slot)
      fixed_[slot] = static_cast<bool>(resolved.slots[slot].stored);
    add(resolved.main);
  }

  std::vector<bool> with_gradient() const { return reachable(gradients_, resolved_.main.outputs); }
  std::vector<bool> settings() const { return reachable(preparations_, settings_); }

 private:
  void add(const Block& block) {
    for (const OperatorCall& call : block.calls) {
      add(call);
      for (const Block& inner : call.blocks) {
        add(inner);
        connect_last(call.outputs, inner.outputs);
        connect_last(inner.inputs, call.inputs);
        // What a body returns may come back as its input: one place earlier in a Loop, whose first input is a count.
        const size_t shift = call.node->op_type == "Loop" ? 1 : 0;
        for (size_t i = shift; i < std::min(inner.inputs.size(), inner.outputs.size() + shift); ++i) {
          connect(inner.inputs[i], {inner.outputs[i - shift]});
        }
      }
    }
  }

  void add(const OperatorCall& call) {
    const Traits traits = call.op != nullptr ? call.op->traits : Traits{};
    std::vector<int> read;
    std::vector<int> operands;
    bool fixed = call.blocks.empty();
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const int slot = call.inputs[i];
      if (slot == kNoSlot || is_among(i, traits.shape_only)) continue;
      fixed = fixed && fixed_[slot];
      read.push_back(slot);
      (is_among(i, traits.settings) && !standardizes_weights(call, slot) ? settings_ : operands).push_back(slot);
    }
    for (const int output : call.outputs) {
      if (output == kNoSlot) continue;
      fixed_[output] = fixed;
      if (fixed) preparations_[output] = read;
      if (traits.differentiable && call.blocks.empty()) connect(output, operands);
    }
  }

  /// Weight standardization is a batch norm of the filters, by statistics that are computed from them.
  bool standardizes_weights(const OperatorCall& call, int statistic) const {
    const Slot& slot = resolved_.slots[statistic];
    return call.node->op_type == "BatchNormalization" && call.inputs[0] != kNoSlot && fixed_[call.inputs[0]] &&
           !slot.stored && slot.producer != "Identity" && slot.producer != "Cast";
  }

  void connect(int result, const std::vector<int>& sources) {
    if (result == kNoSlot || !may_be_float(resolved_.slots[result].type)) return;
    gradients_[result].insert(gradients_[result].end(), sources.begin(), sources.end());
  }

  void connect_last(const std::vector<int>& results, const std::vector<int>& sources) {
    for (size_t back = 1; back <= std::min(results.size(), sources.size()); ++back) {
      connect(results[results.size() - back], {sources[sources.size() - back]});
    }
  }

  const ResolvedModel& resolved_;
  Edges gradients_;
  Edges preparations_;
  /// Whether a slot depends on nothing but stored tensors and shapes.
  std::vector<bool> fixed_;
  std::vector<int> settings_;
};

}  // namespace

void mark_trainable(ResolvedModel& resolved) {
  const Flows flows(resolved);
  const std::vector<bool> with_gradient = flows.with_gradient();
  const std::vector<bool> settings = flows.settings();
  for (size_t i = 0; i < resolved.slots.size(); ++i) {
    Slot& slot = resolved.slots[i];
    const bool is_writable = slot.addressable && slot.stored && onnx::to_dtype(slot.type);
    slot.trainable = is_writable && is_float(slot.stored.dtype()) && with_gradient[i] && !settings[i];
  }
}

std::vector<Weight> candidate_weights(const onnx::Model& model) {
  const ResolvedModel resolved = resolve_model(model);
  std::vector<Weight> weights;
  for (const Slot& slot : resolved.slots) {
    if (slot.trainable && !slot.stored.shape().empty() && slot.stored.size() > 0) {
      weights.push_back({slot.name, slot.stored});
    }
  }
  return weights;
}

}  // namespace burnish::lower
