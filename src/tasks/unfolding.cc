#include "tasks/unfolding.h"

#include "api/batch_runner.h"
#include "api/model_access.h"
#include "edit/convert/unfold.h"
#include "tasks/leader.h"

namespace burnish::tasks {

void unfold_on_samples(onnx::Model& model, const data::Samples& samples, const data::Augmentation& augmentation,
                       const ComputeOptions& compute, RunContext& context) {
  constexpr int64_t kSamples = 32;
  std::optional<onnx::Model> probe = edit::model_of_moments(model);
  if (!probe) return;
  const std::string output = probe->graph.outputs[0].name;
  const Session session(ModelAccess::wrap(std::move(*probe)), compute);
  const data::Samples some = balanced_sample(samples, kSamples, SIZE_MAX, augmentation.seed);
  ProgressMeter meter(context, "measuring activations", some.size());
  std::vector<double> moments;
  for (const int64_t& index : some.indices) {
    const Tensor own = run_samples(session, some.dataset->inputs({&index, 1}, augmentation, context.pool), 1, output);
    moments.resize(own.size());
    for (size_t i = 0; i < moments.size(); ++i) moments[i] += own.values<float>()[i] / static_cast<double>(some.size());
    meter.advance_by(1);
  }
  follow_leader(moments, context.replicas);
  edit::unfold_batch_norms(model, moments);
}

}  // namespace burnish::tasks
