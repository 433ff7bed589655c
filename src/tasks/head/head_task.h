// What the tasks share whose model ends in one head, under one loss with a row of targets for each sample.
#pragma once

#include <optional>

#include "data/sample_reader.h"
#include "edit/heads/head.h"
#include "edit/weights/model_kind.h"
#include "tasks/head/features.h"
#include "tasks/head/head_fit.h"
#include "tasks/head/scored_output.h"
#include "tasks/task.h"

namespace burnish::tasks {

/// What the request's part has for targets.
data::TargetKind target_kind(const Request& request);

/// The request's output under the loss that its data would get. Arrays are read for that, and stay in the request.
ScoredOutput likely_output(Request& request);

struct HeadChange {
  /// Whether the head is now wholly untrained.
  bool is_new = false;
  /// For the user; either may be empty.
  std::string note;
  std::string warning;
  /// The untrained rows of a head that is not wholly so.
  std::vector<int64_t> new_rows;
};

class HeadTask : public Task {
 public:
  data::DataSource read(const data::Part& part, Split split) override;
  int64_t most_held_out() const override;
  Model adapt_model(const data::TrainingData& data, TrainOptions& settings) override;
  std::optional<Problem> reduce(const Problem& whole, const TrainOptions& settings) override;
  OptimizerChoice choose_optimizer(const TrainOptions& settings) const override;
  int plan_epochs(const Problem& problem, const TrainOptions& settings) override;
  TrainerOptions loss_options() const override { return output_.loss; }
  Start warm_start(Trainer& trainer, const Problem& problem, const TrainOptions& settings, bool rate_is_open) override;
  void record_data(const data::TrainingData& data, onnx::Model& metadata) override;
  std::vector<std::string> scored_outputs() const override { return {output_.info.name}; }
  void describe(TrainResult& result, const Problem& problem, const TrainOptions& settings) override;
  void finish_model(onnx::Model& model) const override;

 protected:
  HeadTask(const Request& request, const char* name, data::TargetKind targets);

  /// Called once the first part has been read; `samples` is null for ready batches.
  virtual ScoredOutput choose_output(const data::Samples* samples) const = 0;
  /// The head that a backbone would need; one of no classes unless each sample has one row of targets.
  virtual edit::NewHead wanted_head(const data::TrainingData& data) const = 0;
  /// Makes the head that `model` has suit the data.
  virtual HeadChange adapt_head(onnx::Model& model, const data::TrainingData& data, uint64_t seed) = 0;
  /// Runs the frozen model over the data, to fit the head.
  virtual void study(const Problem& problem, const TrainOptions& settings);

  bool has_images() const { return images_.training_images() != nullptr; }
  bool has_texts() const { return reader_.text_format().has_value(); }
  bool is_pretrained_encoder() const { return has_texts() && kind_.is_transformer && !kind_.is_untrained; }
  FeatureExtractor extractor(const TrainOptions& settings) const;
  /// The width that targets ask for which have a row of values for each sample; else the present one.
  int64_t width_for_values(const data::Samples& train) const;

  Request request_;
  RunContext& context_;
  data::SampleReader reader_;
  data::ImageReader& images_ = reader_.images();
  /// The request's at first, then that of the problem that is trained.
  Model model_;
  ScoredOutput output_;
  HeadChange head_;
  bool has_studied_ = false;
  std::optional<HeadFit> fit_;
  /// Whether each sample is two texts.
  bool has_pairs_ = false;

 private:
  std::optional<HeadChange> add_missing_head(onnx::Model& model, const data::TrainingData& data);
  bool needs_head(const onnx::Model& model, const edit::NewHead& wanted, const data::Samples& train) const;
  void free_head(onnx::Model& model, const data::Samples& train);
  void settle_preprocessing(const data::Samples& train, TrainOptions& settings);
  void record_preprocessing(const data::Samples* train, onnx::Model& model, const TrainOptions& settings);
  /// A batch norm without statistics gives other features once it trains.
  bool statistics_will_change(const TrainOptions& settings) const;

  const char* name_;
  bool has_read_ = false;
  edit::ModelKind kind_;
  bool was_quantized_ = false;
  /// Of the features that an encoder's head reads.
  int64_t encoder_width_ = 0;
};

}  // namespace burnish::tasks
