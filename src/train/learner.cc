// A Learner's life: setting up, its weights and options, and checkpoints. learner_step.cc has the step.
#include "train/learner.h"

#include <algorithm>

#include "base/error.h"
#include "edit/weights.h"
#include "engine/compile.h"

namespace burnish::training {
namespace {

// Kinds of a checkpoint's tensors, beside the names of the optimizer's states.
/// The float32 weights and statistics that the model itself holds in another type.
constexpr const char* kExact = "exact";
constexpr const char* kSnapshot = "snapshot";
constexpr const char* kBeforeGroup = "before_group";

double scheduled_rate(const Schedule& schedule, double lr, int64_t step, int64_t steps_per_epoch) {
  return std::visit([&](const auto& kind) { return kind.rate(lr, step, steps_per_epoch); }, schedule);
}

TrainerOptions checked(TrainerOptions options) {
  require(options.accumulate >= 1, "accumulate is {}; it counts micro-batches, and must be at least 1",
          options.accumulate);
  require(options.warmup >= 0, "warmup is {}; it counts updates, and must be at least 0", options.warmup);
  require(options.steps_per_epoch >= 0, "steps_per_epoch is {}; it must be at least 1", options.steps_per_epoch);
  check_ranges(to_spec(options.optimizer));
  if (options.schedule) scheduled_rate(*options.schedule, 1, 0, 1);
  return options;
}

ComputeOptions sharing_cores(ComputeOptions compute, const Communicator* ranks) {
  if (compute.threads == 0 && ranks != nullptr) compute.threads = threads_for(ranks);
  return compute;
}

void require_intact(bool condition, const std::string& what) {
  require(condition, "the checkpoint is damaged: {} does not fit its model; restore it from a copy", what);
}

}  // namespace

Learner::Learner(Checkpoint start, std::vector<TensorInfo> inputs)
    : options_(checked(std::move(start.options))),
      ranks_(options_.distributed ? join_job() : nullptr),
      runtime_(engine::open_runtime(sharing_cores(options_.compute, ranks_))),
      objective_(start.model, options_),
      parameters_(std::move(start.model), objective_.output(), options_, *runtime_),
      updater_(*runtime_, parameters_, options_.optimizer, options_.accumulate > 1),
      programs_({*runtime_, parameters_, objective_, std::move(inputs), options_.dropout}) {
  for (const WeightUpdate& weight : updater_.weights()) gradients_.push_back(weight.gradient());
  if (!start.tensors.empty()) restore(start);
  if (ranks_ != nullptr) start_with_other_ranks();
}

void Learner::restore(Checkpoint& checkpoint) {
  counters_ = checkpoint.counters;
  const Group& group = counters_.group;
  require_intact(counters_.updates >= 0 && group.kept_steps >= 0 && group.kept_steps <= group.steps &&
                     group.steps < options_.accumulate && group.weight >= 0 && group.loss_scaling > 0 &&
                     group.reached.size() == (group.kept_steps > 0 ? gradients_.size() : 0),
                 "its count of steps");
  for (const char* kind : {kExact, kSnapshot, kBeforeGroup}) parameters_.check(checkpoint.tensors[kind]);
  parameters_.assign(checkpoint.tensors[kExact]);
  snapshot_ = checkpoint.tensors[kSnapshot];
  const RunningStatistics& statistics = parameters_.statistics();
  for (const char* kind : {kExact, kBeforeGroup}) statistics.write(statistics.before_group(), checkpoint.tensors[kind]);
  loop_state_ = std::move(checkpoint.loop_state);

  // The checkpoint has the sum over all ranks, which only one of them may take up again.
  const bool holds_accumulators = ranks_ == nullptr || ranks_->rank() == 0 || updater_.accumulates_in_velocity();
  for (size_t i = 0; i < gradients_.size(); ++i) {
    const std::string& name = parameters_.names()[i];
    for (const auto& [kind, state] : updater_.weights()[i].states()) {
      if (kind == "accumulator" && (group.kept_steps == 0 || !holds_accumulators)) continue;
      const Tensor stored = checkpoint.tensors[kind][name];
      require_intact(stored && Type{stored.dtype(), stored.shape()} == state.type(),
                     fmt::format("the {} of \"{}\"", kind, name));
      state.write(stored);
    }
  }
}

double Learner::rate_factor() const {
  const auto update = static_cast<double>(counters_.updates);
  const double warm = options_.warmup == 0 ? 1 : std::min(1.0, (update + 1) / static_cast<double>(options_.warmup));
  if (!options_.schedule) return warm;
  require(options_.steps_per_epoch > 0,
          "a schedule needs steps_per_epoch, the updates in one epoch; give it, or fit data that has a length");
  // Where the general rate is 0, only weights with a rate of their own learn; they follow the schedule's shape.
  const double lr = updater_.general()["lr"] > 0 ? updater_.general()["lr"] : 1;
  return warm * scheduled_rate(*options_.schedule, lr, counters_.updates, options_.steps_per_epoch) / lr;
}

void Learner::set_steps_per_epoch(int64_t updates) {
  require(updates >= 1, "steps_per_epoch is {}; it must be at least 1", updates);
  options_.steps_per_epoch = updates;
}

void Learner::set_weights(const TensorMap& weights) {
  parameters_.check(weights);
  std::vector<std::pair<int64_t, Tensor>> replaced;
  for (const auto& [name, tensor] : weights) {
    const int64_t index = parameters_.find(name);
    if (index >= 0 && updater_.weights()[index].holds_weight_decay())
      replaced.emplace_back(index, parameters_.weights()[index].read());
  }
  parameters_.assign(weights);
  for (const auto& [index, old] : replaced) updater_.weights()[index].follow_weight(old);
  parameters_.statistics().write(parameters_.statistics().before_group(), weights);
}

void Learner::take_snapshot() {
  snapshot_.clear();
  snapshot_ = parameters_.changing_tensors();
}

void Learner::restore_snapshot() { set_weights(snapshot_); }

void Learner::set_optimizer(const Optimizer& optimizer) {
  updater_.replace(optimizer);
  options_.optimizer = to_optimizer(updater_.spec());
}

std::map<std::string, TensorMap> Learner::optimizer_state() const {
  std::map<std::string, TensorMap> all;
  for (size_t i = 0; i < gradients_.size(); ++i) {
    TensorMap& own = all[parameters_.names()[i]];
    for (const auto& [kind, state] : updater_.weights()[i].states()) {
      const bool is_stale = kind == "accumulator" && counters_.group.kept_steps == 0;
      own[kind] = is_stale ? Tensor(state.type().dtype, state.type().shape) : state.read();
    }
  }
  return all;
}

onnx::Model Learner::model() const {
  onnx::Model model = parameters_.skeleton();
  edit::replace_tensors(model, parameters_.changing_tensors());
  return model;
}

void Learner::save(const std::filesystem::path& path) {
  const bool has_group = counters_.group.kept_steps > 0;
  if (has_group) merge_accumulators(false);
  const auto write = [&] {
    Checkpoint checkpoint{parameters_.skeleton(), options_, counters_, {{kSnapshot, snapshot_}}, loop_state_};
    const TensorMap changing = parameters_.changing_tensors();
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
