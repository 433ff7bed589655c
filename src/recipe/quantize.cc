// The `quantize` command, stage by stage.
#include "burnish/quantize.h"

#include <algorithm>
#include <cmath>

#include "api/batch_runner.h"
#include "api/model_access.h"
#include "api/model_files.h"
#include "base/error.h"
#include "base/interrupts.h"
#include "base/rows.h"
#include "base/wording.h"
#include "data/unlabelled.h"
#include "edit/metadata/metadata.h"
#include "onnx/io.h"
#include "options/rows.h"
#include "quantization/prepare.h"
#include "quantization/search.h"
#include "recipe/calibration_data.h"
#include "recipe/paths.h"
#include "train/batching.h"

namespace burnish::recipe {
namespace {

/// Few photos are shown this many times at most, cropped and mirrored anew.
constexpr int64_t kMostViews = 4;
constexpr int64_t kFewHeldOut = 20;

/// What became of one attempt.
struct Outcome {
  tasks::Verdict verdict;
  std::map<std::string, double> metrics;
};

class Quantization {
 public:
  Quantization(const Model& source, const Data& data, const QuantizeOptions& options)
      : context_(options.compute.threads, {}, options.callbacks),
        source_(source),
        options_(options),
        data_(source, data, options, context_),
        referee_(data_.task()->referee()),
        batch_(smallest_batch(source, feeds(data_.held_out(), 0, 1))) {}

  QuantizeResult run(const std::filesystem::path& output) {
    const quantization::Network network(quantization::prepare(file(), referee_->values(), context_),
                                        calibration_feeds(0));
    require(
        !network.layers().empty(),
        "the model has nothing to quantize: no Conv, Gemm or MatMul with stored weights in its main graph; to make it "
        "smaller, use `optimize --fp16`");
    const bool has_photos = data::photo_format(*data_.calibration().dataset) != nullptr;
    const int64_t runs =
        std::min(quantization::affordable_runs(network), runs_of(data_.calibration()) * (has_photos ? kMostViews : 1));
    QuantizeResult result{.task = data_.task().type->name,
                          .drop_metric = referee_->metric(),
                          .calibration_samples = std::min(runs * batch_, data_.calibration().size()),
                          .held_out_samples = data_.held_out().size(),
                          .skipped = data_.skipped()};
    announce(result);
    remember_source(runs);
    const quantization::Attempt best = quantization::search(
        network, {runs, [this](int64_t run) { return calibration_feeds(run); }, runs_of(data_.calibration())},
        [this](const onnx::Model& model) { return judge(model); }, context_);
    const Outcome& outcome = outcomes_[best.number];
    require(best.judgement.load <= 1,
            "the least drop that was reached is {:.2f} points of {}, with {} in float, so nothing was written; raise "
            "--max-drop above that, or give more samples",
            outcome.verdict.drop, referee_->metric(), counted(std::ssize(best.float_layers), "layer"));

    const Model written = finished(best.model);
    result.before = figures_of(source_, data_.metrics());
    result.after = figures_of(written, outcome.metrics);
    result.agreement = outcome.verdict.agreement;
    result.drop = outcome.verdict.drop;
    result.float_layers = best.float_layers;
    poll_interrupt();
    const UninterruptedScope to_the_end;
    result.files = save_model(written, output);
    return result;
  }

 private:
  const onnx::Model& file() const { return *ModelAccess::unwrap(source_); }
  int64_t runs_of(const data::Samples& samples) const { return ceil_div(samples.size(), batch_); }

