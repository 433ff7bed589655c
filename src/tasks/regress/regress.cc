#include "tasks/regress/regress.h"

#include "api/model_access.h"
#include "base/error.h"
#include "base/wording.h"
#include "edit/heads/flat_targets.h"
#include "edit/heads/head.h"
#include "onnx/properties.h"
#include "tasks/head/head_task.h"
#include "tasks/regress/error_metric.h"
#include "tasks/regress/numbers.h"

namespace burnish::regress {
namespace {

class Regression final : public tasks::HeadTask {
 public:
  Regression(const tasks::Request& request, bool was_flat)
      : HeadTask(request, "regress", data::TargetKind::Numbers), was_flat_(was_flat) {}

  data::DataSource read(const data::Part& part, tasks::Split split) override {
    require(data::target_kind(part, model_, {request_.images, request_.columns, data::TargetKind::Numbers}) !=
                data::TargetKind::Classes,
            "{} holds classes, and regression needs numbers; pass a table or an .npz file of them", part.origin());
    data::DataSource source = HeadTask::read(part, split);
    require(samples_of(source) == nullptr || samples_of(source)->class_names.empty(),
            "the targets in {} are strings, and regression needs numbers; convert them with astype()", part.origin());
    return source;
  }

  Model adapt_model(const data::TrainingData& data, TrainOptions& settings) override {
    require(!*settings.balance_classes, "--balance-classes needs class indices as targets; leave it out");
    require(settings.labels.empty(),
            "--labels names classes, and these targets are numbers; leave it out, or give --task classify");
    return HeadTask::adapt_model(data, settings);
  }

  /// What a loss model makes of its targets is its own affair, so its loss is the only score.
  std::unique_ptr<tasks::Metric> metric(const data::DataSource& /*source*/) const override {
    return error_metric(std::holds_alternative<Loss>(output_.loss.loss) ? output_.info.name : "");
  }

  Model model_to_score(const Model& model) const override { return was_flat_ ? request_.model : model; }

  void finish_model(onnx::Model& model) const override {
    HeadTask::finish_model(model);
    if (was_flat_) edit::flatten_targets(model);
  }

  std::vector<std::string> judge(const Evaluation& scores) const override {
    if (!scores.metrics.contains("r2")) return {};
    const double explained = scores.metrics.at("r2");
    if (explained <= 0) return {"The model does no better than always answering the targets' mean."};
    return {fmt::format("The model explains {:.1f}% of the targets' variance.", 100 * explained)};
  }

  /// Any model that shows no task ends up here, so all its outputs count, unless one was trained as a regression.
  std::unique_ptr<tasks::Referee> referee() const override {
    if (tasks::recorded_task(model_) == "regress") return HeadTask::referee();
    return tasks::numbers_referee(tasks::float_outputs(model_));
  }

  bool has_predictions() const override { return output_.info.has_shape && output_.is_row(); }
  std::vector<tasks::Answer> predictions(const TensorMap& outputs, const tasks::Question& question) const override {
    return name_numbers(model_, output_, outputs.at(output_.info.name), question);
  }

 private:
  tasks::ScoredOutput choose_output(const data::Samples* samples) const override {
    LossOptions loss = request_.loss;
    // The user's word outweighs targets that look like classes.
    if (!loss.name && (output_.uses_entropy() || output_.uses(Loss::MeanSquaredError))) loss.name = "mse";
    const tasks::ScoredOutput output = tasks::choose_loss(model_, loss, samples);
    require(!output.uses_entropy(), "the loss {} is for classes; give mse, l1 or a loss model, or another --task",
            loss.name.value_or(""));
    return output;
  }

  edit::NewHead wanted_head(const data::TrainingData& data) const override {
    const Tensor& targets = samples_of(data.train)->dataset->targets;
    const int64_t each = targets.size() / targets.shape()[0];
    const Shape& output = output_.info.shape;
    const bool fills_output = !has_texts() && std::ranges::count(output, each) > 0 && output.size() > 2;
    return {targets.shape().size() <= 2 && !fills_output ? each : 0};
  }

  tasks::HeadChange adapt_head(onnx::Model& model, const data::TrainingData& data, uint64_t seed) override {
    const int64_t width = width_for_values(*samples_of(data.train));
    if (width == output_.width) return {};
    edit::replace_head(model, {width, {}, seed}, output_.info.name);
    return {true, "The model gets a new head for " + counted(width, "output")};
  }

  /// See edit/heads/flat_targets.h.
  bool was_flat_;
};

}  // namespace

std::unique_ptr<tasks::Task> open(const tasks::Request& request) {
  const bool may_be_flat =
      request.part && !request.trainer && onnx::producer_name(*ModelAccess::outline(request.model)) == "skl2onnx";
  if (!may_be_flat) return std::make_unique<Regression>(request, false);
  onnx::Model model = *ModelAccess::unwrap(request.model);
  const bool was_flat = edit::unflatten_targets(model);
  tasks::Request in_rows = request;
  in_rows.model = ModelAccess::wrap(std::move(model));
  return std::make_unique<Regression>(in_rows, was_flat);
}

}  // namespace burnish::regress
