// All that the recipe asks of a task. docs/contributing/README.md says how to add one.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/run_context.h"
#include "base/function_ref.h"
#include "burnish/columns.h"
#include "burnish/predict.h"
#include "burnish/train.h"
#include "burnish/trainer.h"
#include "data/image/preprocessing.h"
#include "data/loader.h"
#include "data/parts.h"
#include "onnx/model.h"
#include "tasks/answer.h"
#include "tasks/metric.h"
#include "tasks/referee.h"

namespace burnish::tasks {

/// What a task is opened for.
struct Request {
  /// Says what became of the model, unless the run has said so before it was resumed.
  void tell(const std::string& message) const {
    if (!checkpoint) context.note(message);
  }

  Model model;
  RunContext& context;
  /// The user's choice of task, if there is one.
  std::optional<std::string> name;
  LossOptions loss;
  ImageOptions images;
  ComputeOptions compute;
  /// Class names for a model that carries none; in training, for data that has none.
  std::vector<std::string> labels;

  /// The part that will be read first. Absent where the model is only run.
  std::optional<data::Part> part;
  /// That part, if it had to be read to recognize the task.
  std::optional<data::Samples> samples;
  /// Whether the model will be trained, and on random crops.
  bool trains = false;
  bool will_crop = false;
  /// Whether the user has set the learning rate, and so expects the weights to change by the optimizer alone.
  bool has_own_rate = false;
  /// Whether the user has asked for the likeliest classes.
  bool wants_ranking = false;
  /// Whether a model that is only run will be judged by the task's referee, which should miss none of its answers.
  bool wants_referee = false;
  /// The options of the user's own Trainer, whose loss and classes the task must leave as they are.
  std::optional<TrainerOptions> trainer;
  /// The model of the run that is resumed.
  std::optional<Model> checkpoint;
  ColumnOptions columns;
  TextOptions text;
};

enum class Split { Training, Validation, Test };

/// A model, and the data that the loop trains it on.
struct Problem {
  const data::Samples& samples() const { return std::get<data::Samples>(data.train); }

  Model model;
  data::TrainingData data;
};

/// What the user leaves open of the optimizer.
struct OptimizerChoice {
  /// Why the model wants AdamW; "" if it does as well with SGD.
  std::string reason_for_adamw;
  double adamw_rate = 1e-3;
};

/// An average of the weights over the run is validated and written in place of the latest ones.
struct Averaging {
  /// The weights count in it as their number of updates to this power.
  double recency = 0;
  /// As how many updates the first weights count.
  double first_updates = 0;
};

/// How a trainer goes on from its first weights.
struct Start {
  /// Where the usual one is too high.
  std::optional<double> rate;
  /// These replace some of the first weights, once those have been validated.
  TensorMap weights_to_train;
  std::optional<Averaging> averaging;
  /// See data::Augmentation.
  std::optional<double> least_area;
};

/// One call's work on one kind of problem. The groups below are in the order in which the recipe calls them.
class Task {
 public:
  virtual ~Task() = default;

  // Reading. The request's part comes first.

  virtual data::DataSource read(const data::Part& part, Split split) = 0;
  /// How many samples to split off for validation at most, unless the user says.
  virtual int64_t most_held_out() const { return 5000; }

  // Before `train` starts. Each may fill in the settings that are still open.

  /// The request's model, with a head and a record of how to feed it that suit the data.
  virtual Model adapt_model(const data::TrainingData& data, TrainOptions& settings) = 0;
  /// A smaller problem with the same solution, such as the head alone on features that are computed once.
  virtual std::optional<Problem> reduce(const Problem& /*whole*/, const TrainOptions& /*settings*/) { return {}; }
  virtual OptimizerChoice choose_optimizer(const TrainOptions& settings) const = 0;
  /// How many epochs the problem needs, unless the user says.
  virtual int plan_epochs(const Problem& problem, const TrainOptions& settings) = 0;
  /// Asked after that, where the user has left the epochs open.
  virtual std::optional<data::Focus> focus() const { return {}; }
  /// Sets the options that concern the loss.
  virtual TrainerOptions loss_options() const = 0;
  /// Gives a new trainer better first weights. `rate_is_open` if the rate is SGD's, and the user has left it open.
  virtual Start warm_start(Trainer& /*trainer*/, const Problem& /*problem*/, const TrainOptions& /*settings*/,
                           bool /*rate_is_open*/) {
    return {};
  }