  /// The first samples fill up the last run.
  TensorMap feeds(const data::Samples& samples, int64_t run, int64_t count, const data::Augmentation& view = {}) {
    std::vector<int64_t> indices;
    for (int64_t i = run * count; i < (run + 1) * count; ++i) indices.push_back(samples.indices[i % samples.size()]);
    require(count <= samples.size(),
            "the model takes {} samples at once, and a part of the data has only {}; give more", count, samples.size());
    TensorMap made = samples.dataset->inputs(indices, view, context_.pool);
    // Texts that are read apart have a row each, and take turns.
    if (samples.dataset->texts(indices[0]).size() < 2 || made.begin()->second.shape()[0] == count) return made;
    for (auto& [name, feed] : made) feed = take_rows(feed, axis_range(run % 2 * count, (run % 2 + 1) * count));
    return made;
  }

  TensorMap calibration_feeds(int64_t run) {
    const int64_t each = runs_of(data_.calibration()), view = run / each;
    TensorMap made =
        feeds(data_.calibration(), run % each, batch_, {view > 0, view > 0, static_cast<uint64_t>(view), 1});
    for (const TensorInfo& input : source_.inputs()) {
      Tensor& feed = made.at(input.name);
      if (training::lacks_batch_axis(input, feed.shape().size()))
        feed = feed.reshaped({feed.shape().begin() + 1, feed.shape().end()});
    }
    return made;
  }

  TensorMap outputs_of(const Session& session, const TensorMap& fed) const {
    TensorMap outputs;
    run_each_sample(
        session, [&](int64_t /*first*/, int64_t /*count*/) { return fed; }, batch_, {},
        [&](int64_t /*first*/, int64_t /*count*/, TensorMap own) { outputs = std::move(own); });
    return outputs;
  }

  void announce(const QuantizeResult& result) const {
    const char* noun = data_.held_out().dataset->noun();
    context_.note(fmt::format("The task is {}. Calibrating on {}, and judging on {} more", result.task,
                              counted(result.calibration_samples, noun), result.held_out_samples));
    if (result.held_out_samples < kFewHeldOut)
      context_.warn(fmt::format("{} tell the drop only roughly; give a few hundred",
                                counted(result.held_out_samples, fmt::format("held-out {}", noun))));
    if (data::TrainedSamples(file()).count_among(data_.held_out()) > 0)
      context_.note("The model was trained on samples that it is judged on, so the drop on new ones may be larger");
  }

  void remember_source(int64_t calibration_runs) {
    onnx::Model exposed = file();
    for (const std::string& name : referee_->values()) {
      if (std::ranges::count(exposed.graph.outputs, name, &onnx::ValueInfo::name) == 0)
        exposed.graph.outputs.push_back({name});
    }
    const Session session(ModelAccess::wrap(std::move(exposed)), options_.compute);
    const bool adds =
        referee_->wants_more_answers() && data::TrainedSamples(file()).count_among(data_.calibration()) == 0;
    const int64_t held = runs_of(data_.held_out()),
                  all = held + (adds ? std::min(calibration_runs, runs_of(data_.calibration())) : 0);
    ProgressMeter meter(context_, "running the source", all);
    for (int64_t run = 0; run < all; meter.advance_to(++run)) {
      const TensorMap fed =
          run < held ? feeds(data_.held_out(), run, batch_) : feeds(data_.calibration(), run - held, batch_);
      referee_->remember(fed, outputs_of(session, fed));
    }
  }

  Model finished(const onnx::Model& quantized) const {
    onnx::Model model = quantization::finish(quantized, file().graph.outputs.size());
    // A model with a record of ours no longer reads the files beside it.
    if (file().config && !model.graph.outputs.empty()) edit::adopt_config_labels(model, model.graph.outputs[0]);
    data::record_preprocessing(*data_.held_out().dataset, source_, model);
    return ModelAccess::wrap(std::move(model));
  }

