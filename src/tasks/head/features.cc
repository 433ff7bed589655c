#include "tasks/head/features.h"

#include <algorithm>

#include "api/batch_runner.h"
#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "edit/heads/backbone.h"
#include "edit/heads/head.h"
#include "edit/sample_axis.h"
#include "tasks/inner_values.h"

namespace burnish::tasks {

bool has_features(const Model& model) { return edit::time_major_values(*ModelAccess::unwrap(model)).empty(); }

std::pair<std::string, Shape> choose_features(const Model& model, const std::string& first, bool is_chosen,
                                              const data::Samples& samples, RunContext& context) {
  const Session session(model, {.threads = context.pool.size()});
  const TensorMap feeds = samples.dataset->inputs(data::Indices(samples.indices).first(1), {}, context.pool);
  std::pair best(first, run_samples(session, feeds, 1, first).shape());
  for (const TensorInfo& output : model.outputs()) {
    if (is_chosen || best.second.size() != 4 || output.name == first || !is_float(output.dtype)) continue;
    const Shape shape = run_samples(session, feeds, 1, output.name).shape();
    if (shape.size() == 4 && shape[2] <= best.second[2]) best = {output.name, shape};
  }
  return best;
}

FeatureExtractor::FeatureExtractor(const Model& model, const std::string& output, const ComputeOptions& compute,
                                   int64_t batch_size)
    : features_(output), batch_size_(std::min(batch_size, kFeatureBatch)) {
  const onnx::Model& body = *ModelAccess::unwrap(model);
  if (const std::optional<edit::Head> head = edit::head_if_any(body, output)) features_ = head->features;
  channels_first_ = edit::is_read_by_convolution(body, features_);
  session_ = session_up_to(body, {features_}, compute);
}

data::Indices FeatureExtractor::batch_at(const data::Samples& samples, int64_t first, int64_t end) const {
  return data::Indices(samples.indices).subspan(first, std::min(batch_size_, end - first));
}

Tensor FeatureExtractor::run(const TensorMap& feeds, int64_t samples) const {
  return run_samples(*session_, feeds, samples, features_);
}

PooledFeatures FeatureExtractor::pooled(const data::Samples& samples, const data::Augmentation& augmentation,
                                        RunContext& context, const char* phase) const {
  ProgressMeter meter(context, phase != nullptr ? phase : "", samples.size());
  PooledFeatures features;
  const std::vector<int64_t> order = positions_by_length(*samples.dataset, samples.indices);
  const data::Samples sorted = samples.subset(order);
  for (int64_t first = 0; first < samples.size(); first += batch_size_) {
    const data::Indices batch = batch_at(sorted, first, samples.size());
    add_pooled(samples.dataset->inputs(batch, augmentation, context.pool), std::ssize(batch), context, features);
    if (phase != nullptr) meter.advance_by(std::ssize(batch));
  }
  if (!std::ranges::is_sorted(order)) {
    const Tensor rows = take_rows(features.matrix().tensor, inverse_permutation(order));
    std::ranges::copy(rows.values<float>(), features.values.begin());
  }
  return features;
}

void FeatureExtractor::add_pooled(const TensorMap& feeds, int64_t samples, const RunContext& context,
                                  PooledFeatures& pooled) const {
  // With more ranks than samples, the spare ranks run one all the same, to learn the width.
  const int ranks = context.replicas.size();
  std::vector<int64_t> own;
  for (int64_t sample = context.replicas.rank(); sample < samples; sample += ranks) own.push_back(sample);
  const std::vector<int64_t> taken = own.empty() ? std::vector<int64_t>{0} : own;
  TensorMap share = feeds;
  for (auto& [name, feed] : share) {
    if (ranks > 1 && !feed.shape().empty()) feed = take_rows(feed, taken);
  }
  const Tensor features = run(share, std::ssize(taken)).as(DType::Float32);
  const int64_t per_sample = features.size() / std::ssize(taken);
  require(per_sample > 0, "the model's \"{}\" is empty for this data; check the size of its input", features_);
  const int64_t width = features.shape().size() < 2 ? 1
                        : channels_first_           ? features.shape()[1]
                                                    : features.shape().back();
  const int64_t positions = per_sample / width;

  std::vector<double> sums(samples * width + 1);  // the last is the sum of squares
  const float* value = features.values<float>().data();
  for (const int64_t sample : own) {
    sums.back() += add_positions(value, positions, channels_first_, std::span(sums).subspan(sample * width, width));
    value += per_sample;
  }
  context.replicas.sum(sums);
  for (int64_t i = 0; i < samples * width; ++i) pooled.values.push_back(static_cast<float>(sums[i] / positions));
  pooled.width = width;
  pooled.positions = positions;
  pooled.sum_of_squares += sums.back();
}

}  // namespace burnish::tasks
