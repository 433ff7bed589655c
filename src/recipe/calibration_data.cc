#include "recipe/calibration_data.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/model_access.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/wording.h"
#include "data/unlabelled.h"
#include "tasks/photos.h"

namespace burnish::recipe {
namespace {

constexpr int64_t kLeastSamples = 8, kMostHeldOut = 400, kMostCalibrating = 512;
constexpr int kScoredAtOnce = 8;

/// The positions of the samples without their copies, in an order that only their contents decide. Those whose keys
/// have been `seen` are left out too, and the others' keys then take their place, sorted.
std::vector<int64_t> shuffled_positions(const data::Samples& samples, std::vector<uint64_t>& seen) {
  std::vector<std::pair<uint64_t, int64_t>> keyed;
  keyed.reserve(samples.size());
  for (const int64_t index : samples.indices)
    keyed.emplace_back(mix_bits(samples.dataset->input_hash(index)), std::ssize(keyed));
  std::ranges::sort(keyed);
  std::vector<uint64_t> keys;
  std::vector<int64_t> positions;
  for (const auto& [key, position] : keyed) {
    if ((!keys.empty() && keys.back() == key) || std::ranges::binary_search(seen, key)) continue;
    keys.push_back(key);
    positions.push_back(position);
  }
  seen = std::move(keys);
  return positions;
}

std::optional<data::Preprocessing> open_preprocessing(const Model& model, const ImageOptions& options) {
  try {
    const data::Preprocessing found = data::find_preprocessing(model, options);
    return found.normalize.empty() ? std::optional(found) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // it takes no photos, or the reader will say what is wrong
  }
}

}  // namespace

std::pair<double, double> mean_and_error(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1) / count) : INFINITY};
}

CalibrationData::CalibrationData(const Model& model, const Data& data, const QuantizeOptions& options,
                                 RunContext& context)
    : model_(model), options_(options), context_(context) {
  require(!std::holds_alternative<BatchSource>(data), "`quantize` cannot use ready batches; pass their arrays by name");
  if (options.task) static_cast<void>(tasks::task_named(*options.task));
  std::optional<data::Parts> parts;
  try {
    parts = data::find_parts(data, tasks::preferred_reading(model, options.task));
    read_labelled(*parts);
    has_labels_ = true;
  } catch (const Error& error) {
    const auto* path = std::get_if<std::filesystem::path>(&data);
    std::error_code ignored;
    const bool may_hold_samples = parts || std::filesystem::is_directory(*path, ignored) ||
                                  (std::filesystem::exists(*path, ignored) && path->extension() == ".npy") ||
                                  path->extension() == ".zip";
    if (!may_hold_samples || !options.columns.target.empty() || !options.labels.empty()) throw;
    if (!calibration_.dataset || open_) read_unlabelled(data, parts);
    const std::string_view message = error.what();
    context.note(fmt::format("Going on without labels: {}", message.substr(0, message.find(';'))));
  }
  const int64_t count = calibration_.size() + held_out_.size();
  require(count >= kLeastSamples && calibration_.size() > 0 && held_out_.size() > 0,
          "the data has only {}; give at least {}, and better a few hundred",
          counted(count, fmt::format("different {}", calibration_.dataset->noun())), kLeastSamples);
  if (has_labels_ && open_) find_normalization(held_out_.dataset == calibration_.dataset ? calibration_ : held_out_);
  if (data::InputFormat* format = data::photo_format(*calibration_.dataset))
    *format = *data::photo_format(*held_out_.dataset);
}

tasks::Request CalibrationData::request() const {
  return {.model = model_,
          .context = context_,
          .name = options_.task,
          .images = options_.images,
          .compute = options_.compute,
          .labels = options_.labels,
          .columns = options_.columns,
          .text = options_.text};
}

/// The test part is left for the user, unless it is all there is.
void CalibrationData::read_labelled(const data::Parts& parts) {
  const data::Part& part = parts.train ? *parts.train : parts.validation ? *parts.validation : parts.test.value();
  const auto read = [&](const data::Part& one) {
    return std::get<data::Samples>(task_->read(one, tasks::Split::Test));
  };
  tasks::Request asked = request();
  asked.part = part;
  data::Samples first;
  try {
    task_ = open_task(asked);
    first = read(part);
  } catch (const Error&) {
    // Some tasks find the normalization themselves, and the others refuse to read without one.
    open_ = open_preprocessing(model_, options_.images);
    if (!open_) throw;
    asked.images.normalize = "raw";
    task_ = open_task(asked);
    first = read(part);
  }
  const std::optional<data::Samples> second =
      parts.train && parts.validation ? std::optional(read(*parts.validation)) : std::nullopt;
  divide(first, second);
  data::InputFormat* format = data::photo_format(*held_out_.dataset);
  if (format == nullptr) open_.reset();
  if (open_) format->normalization = data::normalization_candidates(*open_)[0].format.normalization;
  if (held_out_.size() > 0) score_source(second && second->dataset == held_out_.dataset ? *second : first);
}

