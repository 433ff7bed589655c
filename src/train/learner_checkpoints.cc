// A Learner's state, to and from a checkpoint.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "edit/weights/weights.h"
#include "train/learner.h"

namespace burnish::training {
namespace {

// Kinds of a checkpoint's tensors, beside the names of the optimizer's states.
/// The float32 weights and statistics that the model itself holds in another type.
constexpr const char* kExact = "exact";
constexpr const char* kSnapshot = "snapshot";
constexpr const char* kAverage = "average";
constexpr const char* kBeforeGroup = "before_group";

void require_intact(bool condition, const std::string& what) {
  require(condition, "the checkpoint is damaged: {} does not fit its model; restore it from a copy", what);
}

/// Whether the tensor was learning when the checkpoint was written, as far as the optimizer had state for it.
bool has_state(const Checkpoint& checkpoint, const std::string& name) {
  return std::ranges::any_of(std::array{"accumulator", "velocity", "exp_avg"}, [&](const char* kind) {
    return checkpoint.tensors.contains(kind) && checkpoint.tensors.at(kind).contains(name);
  });
}

}  // namespace

// Release 0.1.0 trained every tensor but scalars. In the middle of a group, each one that learns has some state.
void Learner::restore_reached(const Checkpoint& checkpoint) {
  const std::vector<bool>& written = checkpoint.counters.group.reached;
  std::vector<bool>& reached = counters_.group.reached;
  if (counters_.group.kept_steps == 0) return require_intact(written.empty(), "its count of steps");
  reached.assign(gradients_.size(), false);
  size_t count = 0;
  for (const std::string& name : parameters_.candidates()) {
    if (!has_state(checkpoint, name)) continue;
    if (count < written.size() && parameters_.find(name) >= 0) reached[parameters_.find(name)] = written[count];
    ++count;
  }
  require_intact(count == written.size(), "its count of steps");
}

void Learner::restore(Checkpoint& checkpoint) {
  counters_ = checkpoint.counters;
  const AccumulationGroup& group = counters_.group;
  const auto is_count = [](int64_t count) { return count >= 0 && count < int64_t{1} << 53; };
  require_intact(is_count(counters_.updates) && is_count(counters_.skipped) && is_count(counters_.skipped_in_a_row) &&
                     group.kept_steps >= 0 && group.kept_steps <= group.steps && group.steps < options_.accumulate &&
                     group.weight >= 0 && group.loss_scaling > 0,
                 "its count of steps");
  restore_reached(checkpoint);
  for (const char* kind : {kExact, kSnapshot, kAverage, kBeforeGroup}) parameters_.check(checkpoint.tensors[kind]);
  parameters_.assign(checkpoint.tensors[kExact]);
  snapshot_ = checkpoint.tensors[kSnapshot];
  for (const auto& [name, tensor] : checkpoint.tensors[kAverage]) average_[name] = tensor.clone();
  const RunningStatistics& statistics = parameters_.statistics();
  for (const char* kind : {kExact, kBeforeGroup}) statistics.write(statistics.before_group(), checkpoint.tensors[kind]);
  loop_state_ = std::move(checkpoint.loop_state);

  // The checkpoint has the sum over all ranks, which only one of them may take up again.
  const bool holds_accumulators = ranks_ == nullptr || ranks_->rank() == 0 || updater_.accumulates_in_velocity();
  for (size_t i = 0; i < gradients_.size(); ++i) {
    const std::string& name = parameters_.names()[i];
    if (!has_state(checkpoint, name)) continue;
    for (const auto& [kind, state] : updater_.weights()[i].states()) {
      if (kind == "accumulator" && (group.kept_steps == 0 || !holds_accumulators)) continue;
      const Tensor stored = checkpoint.tensors[kind][name];
      require_intact(stored && Type{stored.dtype(), stored.shape()} == state.type(),
                     fmt::format("the {} of \"{}\"", kind, name));
      state.write(stored);
    }
  }
}

void Learner::save(const std::filesystem::path& path) {
  const bool has_group = counters_.group.kept_steps > 0;
  if (has_group) merge_accumulators(false);
  const auto write = [&] {
    Checkpoint checkpoint{parameters_.skeleton(),
                          options_,
                          counters_,
                          {{kSnapshot, snapshot_}, {kAverage, average_}},
                          loop_state_,
                          defaults_};
    const TensorMap changing = finite_tensors();
    edit::replace_tensors(checkpoint.model, changing);
    const TensorMap stored = edit::stored_tensors(checkpoint.model);
    for (const auto& [name, tensor] : changing) {
      if (stored.at(name).dtype() == DType::Float16) checkpoint.tensors[kExact][name] = tensor;
    }
    const RunningStatistics& statistics = parameters_.statistics();
    if (has_group) checkpoint.tensors[kBeforeGroup] = statistics.read(statistics.before_group());
    for (size_t i = 0; i < gradients_.size(); ++i) {
      for (const auto& [kind, state] : updater_.weights()[i].states()) {
        if (kind != "accumulator" || has_group) checkpoint.tensors[kind][parameters_.names()[i]] = state.read();
      }
    }
    write_checkpoint(std::move(checkpoint), path);
  };
  if (ranks_ == nullptr) return write();
  throw_first_failure(ranks_->rank() == 0 ? failure_of(write) : "");
}

}  // namespace burnish::training
