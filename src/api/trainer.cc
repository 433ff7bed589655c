#include "burnish/trainer.h"

#include <algorithm>
#include <mutex>

#include "api/model_access.h"
#include "base/error.h"
#include "edit/head.h"
#include "edit/optimize.h"
#include "train/learner.h"
#include "train/prepare_model.h"

namespace burnish {

struct Trainer::Impl {
  /// The learner, for as long as the expression that asks for it.
  struct Turn {
    std::unique_lock<std::mutex> lock;
    training::Learner* learner;
    training::Learner* operator->() const { return learner; }
  };

  Impl(training::Checkpoint start, const std::vector<TensorInfo>& fed) : inputs(fed), learner(std::move(start), fed) {}
  Turn turn() { return {std::unique_lock(mutex), &learner}; }

  std::mutex mutex;
  std::vector<TensorInfo> inputs;
  training::Learner learner;
};

Trainer::Trainer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Trainer::Trainer(const Model& model, const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(
          training::Checkpoint{training::prepare_model(*ModelAccess::unwrap(model), options), options},
          model.inputs())) {}

Trainer Trainer::resume(const std::filesystem::path& path, const ComputeOptions& compute, bool distributed) {
  training::Checkpoint checkpoint = training::read_checkpoint(path);
  checkpoint.options.compute = {compute.threads, compute.device, checkpoint.options.compute.precision};
  checkpoint.options.distributed = distributed;
  const std::vector<TensorInfo> inputs = ModelAccess::wrap(checkpoint.model).inputs();
  return Trainer(std::make_unique<Impl>(std::move(checkpoint), inputs));
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

double Trainer::step(const TensorMap& feeds, const Tensor& target) {
  return impl_->turn()->step(feeds, target, nullptr);
}

void Trainer::flush() { impl_->turn()->flush(); }

void Trainer::announce_group(int64_t samples) { impl_->turn()->announce_group(samples); }

std::vector<KernelProfile> Trainer::profile(const TensorMap& feeds, const Tensor& target) {
  std::vector<KernelProfile> kernels;
  impl_->turn()->step(feeds, target, &kernels);
  return kernels;
}

TensorMap Trainer::gradients(const TensorMap& feeds, const Tensor& target,
                             const std::vector<std::string>& inputs) const {
  return impl_->turn()->gradients(feeds, target, inputs);
}

BatchResult Trainer::evaluate(const TensorMap& feeds, const Tensor& target) const {
  return impl_->turn()->evaluate(feeds, target);
}

TensorMap Trainer::weights() const { return impl_->turn()->parameters().all_weights(); }

TensorMap Trainer::statistics() const { return impl_->turn()->parameters().all_statistics(); }

void Trainer::set_weights(const TensorMap& weights) { impl_->turn()->set_weights(weights); }

std::vector<std::string> Trainer::head_weights() const {
  const Impl::Turn learner = impl_->turn();
  try {
    std::vector<std::string> names = edit::find_head(learner->parameters().skeleton(), learner->output()).weights;
    const std::vector<std::string>& weights = learner->parameters().all_names();
    std::erase_if(names,
                  [&](const std::string& name) { return std::count(weights.begin(), weights.end(), name) == 0; });
    return names;
  } catch (const Error&) {
    return {};
  }
}

void Trainer::take_snapshot() { impl_->turn()->take_snapshot(); }

void Trainer::restore_snapshot() { impl_->turn()->restore_snapshot(); }

void Trainer::set_optimizer(const Optimizer& optimizer) { impl_->turn()->set_optimizer(optimizer); }

std::map<std::string, TensorMap> Trainer::optimizer_state() const { return impl_->turn()->optimizer_state(); }

void Trainer::set_steps_per_epoch(int64_t updates) { impl_->turn()->set_steps_per_epoch(updates); }

TrainerOptions Trainer::options() const { return impl_->turn()->options(); }

double Trainer::rate() const { return impl_->turn()->rate(); }

int64_t Trainer::updates() const { return impl_->turn()->counters().updates; }

int64_t Trainer::skipped_steps() const { return impl_->turn()->counters().skipped; }

int Trainer::pending_steps() const { return impl_->turn()->counters().group.steps; }

Replicas Trainer::replicas() const { return impl_->turn()->options().distributed ? Replicas::join() : Replicas(); }

std::vector<TensorInfo> Trainer::inputs() const { return impl_->inputs; }

TensorInfo Trainer::output() const {
  const Impl::Turn learner = impl_->turn();
  const std::vector<TensorInfo> outputs = ModelAccess::wrap(learner->parameters().skeleton()).outputs();
  return *std::find_if(outputs.begin(), outputs.end(),
                       [&](const TensorInfo& info) { return info.name == learner->output(); });
}

std::map<std::string, std::string> Trainer::metadata() const {
  const Impl::Turn learner = impl_->turn();
  const auto& entries = learner->parameters().skeleton().metadata;
  return {entries.begin(), entries.end()};
}

void Trainer::set_metadata(const std::map<std::string, std::string>& entries) {
  const Impl::Turn learner = impl_->turn();
  for (const auto& [key, value] : entries) learner->parameters().set_metadata(key, value);
}

Model Trainer::export_model() const {
  onnx::Model model = impl_->turn()->model();
  edit::optimize(model);
  return ModelAccess::wrap(std::move(model));
}

void Trainer::save(const std::filesystem::path& path) { impl_->turn()->save(path); }

std::string Trainer::loop_state() const { return impl_->turn()->loop_state(); }

void Trainer::set_loop_state(std::string state) { impl_->turn()->loop_state() = std::move(state); }

}  // namespace burnish