void CalibrationData::read_unlabelled(const Data& data, const std::optional<data::Parts>& parts) {
  tasks::Request asked = request();
  asked.wants_referee = true;
  task_ = open_task(asked);
  const auto preprocessing = [&] {
    const std::optional<data::Preprocessing> own = task_->preprocessing_to_run();
    return own ? *own : data::find_preprocessing(model_, options_.images);
  };
  open_.reset();
  divide(data::read_unlabelled(data, parts ? parts->train : std::nullopt, model_, options_.columns, options_.text,
                               kMostHeldOut + kMostCalibrating, preprocessing, context_),
         std::nullopt);
}

void CalibrationData::divide(const data::Samples& first, const std::optional<data::Samples>& second) {
  skipped_ = first.skipped + (second ? second->skipped : 0);
  std::vector<uint64_t> seen;
  std::vector<int64_t> positions = shuffled_positions(first, seen);
  std::vector<int64_t> held = second ? shuffled_positions(*second, seen) : std::vector<int64_t>();
  const bool splits = held.empty();
  if (splits) {
    // A model is surer of what it was trained on than it will be in use.
    const data::TrainedSamples trained(*ModelAccess::unwrap(model_));
    if (trained.count_among(first) > 0)
      std::ranges::stable_partition(positions,
                                    [&](int64_t at) { return !trained.may_hold(*first.dataset, first.indices[at]); });
    const auto end = positions.begin() + std::min(std::ssize(positions) / 4, kMostHeldOut);
    held.assign(positions.begin(), end);
    positions.erase(positions.begin(), end);
  }
  held.resize(std::min(std::ssize(held), kMostHeldOut));
  positions.resize(std::min(std::ssize(positions), kMostCalibrating));
  held_out_ = (splits ? first : *second).subset(held);
  calibration_ = first.subset(positions);
}

/// The task matches the data's classes to the model's on the way.
void CalibrationData::score_source(data::Samples pool) {
  const Trainer scorer = scorer_of(model_);
  data::DataSource source = std::move(pool);
  metrics_ = task_
                 ->evaluate(source,
                            [&](const data::DataSource& matched) {
                              held_out_.class_names = samples_of(matched)->class_names;
                              return score(scorer, held_out_);
                            })
                 .evaluation.metrics;
  held_out_.class_names = samples_of(source)->class_names;
  if (calibration_.dataset == held_out_.dataset) calibration_.class_names = held_out_.class_names;
}

/// A race, fold by fold: a normalization drops out once its loss is above the leader's beyond doubt.
void CalibrationData::find_normalization(const data::Samples& pool) {
  constexpr int64_t kMostFolds = 32, kLeastFolds = 4, kLargestFold = 6;
  constexpr double kLeastMetric = 0.2;
  struct Entrant {
    data::Preprocessing preprocessing;
    std::vector<double> losses;
  };
  std::vector<Entrant> entrants;
  for (const data::Preprocessing& one : data::normalization_candidates(*open_)) entrants.push_back({one});
  data::InputFormat& format = *data::photo_format(*pool.dataset);
  const auto use = [&](const Entrant& entrant) {
    format.normalization = entrant.preprocessing.format.normalization;
    format.bgr = entrant.preprocessing.format.bgr;
  };
  const Trainer scorer = scorer_of(model_);
  const int64_t size = std::clamp<int64_t>(pool.size() / kMostFolds, 1, kLargestFold);
  const int64_t folds = std::min(pool.size() / size, kMostFolds);
  for (int64_t fold = 1; fold <= folds && entrants.size() > 1; ++fold) {
    for (Entrant& entrant : entrants) {
      use(entrant);
      const double loss = score(scorer, pool.subset(axis_range((fold - 1) * size, fold * size))).evaluation.loss;
      entrant.losses.push_back(std::log(std::isfinite(loss) ? loss + 1e-6 : 1e30));
    }
    std::ranges::stable_sort(entrants, {}, [](const Entrant& one) { return mean_and_error(one.losses).first; });
    const std::vector<double> best = entrants[0].losses;
    std::erase_if(entrants, [&](const Entrant& one) {
      std::vector<double> gaps(best.size());
      std::ranges::transform(one.losses, best, gaps.begin(), std::minus());
      const auto [gap, error] = mean_and_error(gaps);
      return fold >= kLeastFolds && gap > (fold < folds ? 4 : 2) * error;
    });
  }
  if (entrants.size() > 1) {
    fail("the model does not say how its pixels are scaled, and these samples cannot tell {} from {}; give one of them",
         tasks::flags_of(entrants[0].preprocessing), tasks::flags_of(entrants[1].preprocessing));
  }
  use(entrants[0]);
  metrics_ = score(scorer, held_out_).evaluation.metrics;
  const auto reached = metrics_.find(task_->referee()->metric());
  if (reached != metrics_.end() && reached->second < kLeastMetric) require_normalization(*open_);
  context_.note(
      fmt::format("Chose {}: the model fits the labels best under it", tasks::flags_of(entrants[0].preprocessing)));
}

Trainer CalibrationData::scorer_of(const Model& model) const { return make_scorer(model, task_, options_.compute); }

tasks::Scores CalibrationData::score(const Trainer& scorer, const data::Samples& samples) const {
  return recipe::score(scorer, samples, task_, kScoredAtOnce, context_);
}

}  // namespace burnish::recipe
