// What a classifier's head reads: the output of everything before it.
#pragma once

#include <optional>

#include "api/run_context.h"
#include "burnish/session.h"
#include "data/samples.h"
#include "tasks/head/pooled_features.h"

namespace burnish::tasks {

constexpr int64_t kFeatureBatch = 16;

/// Whether a FeatureExtractor can tell the model's samples apart: they must lie along the first axis of its inputs.
bool has_features(const Model& model);

/// The output of a backbone that a head should read, and its shape for one sample: `first`, unless that is one of
/// several feature maps and the user has not chosen it; then the deepest of them.
std::pair<std::string, Shape> choose_features(const Model& model, const std::string& first, bool is_chosen,
                                              const data::Samples& samples, RunContext& context);

/// Runs a model up to its head; one without a head, up to its output.
class FeatureExtractor {
 public:
  FeatureExtractor(const Model& model, const std::string& output, const ComputeOptions& compute,
                   int64_t batch_size = kFeatureBatch);

  /// Of the value that the head reads.
  const std::string& name() const { return features_; }
  /// The indices of the samples from position `first` on, as many as are run at once and lie before `end`.
  data::Indices batch_at(const data::Samples& samples, int64_t first, int64_t end) const;

  /// As the model has them, with a row for each sample.
  Tensor run(const TensorMap& feeds, int64_t samples) const;
  /// With a `phase`, it reports its progress.
  PooledFeatures pooled(const data::Samples& samples, const data::Augmentation& augmentation, RunContext& context,
                        const char* phase = nullptr) const;
  /// Appends a row for each sample: its features, averaged over positions. Ranks share the work.
  void add_pooled(const TensorMap& feeds, int64_t samples, const RunContext& context, PooledFeatures& pooled) const;

 private:
  std::string features_;
  int64_t batch_size_;
  /// Whether the features lie along axis 1, as a convolution reads them, or along the last.
  bool channels_first_ = false;
  std::optional<Session> session_;
};

}  // namespace burnish::tasks
