// A Learner's step: from a micro-batch to an update.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "train/learner.h"

namespace burnish::training {
namespace {

constexpr int kMostSkipsInARow = 10;

}  // namespace

Request Learner::training_request(const TensorMap& feeds, const Tensor& target) const {
  uint64_t seed = hash_combine(hash_combine(options_.seed, counters_.updates), counters_.group.steps);
  if (ranks_ != nullptr && ranks_->rank() > 0) seed = hash_combine(seed, ranks_->rank());
  return {.feeds = feeds, .target = target, .dropout_seed = seed};
}

size_t Learner::resident_bytes() const {
  size_t bytes = updater_.bytes();
  for (const DeviceTensor& weight : parameters_.weights()) bytes += weight.bytes();
  return bytes;
}

TensorMap Learner::gradients(const TensorMap& feeds, const Tensor& target, const std::vector<std::string>& inputs) {
  Request request = training_request(feeds, target);
  request.inputs = inputs;
  const Job job = programs_.prepare(request, resident_bytes());
  const Outcome outcome = programs_.run(job, gradients_, 1);
  TensorMap named;
  for (size_t i = 0; i < gradients_.size(); ++i) {
    if (job.plan->reached[i])
      named[parameters_.names()[i]] = gradients_[i].read().as(parameters_.weights()[i].type().dtype);
  }
  for (size_t i = 0; i < inputs.size(); ++i) named[inputs[i]] = outcome.tensors[i];
  return named;
}

BatchResult Learner::evaluate(const TensorMap& feeds, const Tensor& target) {
  const Request request{.feeds = feeds, .target = target, .is_training = false};
  const Job job = programs_.prepare(request, resident_bytes());
  const Outcome outcome = programs_.run(job, {}, 1);
  return {outcome.tensors.front(), outcome.loss, job.targets.weight};
}

void Learner::announce_group(int64_t samples) {
  require(samples >= 1, "a group of {} samples was announced; it must have at least 1", samples);
  require(counters_.group.steps == 0, "a group was announced after its first micro-batch; announce it before");
  counters_.group.announced_samples = samples;
}

double Learner::step(const TensorMap& feeds, const Tensor& target, std::vector<KernelProfile>* profile) {
  require(!gradients_.empty(), "no weight is left to train; freeze fewer, or let the loss read another output");
  rate_factor();  // throws now if the schedule cannot be followed, before anything has changed
  updater_.compile();
  const Request request = training_request(feeds, target);
  Pass pass = ranks_ != nullptr ? run_with_other_ranks(request, profile) : run_alone(request, profile);
  require(std::find(pass.reached.begin(), pass.reached.end(), true) != pass.reached.end(),
          "the loss on \"{}\" depends on no weight that learns; freeze fewer, or let it read another output", output());
  const double loss = pass.loss;
  const bool is_last = completes_group();
  const RunHooks hooks{.profile = profile};
  add_to_group(std::move(pass), hooks);
  if (is_last) end_group(hooks);
  stop_if_stuck();
  return loss;
}

void Learner::flush() {
  if (counters_.group.steps == 0) return;
  updater_.compile();
  if (counters_.group.kept_steps > 0) merge_accumulators(true);
  end_group({});
  stop_if_stuck();
}

Learner::Pass Learner::run_alone(const Request& request, std::vector<KernelProfile>* profile) {
  const Job job = programs_.prepare(request, resident_bytes());
  Outcome outcome = programs_.run(job, gradients_, loss_scaling(), profile);
  return {outcome.loss, job.targets.weight, static_cast<double>(sample_count(request.target)),
          std::move(outcome.statistics), job.plan->reached};
}

// Accumulators hold the mean so far, not a weighted sum, which would soon outgrow float16.
Blend Learner::blend_for(const Pass& pass) const {
  const Group& group = counters_.group;
  const double rescale = group.kept_steps == 0 ? 0 : loss_scaling() / group.loss_scaling;
  if (options_.reduction == Reduction::Sum) return {rescale, 1, rescale, 1};
  const double total = group.weight + pass.weight;
  const double take = total > 0 ? pass.weight / total : 1;
  return {rescale * (1 - take), take, rescale,
          group.announced_samples > 0 ? pass.samples / static_cast<double>(group.announced_samples)
                                      : 1.0 / options_.accumulate};
}

void Learner::add_to_group(Pass pass, const RunHooks& hooks) {
  Group& group = counters_.group;
  if (updater_.accumulates_in_velocity()) {
    if (const std::string culprit = first_not_finite(squared_norms(hooks), pass.statistics); !culprit.empty()) {
      ++group.steps;
      return report_skipped(culprit, "a micro-batch was dropped");
    }
    counters_.skipped_in_a_row = 0;
  }
  if (options_.accumulate > 1) {
    updater_.accumulate(pass.includes_accumulators ? Blend() : blend_for(pass), loss_scaling(), hooks);
  }
  if (group.kept_steps == 0) statistics_before_group_ = parameters_.live_statistics();
  parameters_.set_live_statistics(std::move(pass.statistics));
  group.reached.resize(pass.reached.size());
  for (size_t i = 0; i < pass.reached.size(); ++i) group.reached[i] = group.reached[i] || pass.reached[i];
  group.weight += pass.weight;
  group.loss_scaling = loss_scaling();
  ++group.kept_steps;
  ++group.steps;
}

void Learner::end_group(const RunHooks& hooks) {
  Group group = std::exchange(counters_.group, {});
  if (group.kept_steps == 0) return;
  // Micro-batches that went into a velocity have been checked one by one, and are never clipped.
  std::vector<double> norms =
      updater_.accumulates_in_velocity() ? std::vector<double>(gradients_.size()) : squared_norms(hooks);
  if (const std::string culprit = first_not_finite(norms, parameters_.live_statistics()); !culprit.empty()) {
    parameters_.set_live_statistics(statistics_before_group_);
    return report_skipped(culprit, "the update was skipped");
  }
  updater_.update({std::move(norms), std::move(group.reached), group.loss_scaling, rate_factor(), counters_.updates},
                  hooks);
  ++counters_.updates;
  counters_.skipped_in_a_row = 0;
}

// Ranks on unlike processors could round a sum differently, so all go by rank 0's.
std::vector<double> Learner::squared_norms(const RunHooks& hooks) {
  std::vector<double> norms = updater_.squared_norms(hooks);
  if (ranks_ != nullptr) {
    ranks_->start_broadcast(std::as_writable_bytes(std::span(norms)), 0);
    ranks_->wait();
  }
  return norms;
}

std::string Learner::first_not_finite(const std::vector<double>& squared_norms, const TensorMap& statistics) const {
  for (size_t i = squared_norms.size(); i-- > 0;) {
    if (!std::isfinite(squared_norms[i])) return fmt::format("the gradient of \"{}\"", parameters_.names()[i]);
  }
  for (const auto& [name, statistic] : statistics) {
    const auto values = statistic.values<float>();
    if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); })) {
      return fmt::format("the statistic \"{}\"", name);
    }
  }
  return "";
}

void Learner::report_skipped(const std::string& culprit, const char* what) {
  ++counters_.skipped;
  ++counters_.skipped_in_a_row;
  if (ranks_ == nullptr || ranks_->rank() == 0) {
    warn(fmt::format("{} is not finite at update {}, so {}", culprit, counters_.updates + 1, what));
  }
}

void Learner::stop_if_stuck() {
  if (counters_.skipped_in_a_row < kMostSkipsInARow) return;
  counters_.skipped_in_a_row = 0;
  fail(
      "the gradient was not finite {} times in a row; lower the learning rate or the loss scaling, clip the gradient's "
      "norm, and check the data for NaN and for the scaling that the model expects",
      kMostSkipsInARow);
}

}  // namespace burnish::training
