#include "lower/statistics.h"

#include "lower/plan.h"

namespace burnish::lower {
namespace {

void collect(const Plan& plan, const Block& block, std::vector<RunningStatistics>& found) {
  for (const Step& step : block.steps) {
    for (const Block& inner : step.blocks) collect(plan, inner, found);
    if (step.op == nullptr || step.node->op_type != "BatchNormalization" || step.inputs.size() != 5) continue;
    if (step.inputs[3] == kNoSlot || step.inputs[4] == kNoSlot) continue;
    const Slot& mean = plan.slots[step.inputs[3]];
    const Slot& variance = plan.slots[step.inputs[4]];
    const auto is_stored = [](const Slot& slot) { return slot.addressable && onnx::to_dtype(slot.type); };
    found.push_back({mean.name, variance.name, is_stored(mean) && is_stored(variance)});
  }
}

}  // namespace

std::vector<RunningStatistics> running_statistics(const onnx::Model& model) {
  const Plan plan = make_plan(model);
  std::vector<RunningStatistics> found;
  collect(plan, plan.main, found);
  return found;
}

}  // namespace burnish::lower