  quantization::Judgement judge(const onnx::Model& model) {
    const Session session(ModelAccess::wrap(model), options_.compute);
    ProgressMeter meter(context_, "judging", runs_of(data_.held_out()));
    Outcome& outcome = outcomes_.emplace_back(referee_->judge(runs_of(data_.held_out()), [&](int64_t run) {
      meter.advance_to(run + 1);
      return outputs_of(session, feeds(data_.held_out(), run, batch_));
    }));
    double& drop = outcome.verdict.drop;
    const double measured = data_.has_labels() && drop <= options_.max_drop ? measure(finished(model), outcome) : 0;
    context_.note(
        fmt::format("Attempt {}: an expected drop of {:.2f} points of {}", outcomes_.size(), drop, referee_->metric()));
    // The fewer the samples, the more room the estimate is given to be wrong in.
    const double doubt = 1 + 14 / std::sqrt(static_cast<double>(data_.held_out().size()));
    return {drop / std::max(options_.max_drop, 1e-9),
            drop * doubt <= options_.max_drop && measured <= options_.max_drop};
  }

  /// Scores the model on the labels, and returns the drop. One sample may be worth points, so that drop replaces the
  /// expected one only as far as it stands out from the scatter between folds.
  double measure(const Model& model, Outcome& outcome) const {
    constexpr int64_t kFolds = 8;
    const data::Samples& all = data_.held_out();
    const Trainer after = data_.scorer_of(model);
    outcome.metrics = data_.score(after, all).evaluation.metrics;
    const auto drop_between = [&](const std::map<std::string, double>& old, const std::map<std::string, double>& now) {
      const char* name = referee_->metric();
      return old.contains(name) && now.contains(name) ? 100 * (old.at(name) - now.at(name)) : 0;
    };
    const double measured = drop_between(data_.metrics(), outcome.metrics);
    if (measured <= options_.max_drop) return measured;
    const Trainer before = data_.scorer_of(source_);
    std::vector<double> drops;
    for (int64_t fold = 0, folds = std::min(kFolds, all.size()); fold < folds; ++fold) {
      const data::Samples part = all.subset(axis_range(fold * all.size() / folds, (fold + 1) * all.size() / folds));
      drops.push_back(
          drop_between(data_.score(before, part).evaluation.metrics, data_.score(after, part).evaluation.metrics));
    }
    outcome.verdict.drop = std::max(outcome.verdict.drop, measured - 2 * mean_and_error(drops).second);
    return measured;
  }

  ModelFigures figures_of(const Model& model, std::map<std::string, double> metrics) {
    constexpr size_t kLeastTimedRuns = 4, kMostTimedRuns = 50;
    constexpr double kTimedSeconds = 0.5;
    const Session session(model, options_.compute);
    const TensorMap fed = calibration_feeds(0);
    std::vector<double> times;
    static_cast<void>(session.run(fed));
    for (const Stopwatch all;
         times.size() < kLeastTimedRuns || (times.size() < kMostTimedRuns && all.seconds() < kTimedSeconds);) {
      poll_interrupt();
      const Stopwatch one;
      static_cast<void>(session.run(fed));
      times.push_back(1000 * one.seconds());
    }
    std::ranges::sort(times);
    return {static_cast<int64_t>(onnx::stored_bytes(*ModelAccess::unwrap(model))), times[times.size() / 2],
            std::move(metrics)};
  }

  RunContext context_;
  Model source_;
  const QuantizeOptions& options_;
  CalibrationData data_;
  std::unique_ptr<tasks::Referee> referee_;
  /// The samples in one run.
  int64_t batch_;
  std::vector<Outcome> outcomes_;
};

}  // namespace
}  // namespace burnish::recipe

namespace burnish {

QuantizeResult quantize(const Model& model, const Data& data, const std::filesystem::path& output,
                        const QuantizeOptions& options) {
  const Stopwatch clock;
  options::check_options(options);
  recipe::check_paths(model, data, output, {.text = options.text});
  static_cast<void>(Session(model, options.compute));  // refuses an unusable model or device before the data is read
  QuantizeResult result = recipe::Quantization(model, data, options).run(output);
  result.seconds = clock.seconds();
  return result;
}

}  // namespace burnish
