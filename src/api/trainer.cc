#include "burnish/trainer.h"

#include <mutex>

#include "api/model_access.h"
#include "api/trainer_access.h"
#include "edit/convert/inference.h"
#include "edit/defaults.h"
#include "edit/optimize/optimize.h"
#include "train/learner.h"
#include "train/prepare_model.h"

namespace burnish {
namespace {

/// The options alone say how batch norms and dropout train, so whatever is written later can be an inference model.
training::Checkpoint for_inference(training::Checkpoint start) {
  edit::make_inference_model(start.model);
  return start;
}

training::Checkpoint fresh_start(const onnx::Model& source, const TrainerOptions& given) {
  const TrainerOptions options = training::with_main_output(given, source);
  return {
      .model = training::prepare_model(source, options), .options = options, .defaults = edit::find_defaults(source)};
}

}  // namespace

struct Trainer::Impl {
  Impl(training::Checkpoint start, const std::vector<TensorInfo>& inputs)
      : learner(for_inference(std::move(start)), inputs) {}
  LockedLearner turn() { return {std::unique_lock(mutex), &learner}; }

  std::mutex mutex;
  training::Learner learner;
};

Trainer::Trainer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Trainer::Trainer(const Model& model, const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(fresh_start(*ModelAccess::unwrap(model), options), model.inputs())) {}

Trainer Trainer::resume(const std::filesystem::path& path, const ResumeOptions& options) {
  training::Checkpoint checkpoint = training::read_checkpoint(path);
  checkpoint.options.compute.threads = options.threads;
  checkpoint.options.compute.device = options.device;
  checkpoint.options.distributed = options.distributed;
  const std::vector<TensorInfo> inputs = ModelAccess::wrap(checkpoint.model).inputs();
  return Trainer(std::make_unique<Impl>(std::move(checkpoint), inputs));
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

double Trainer::step(const TensorMap& feeds, const Tensor& target) { return impl_->turn()->step(feeds, target); }

double Trainer::step(const TensorMap& feeds, const TensorMap& targets) { return impl_->turn()->step(feeds, targets); }

void Trainer::flush() { impl_->turn()->flush(); }

TensorMap Trainer::gradients(const TensorMap& feeds, const Tensor& target,
                             const std::vector<std::string>& inputs) const {
  return gradients(feeds, TensorMap{{training::kOnlyTarget, target}}, inputs);
}

TensorMap Trainer::gradients(const TensorMap& feeds, const TensorMap& targets,
                             const std::vector<std::string>& inputs) const {
  return impl_->turn()->gradients(feeds, targets, inputs);
}

TensorMap Trainer::forward(const TensorMap& feeds, const std::vector<std::string>& outputs) const {
  return impl_->turn()->forward(feeds, outputs);
}

TensorMap Trainer::weights() const { return impl_->turn()->parameters().all_weights(); }

TensorMap Trainer::statistics() const { return impl_->turn()->parameters().all_statistics(); }

void Trainer::set_weights(const TensorMap& weights) { impl_->turn()->set_weights(weights); }

void Trainer::set_optimizer(const Optimizer& optimizer) { impl_->turn()->set_optimizer(optimizer); }

std::map<std::string, TensorMap> Trainer::optimizer_state() const { return impl_->turn()->optimizer_state(); }

double Trainer::rate() const { return impl_->turn()->rate(); }

int64_t Trainer::updates() const { return impl_->turn()->counters().updates; }

int64_t Trainer::skipped_steps() const { return impl_->turn()->counters().skipped; }

int Trainer::rank() const { return impl_->turn()->replicas().rank(); }

int Trainer::ranks() const { return impl_->turn()->replicas().size(); }

Model Trainer::export_model() const {
  onnx::Model model = impl_->turn()->model();
  edit::keeping_defaults(model, impl_->learner.defaults(), [](onnx::Model& rest) { edit::optimize(rest); });
  return ModelAccess::wrap(std::move(model));
}

void Trainer::save(const std::filesystem::path& path) { impl_->turn()->save(path); }

LockedLearner TrainerAccess::learner(const Trainer& trainer) { return trainer.impl_->turn(); }

}  // namespace burnish
