// A Learner's setting up, its weights and its options. The files beside this have the step, checkpoints and ranks.
#include "train/learner.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "edit/sample_axis.h"
#include "edit/weights/weights.h"
#include "engine/compile.h"
#include "options/trainer_rows.h"

namespace burnish::training {
namespace {

double scheduled_rate(const Schedule& schedule, double lr, int64_t step, int64_t steps_per_epoch) {
  return std::visit([&](const auto& kind) { return kind.rate(lr, step, steps_per_epoch); }, schedule);
}

TrainerOptions checked(TrainerOptions options) {
  const options::Table table = options::table_of(options);
  options::fill_defaults(table);
  options::check(table);
  check_ranges(to_spec(options.optimizer));
  if (options.schedule) scheduled_rate(*options.schedule, 1, 0, 1);
  return options;
}

ComputeOptions sharing_cores(ComputeOptions compute, const Communicator* ranks) {
  if (compute.threads == 0 && ranks != nullptr) compute.threads = threads_for(ranks);
  return compute;
}

}  // namespace

Learner::Learner(Checkpoint start, std::vector<TensorInfo> inputs)
    : options_(checked(std::move(start.options))),
      ranks_(options_.distributed ? join_job() : nullptr),
      runtime_(engine::open_runtime(sharing_cores(options_.compute, ranks_))),
      objective_(start.model, options_),
      parameters_(std::move(start.model), objective_.outputs(), options_, *runtime_),
      updater_(*runtime_, parameters_, options_.optimizer, options_.accumulate > 1),
      programs_({*runtime_, parameters_, objective_, std::move(inputs), edit::time_major_values(parameters_.skeleton()),
                 options_.dropout}),
      defaults_(std::move(start.defaults)) {
  for (const WeightUpdate& weight : updater_.weights()) gradients_.push_back(weight.gradient());
  if (!start.tensors.empty()) restore(start);
  if (ranks_ != nullptr) start_with_other_ranks();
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

void Learner::expect_batches_per_epoch(int64_t batches) {
  if (options_.steps_per_epoch == 0) options_.steps_per_epoch = ceil_div(batches, options_.accumulate);
}

void Learner::set_weights(const TensorMap& weights) {
  parameters_.check(weights);
  parameters_.check_finite(weights, "give smaller or finite values");
  replace_weights(weights);
}

void Learner::replace_weights(const TensorMap& weights) {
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

void Learner::restore_snapshot() { replace_weights(snapshot_); }

void Learner::add_to_average(double share) {
  for (auto& [name, tensor] : parameters_.changing_tensors()) {
    const auto [entry, is_first] = average_.try_emplace(name, tensor);
    if (tensor.dtype() != DType::Float32) entry->second = tensor;
    if (is_first || tensor.dtype() != DType::Float32) continue;
    const std::span<float> average = entry->second.values<float>();
    std::ranges::transform(average, tensor.values<float>(), average.begin(), [&](float old, float now) {
      return old == now ? old : old + static_cast<float>(share) * (now - old);  // a mask's infinities stay
    });
  }
}

void Learner::swap_with_average() {
  if (!average_.empty()) replace_weights(std::exchange(average_, parameters_.changing_tensors()));
}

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

TensorMap Learner::finite_tensors() const {
  TensorMap tensors = parameters_.changing_tensors();
  parameters_.check_finite(tensors, "training has diverged and nothing was written, so lower the learning rate");
  return tensors;
}

onnx::Model Learner::model() const {
  onnx::Model model = parameters_.skeleton();
  edit::replace_tensors(model, finite_tensors());
  return model;
}

}  // namespace burnish::training