  // Before `fit` starts.

  /// Adds to the metadata what a user must know to feed the model, and to read its answers.
  virtual void record_data(const data::TrainingData& /*data*/, onnx::Model& /*metadata*/) {}

  // In each pass over the data.

  /// Empty where the loss takes the data's targets as they are.
  virtual data::TargetEncoder target_encoder(const data::DataSource& /*source*/, Split /*split*/) { return {}; }
  /// The outputs that the metric reads.
  virtual std::vector<std::string> scored_outputs() const = 0;
  virtual std::unique_ptr<Metric> metric(const data::DataSource& source) const = 0;

  // At the end.

  /// For `eval`: the model with whatever the loss must read as an output.
  virtual Model model_to_score(const Model& model) const { return model; }
  /// `eval`'s result. A task may score more than once, to try several readings of the data.
  virtual Scores evaluate(data::DataSource& test, FunctionRef<Scores(const data::DataSource&)> score) {
    return score(test);
  }
  /// Sentences on the scores, the most pressing first.
  virtual std::vector<std::string> judge(const Evaluation& scores) const = 0;
  /// Adds what was chosen for the data, and what was noticed in it. All ranks call it.
  virtual void describe(TrainResult& result, const Problem& problem, const TrainOptions& settings) = 0;
  /// Takes out of the trained model what only training needed.
  virtual void finish_model(onnx::Model& /*model*/) const {}
  /// HTML for the report. `scored` is the data that the scores are of, and is null for ready batches.
  virtual std::string report_sections(const Scores& /*scores*/, const data::Samples* /*scored*/) const { return ""; }

  // Quantizing.

  /// Says without labels how much worse a changed model answers.
  virtual std::unique_ptr<Referee> referee() const { return numbers_referee(scored_outputs()); }

  // Running.

  /// Whether this model's outputs can be given as predictions. `run` shows those of any other as they are.
  virtual bool has_predictions() const { return true; }
  /// How to prepare photos, where the task knows better than the options and the model's metadata alone.
  virtual std::optional<data::Preprocessing> preprocessing_to_run() const { return {}; }
  /// Whether `predictions` must get all outputs of one sample, as they are: rows of boxes do not say whose each is.
  /// Only a file that fixes a larger batch still gives several samples at once.
  virtual bool runs_each_sample() const { return false; }
  /// The answer for each row of the scored outputs.
  virtual std::vector<Answer> predictions(const TensorMap& outputs, const Question& question) const = 0;
};

/// A row of the table of tasks.
struct TaskType {
  /// Whether one epoch validated better than another.
  bool prefers(const EpochResult& epoch, const EpochResult& other) const;
  /// The metric that chooses the best epoch, where these are the ones that the data defines.
  const char* criterion_among(const std::map<std::string, double>& metrics) const {
    return other_criterion != nullptr && metrics.contains(other_criterion) ? other_criterion : criterion;
  }
  /// Whether its targets and answers are boxes or masks.
  bool takes_annotations() const { return fits_model != nullptr; }

  const char* name;
  /// The metric that chooses the best epoch.
  const char* criterion;
  /// In its place, for a kind of data that has other metrics.
  const char* other_criterion = nullptr;
  bool higher_is_better = false;
  /// Whether `run` shows predictions for any model that the task recognizes, and not only where it is named or
  /// recorded.
  bool has_predictions = false;
  /// Whether `train` crops and mirrors images, unless the user says.
  bool augments = true;
  bool flips = false;
  /// Whether the model and the data are this task's, unless an earlier row has taken them.
  bool (*recognizes)(Request& request);
  /// Throws Error if they cannot be.
  std::unique_ptr<Task> (*open)(const Request& request);
  /// Only for a task on boxes or masks: whether the model is of its kind. It is asked before the data is looked at.
  bool (*fits_model)(const Model& model) = nullptr;
};

/// The one that the request names; where answers are wanted, the one that the model records; else the first that
/// recognizes it. The request's model has its fused layers spelled out first, since tasks know only standard operators.
const TaskType& find_task(Request& request);
/// How to take data that can be read both ways. `name` is the user's choice of task.
data::Prefer preferred_reading(const Model& model, const std::optional<std::string>& name);
std::vector<std::string> task_names();
/// "" unless `train` has written the model.
std::string recorded_task(const Model& model);
/// Throws Error for an unknown name.
const TaskType& task_named(std::string_view name);

}  // namespace burnish::tasks
