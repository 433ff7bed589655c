#include "tasks/head/head_fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/model_access.h"
#include "tasks/head/calibration.h"
#include "tasks/head/known_rows.h"
#include "tasks/head/logistic.h"
#include "tasks/leader.h"

namespace burnish::tasks {
namespace {

/// The cost grows with the cube of the samples or of the features, whichever are fewer.
constexpr int64_t kUsualOrder = 1024, kLargestOrder = 4096;
constexpr int64_t kUsualSamples = 8192, kSamplesPerClass = 5;
constexpr int64_t kMostElements = int64_t{1} << 27;

/// How much of the logarithm of a class's share goes into its bias. All of it would be right for data as lopsided as
/// the training data, and would lose the rare classes, which the user has named because they matter.
constexpr double kPriorShare = 0.3;

/// Where samples are few, the fit also learns from crops of each photo what does not matter.
constexpr int64_t kMostSamplesWithViews = 768;
constexpr int kViews = 2;
constexpr double kLeastViewArea = 0.25;
/// The crops do matter if they cost more accuracy than this.
constexpr double kViewTolerance = 0.02;

int64_t samples_to_fit(int64_t width, int64_t columns) {
  int64_t count = std::max(width <= kUsualOrder ? kUsualSamples : kUsualOrder, kSamplesPerClass * columns);
  if (width > kLargestOrder) count = std::min(count, kLargestOrder);
  return std::min(count, kMostElements / std::max(width, columns));
}

size_t largest_at(std::span<const float> row) { return std::ranges::max_element(row) - row.begin(); }

double skill_of(const RidgeFit& fit, const Matrix& targets, Goal goal) {
  if (goal == Goal::Numbers) return std::max(0.0, 1 - fit.error);
  double right = 0, all = 0;
  for (int64_t i = 0; i < targets.rows(); ++i) {
    if (goal == Goal::OneClass) {
      right += targets[i][largest_at(fit.left_out[i])];
      ++all;
      continue;
    }
    for (int64_t c = 0; c < targets.columns(); ++c) {
      const double claimed = fit.left_out[i][c] > 0 ? 1 : 0;
      right += 2 * claimed * targets[i][c];
      all += claimed + targets[i][c];
    }
  }
  return right / std::max(all, 1.0);
}

std::vector<Matrix> cropped_views(const FeatureExtractor& extractor, const data::Samples& samples,
                                  data::Augmentation augmentation, RunContext& context) {
  std::vector<Matrix> views;
  if (!augmentation.crop || samples.size() > kMostSamplesWithViews || samples.dataset->file(0).empty()) return views;
  augmentation.least_area = kLeastViewArea;
  for (int view = 0; view < kViews; ++view) {
    ++augmentation.seed;
    views.push_back(extractor.pooled(samples, augmentation, context, "fitting the head to crops").matrix());
  }
  return views;
}

void add_prior(RidgeFit& fit, const data::Samples& train, const std::vector<float>& class_weights) {
  const std::optional<data::ClassMembers> members = members_by_class(train);
  const int64_t classes = std::ssize(fit.layer.bias);
  std::vector<float> prior(classes);
  for (const auto& [index, positions] : members.value_or(data::ClassMembers())) {
    if (index < 0 || index >= classes) continue;
    const double weight = std::ssize(class_weights) == classes ? std::max(class_weights[index], 1e-3F) : 1;
    const double share = static_cast<double>(positions.size()) / static_cast<double>(train.size());
    prior[index] = static_cast<float>(kPriorShare * std::log(weight * share * static_cast<double>(classes)));
  }
  add_scaled(prior, 1, fit.layer.bias);
  for (int64_t i = 0; i < fit.left_out.rows(); ++i) add_scaled(prior, 1, fit.left_out[i]);
}

/// A head that scores each position may have a ReLU before its pooling. This lifts all logits clear of it, which a
/// softmax does not notice.
void lift(LinearLayer& layer, const PooledFeatures& features) {
  const double mean_square =
      features.sum_of_squares / static_cast<double>(std::ssize(features.values) * features.positions);
  double largest = 0;
  for (int64_t c = 0; c < layer.weights.rows(); ++c) largest = std::max(largest, sum_of_squares(layer.weights[c]));
  for (float& bias : layer.bias) bias += static_cast<float>(2 * std::sqrt(largest * mean_square));
}

/// A single logit as the second of two classes' logits, and back.
LinearLayer as_pair(const LinearLayer& odds) {
  LinearLayer pair{Matrix(2, odds.weights.columns()), {0, odds.bias[0]}};
  add_scaled(odds.weights[0], 1, pair.weights[1]);
  return pair;
}

LinearLayer log_odds(const LinearLayer& pair) {
  LinearLayer odds{Matrix(1, pair.weights.columns()), {pair.bias[1] - pair.bias[0]}};
  for (const int row : {0, 1}) add_scaled(pair.weights[row], 2 * row - 1, odds.weights[0]);
  return odds;
}

}  // namespace

std::optional<HeadFit> fit_head(const Model& model, const FeatureExtractor& extractor, const data::Samples& train,
                                const ScoredOutput& output, const HeadFitOptions& options, RunContext& context) {
  const std::optional<TargetForm> form = target_form(output, train);
  if (!form) return std::nullopt;
  const int64_t width = extractor.pooled(train.subset({0}), options.augmentation, context).width;
  const std::optional<HeadLayer> head = HeadLayer::find(*ModelAccess::unwrap(model), output.info.name, width);
  if (!head) return std::nullopt;

  HeadFit fit{*form, balanced_sample(train, samples_to_fit(width, form->columns), SIZE_MAX, options.augmentation.seed)};
  if (fit.samples.size() < 2) return std::nullopt;
  const PooledFeatures pooled = extractor.pooled(fit.samples, whole(options.augmentation), context, "fitting the head");
  const Matrix features = pooled.matrix(), targets = target_rows(fit.samples, *form);
  const bool picks_one = form->goal == Goal::OneClass;
  const Multiplier multiply(context.pool.size());
  const std::vector<double> weights =
      picks_one ? balancing_sample_weights(targets) : std::vector<double>(targets.rows(), 1);
  const Ridge ridge(features, targets, weights, head->has_bias(), multiply);
  if (!ridge.is_usable()) return std::nullopt;
  fit.probe = ridge.best_fit();
  if (const std::vector<Matrix> views =
          picks_one ? cropped_views(extractor, fit.samples, options.augmentation, context) : std::vector<Matrix>();
      !views.empty()) {
    RidgeFit steadier = Ridge(features, targets, weights, head->has_bias(), multiply, views).fit(fit.probe.penalty);
    const double loss = skill_of(fit.probe, targets, form->goal) - skill_of(steadier, targets, form->goal);
    if (from_leader(loss, context.replicas) <= kViewTolerance) {
      fit.probe = std::move(steadier);
      fit.least_area = kLeastViewArea;
    }
  }
  if (options.tries_logistic && picks_one && head->has_bias()) {
    RidgeFit logistic = fit_logistic(features, targets, weights, multiply);
    const double gain = skill_of(logistic, targets, form->goal) - skill_of(fit.probe, targets, form->goal);
    if (from_leader(gain, context.replicas) > 0) fit.probe = std::move(logistic);
  }
  if (picks_one) calibrate_classes(fit.probe, targets, head->has_bias());
  if (form->goal == Goal::EachLabel) calibrate_labels(fit.probe, targets, head->has_bias());

  RidgeFit start{{fit.probe.layer.weights.clone(), fit.probe.layer.bias}, fit.probe.left_out.clone()};
  if (picks_one && head->has_bias()) add_prior(start, train, output.loss.class_weights);
  fit.skill = skill_of(start, targets, form->goal);
  const bool is_one_logit = form->columns != output.width;
  const std::vector<bool> is_known = is_one_logit ? std::vector<bool>(2, options.is_known[0]) : options.is_known;
  const LinearLayer present = is_one_logit ? as_pair(head->layer()) : head->layer();
  const double kept = keep_known_rows(start, {present, present(features, multiply), is_known, options.keeps_known},
                                      targets, form->goal);
  if (kept == 0 && picks_one && pooled.positions > 1) lift(start.layer, pooled);
  fit.before = head->tensors();
  fit.after = head->tensors_for(is_one_logit ? log_odds(start.layer) : start.layer);
  fit.skill = from_leader(fit.skill, context.replicas);
  for (auto& [name, tensor] : fit.after) {
    Tensor wide = tensor.as(DType::Float64);
    follow_leader(wide.values<double>(), context.replicas);
    tensor = wide.as(DType::Float32);
  }
  return fit;
}

}  // namespace burnish::tasks
