// What a Learner does differently as one of several ranks.
#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "train/learner.h"

namespace burnish::training {
namespace {

void broadcast(Communicator& ranks, Tensor& tensor) {
  ranks.start_broadcast({static_cast<std::byte*>(tensor.data()), tensor.bytes()}, 0);
  ranks.wait();
}

}  // namespace

void Learner::start_with_other_ranks() {
  // The seed may differ: the head comes from rank 0, and each rank has its own dropout masks anyway.
  std::map<std::string, std::string> facts = record_facts(to_record(options_, counters_));
  facts.erase("seed");
  facts["model"] = fmt::format("{} nodes with the fingerprint {:016x}", parameters_.skeleton().graph.nodes.size(),
                               fingerprint(parameters_.skeleton()));
  if (const Model* loss = std::get_if<Model>(&options_.loss)) {
    facts["loss model"] = fmt::format("{:016x}", hash_text(loss->to_bytes()));
  }
  require_agreement(ranks_, facts);

  TensorMap tensors = parameters_.changing_tensors();
  for (auto& [name, tensor] : tensors) {
    if (parameters_.find(name) < 0) tensor = tensor.clone();
    broadcast(*ranks_, tensor);
  }
  parameters_.assign(tensors);
  for (const WeightUpdate& weight : updater_.weights()) {
    for (const auto& [kind, state] : weight.states()) {
      if (kind == "accumulator") continue;
      Tensor values = state.read();
      broadcast(*ranks_, values);
      state.write(values);
    }
  }
  exchange_.emplace(*ranks_, runtime_->device(), updater_.weights());
}

std::string Learner::failure_of(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void Learner::throw_first_failure(const std::string& own) const {
  const std::vector<std::string> failures = gather_from(ranks_, own);
  for (size_t rank = 0; rank < failures.size(); ++rank) {
    if (!failures[rank].empty()) fail("on rank {}: {}", rank, failures[rank]);
  }
}

Learner::Pass Learner::run_with_other_ranks(const Request& request, std::vector<KernelProfile>* profile) {
  std::optional<Job> job;
  std::string failure = failure_of([&] {
    if (!request.target || sample_count(request.target) > 0) job.emplace(programs_.prepare(request, resident_bytes()));
  });
  const double own_weight = job ? job->targets.weight : 0;
  const double own_samples = job ? static_cast<double>(sample_count(request.target)) : 0;
  double totals[] = {own_weight, own_samples, failure.empty() ? 0.0 : 1.0};
  sum_over(ranks_, totals);
  if (totals[2] > 0) throw_first_failure(failure);
  require(totals[1] > 0, "the batch has no samples on any rank; give at least one");

  Pass pass{.weight = totals[0], .samples = totals[1], .statistics = parameters_.live_statistics()};
  pass.reached = job ? job->plan->reached : std::vector<bool>(gradients_.size());
  const double share = pass.weight > 0 ? own_weight / pass.weight : 0;
  // Accumulators stay apart until the group's last micro-batch, which takes them along.
  const bool takes_accumulators = completes_group() && !updater_.accumulates_in_velocity();
  const bool exchanges = takes_accumulators || updater_.accumulates_in_velocity();
  const Blend blend = takes_accumulators && options_.accumulate > 1 ? blend_for(pass) : Blend();
  std::function<void(size_t)> on_gradient;
  if (exchanges) {
    exchange_->begin(blend.keep, job ? blend.take : 0);
    on_gradient = [this](size_t weight) { exchange_->offer(weight); };
  }
  if (job) {
    failure = failure_of([&] {
      const double factor = loss_scaling() * (options_.reduction == Reduction::Mean ? share : 1);
      Outcome outcome = programs_.run(*job, gradients_, factor, profile, on_gradient);
      pass.loss = share * outcome.loss;
      pass.statistics = std::move(outcome.statistics);
    });
  } else if (!exchanges) {
    for (const DeviceTensor& gradient : gradients_) gradient.clear();
  }
  if (exchanges) exchange_->finish();
  pass.includes_accumulators = takes_accumulators;
  average_over_ranks(pass, own_samples / pass.samples, failure);
  return pass;
}

void Learner::average_over_ranks(Pass& pass, double share, const std::string& failure) const {
  std::vector<double> sums = {failure.empty() ? 0.0 : 1.0, pass.loss};
  sums.insert(sums.end(), pass.reached.begin(), pass.reached.end());
  for (const auto& [name, statistic] : pass.statistics) {
    for (const float element : statistic.values<float>()) sums.push_back(share * element);
  }
  sum_over(ranks_, sums);
  const double* next = sums.data();
  if (*next++ > 0) throw_first_failure(failure);
  pass.loss = *next++;
  for (auto&& reached : pass.reached) reached = *next++ > 0;
  for (auto& [name, statistic] : pass.statistics) {
    statistic = statistic.clone();
    for (float& element : statistic.values<float>()) element = static_cast<float>(*next++);
  }
}

void Learner::merge_accumulators(bool on_every_rank) {
  if (ranks_ == nullptr || updater_.accumulates_in_velocity()) return;
  exchange_->begin(1, 0);
  exchange_->finish();
  if (!on_every_rank && ranks_->rank() > 0) {
    for (const DeviceTensor& gradient : gradients_) gradient.clear();
  }
  updater_.accumulate(Blend(), 1, {});
}

}  // namespace burnish::training
