#include "burnish/session.h"

#include <mutex>
#include <optional>

#include "api/model_access.h"
#include "api/session_access.h"
#include "edit/convert/inference.h"
#include "engine/runner.h"

namespace burnish {

struct Session::Impl {
  Model model;
  ComputeOptions options;
  engine::Runner runner;
  mutable std::once_flag inference_is_known;
  mutable std::optional<Session> inference;
};

Session::Session(const Model& model, const ComputeOptions& options)
    : impl_(new Impl{model, options, {ModelAccess::outline(model), model.inputs(), options}}) {}

std::vector<Tensor> Session::run(const TensorMap& feeds, const std::vector<std::string>& outputs) const {
  return impl_->runner.run(feeds, outputs);
}

int SessionAccess::threads(const Session& session) { return session.impl_->options.threads; }

uint64_t SessionAccess::lowerings(const Session& session) { return session.impl_->runner.lowerings(); }

std::vector<KernelProfile> SessionAccess::profile(const Session& session, const TensorMap& feeds) {
  std::vector<KernelProfile> kernels;
  session.impl_->runner.run(feeds, {}, {.profile = &kernels});
  return kernels;
}

const Session& SessionAccess::for_inference(const Session& session) {
  const Session::Impl& impl = *session.impl_;
  std::call_once(impl.inference_is_known, [&] {
    onnx::Model edited = *ModelAccess::outline(impl.model);
    if (edit::make_inference_model(edited)) impl.inference.emplace(ModelAccess::wrap(std::move(edited)), impl.options);
  });
  return impl.inference ? *impl.inference : session;
}

const Model& Session::model() const { return impl_->model; }

}  // namespace burnish
