#include "tasks/classify/targets.h"

#include <algorithm>
#include <numeric>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/wording.h"
#include "data/array_statistics.h"
#include "edit/metadata/training_record.h"
#include "train/losses/output_loss.h"

namespace burnish::classify {
namespace {

constexpr int64_t kMaxClasses = int64_t{1} << 24;
constexpr size_t kTinyClass = 10;
constexpr size_t kLopsidedRatio = 5;

Tensor one_hot(const Tensor& indices, int64_t classes) {
  if (classes == 1) return indices.as(DType::Float32);
  require(classes > 0, "the model does not declare how many classes it has; use the loss cross_entropy");
  Tensor result(DType::Float32, {indices.size(), classes});
  float* row = result.values<float>().data();
  for (const int64_t index : indices.values<int64_t>()) {
    require(index >= 0, "the data has a class {}; under bce, number the classes from 0 and ignore none", index);
    require(index < classes, "the data has a class {}, and the model only {}; train it on this data first", index,
            classes);
    row[index] = 1;
    row += classes;
  }
  return result;
}

}  // namespace

tasks::ScoredOutput output_for_images(const Model& model, const LossOptions& options, const data::Samples& samples) {
  LossOptions loss = options;
  if (!loss.name && edit::read_training_record(*ModelAccess::unwrap(model)).loss.empty()) {
    const tasks::ScoredOutput output = tasks::choose_loss(model, loss, nullptr);
    const bool is_one_score =
        output.activation == tasks::Activation::None && output.info.has_shape && output.info.shape.size() < 2;
    loss.name = output.activation == tasks::Activation::Sigmoid || is_one_score ? "bce" : "cross_entropy";
  }
  return tasks::choose_loss(model, loss, &samples);
}

tasks::ScoredOutput output_for_arrays(const Model& model, const LossOptions& options, const data::Samples* samples) {
  const tasks::ScoredOutput output = tasks::choose_loss(model, options, samples);
  if (options.name || output.uses_entropy()) return output;
  // The user's word outweighs targets that look like quantities.
  LossOptions loss = options;
  const bool is_one_score = output.width == 1 && samples != nullptr && output.is_filled_by(samples->dataset->targets);
  loss.name = output.activation == tasks::Activation::Sigmoid || is_one_score ? "bce" : "cross_entropy";
  return tasks::choose_loss(model, loss, samples);
}

bool are_indices(const data::Dataset& dataset, const tasks::ScoredOutput& output) {
  if (dataset.targets_are_classes) return true;
  const bool one_each = output.width > 1 && output.is_row() && dataset.targets.size() == dataset.size();
  return one_each || (output.takes_indices() && !output.is_filled_by(dataset.targets));
}

void check_indices(const data::Samples& samples) {
  const Tensor& targets = samples.dataset->targets;
  require(
      !is_float(targets.dtype()) || data::statistics_of(targets).all_whole,
      "the targets in {} are neither class indices nor a probability for each class; for quantities, use --loss mse",
      samples.origin);
}

data::TargetEncoder class_encoder(const tasks::ScoredOutput& output, bool are_indices) {
  return [=](data::Shard& shard) {
    Tensor& targets = shard.targets.at(data::kTargetName);
    if (are_indices) targets = targets.as(DType::Int64);
    if (are_indices && !output.takes_indices()) targets = one_hot(targets, output.width);
    if (!are_indices && output.uses(Loss::CrossEntropy)) targets = targets.as(DType::Float32);
  };
}

std::vector<int64_t> count_classes(const data::Samples& samples) {
  std::vector<int64_t> counts;
  data::visit_blocks(samples.targets(), [&](std::span<const double> block, int64_t /*first*/) {
    for (const double index : block) {
      if (index == training::kIgnoredIndex) continue;
      if (index < 0 || index >= kMaxClasses) {
        fail("{} has the target {}; number the classes from 0, with -100 for what to ignore", samples.origin, index);
      }
      if (index >= counts.size()) counts.resize(index + 1);
      ++counts[index];
    }
  });
  return counts;
}

std::vector<float> balancing_weights(const data::Samples& train, int64_t classes) {
  std::vector<int64_t> counts = count_classes(train);
  counts.resize(std::max<int64_t>(counts.size(), classes));
  const double mean = std::accumulate(counts.begin(), counts.end(), 0.0) / counts.size();
  std::vector<float> weights;
  for (const int64_t count : counts) weights.push_back(count > 0 ? mean / count : 1);
  return weights;
}

std::string warn_of_thin_classes(const data::Samples& samples, const RunContext& context) {
  const data::ClassMembers members = members_by_class(samples).value();
  const auto describe = [&](const data::ClassMembers::value_type& entry) {
    const std::string name =
        samples.class_names.empty() ? std::to_string(entry.first) : samples.class_names[entry.first];
    return fmt::format("{} ({})", name, entry.second.size());
  };
  const char* noun = samples.dataset->texts(0).empty() ? "images" : "texts";
  std::vector<std::string> tiny;
  for (const auto& entry : members) {
    if (entry.second.size() < kTinyClass) tiny.push_back(describe(entry));
  }
  if (!tiny.empty()) {
    context.warn(
        fmt::format("tiny classes, with fewer than {} {}: {}; add more of them", kTinyClass, noun, listed(tiny)));
  }
  const auto [fewest, most] = std::minmax_element(
      members.begin(), members.end(), [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  if (most->second.size() < kLopsidedRatio * fewest->second.size()) return "";
  return fmt::format("the classes are lopsided, from {} to {}; add {} to the small ones", describe(*fewest),
                     describe(*most), noun);
}

}  // namespace burnish::classify
