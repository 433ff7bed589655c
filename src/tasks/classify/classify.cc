#include "tasks/classify/classify.h"

#include <algorithm>
#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "edit/heads/estimators.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "report/class_sections.h"
#include "tasks/choices.h"
#include "tasks/classify/absent_classes.h"
#include "tasks/classify/advice.h"
#include "tasks/classify/class_metrics.h"
#include "tasks/classify/class_referee.h"
#include "tasks/classify/classes.h"
#include "tasks/classify/focus.h"
#include "tasks/classify/folder_order.h"
#include "tasks/classify/new_head.h"
#include "tasks/classify/ranking.h"
#include "tasks/classify/targets.h"
#include "tasks/head/head_task.h"

namespace burnish::classify {
namespace {

using tasks::Split;

/// Below this, a model's doubts about a label are more often its own mistakes.
constexpr double kLeastAccuracyToJudge = 0.7;
constexpr size_t kShownSuspects = 24;

std::vector<std::string> own_labels(const Model& model) { return edit::own_labels(*ModelAccess::unwrap(model)); }

/// Such as the scores and the boxes of an unknown kind of detector, whose lengths depend on the photo's size.
bool gives_several_lists(const Model& model) {
  const std::vector<TensorInfo> outputs = model.outputs();
  return outputs.size() > 1 && outputs[0].shape.size() > 2 && outputs[0].shape[1] < 0;
}

void append(std::vector<std::string>& advice, const std::vector<std::string>& more) {
  advice.insert(advice.end(), more.begin(), more.end());
}

class Classification final : public tasks::HeadTask {
 public:
  explicit Classification(const tasks::Request& request) : HeadTask(request, "classify", data::TargetKind::Classes) {}

  data::DataSource read(const data::Part& part, Split split) override {
    data::DataSource source = HeadTask::read(part, split);
    auto* samples = std::get_if<data::Samples>(&source);
    if (samples == nullptr) return source;
    if (has_indices(*samples)) check_indices(*samples);
    if (has_indices(*samples) && request_.labels.empty()) name_integer_classes(*samples, request_.model);
    if (split == Split::Training) {
      match_classes(*samples, training_classes(*samples), request_.labels.empty() ? "the model" : "the list of labels",
                    context_);
      training_classes_ = samples->class_names;
      if ((has_images() || has_texts()) && !is_multilabel(*samples))
        lopsided_ = warn_of_thin_classes(*samples, context_);
      if (!output_.loss.class_weights.empty()) lopsided_.clear();
      if (request_.trainer && !lopsided_.empty()) context_.warn(lopsided_);
    } else if (split == Split::Validation) {
      KnownClasses known = request_.trainer ? trainers_classes() : KnownClasses{model_.labels(), INT64_MAX};
      if (!request_.labels.empty()) known = classes_as_given(*samples, request_.labels);
      if (!training_classes_.empty()) known.labels = training_classes_;
      match_classes(*samples, known, "the training data", context_);
    }
    return source;
  }

  Model adapt_model(const data::TrainingData& data, TrainOptions& settings) override {
    if (!lopsided_.empty() && !*settings.balance_classes)
      context_.warn(format_message("{}, or use --balance-classes", lopsided_));
    HeadTask::adapt_model(data, settings);
    const data::Samples& train = *samples_of(data.train);
    if (*settings.balance_classes) {
      require(has_indices(train) || is_one_score(),
              "--balance-classes needs one class for each sample; give class weights instead");
      output_.loss.class_weights = balancing_weights(train, std::max<int64_t>(output_.width, 2));
    }
    return model_;
  }

  std::optional<data::Focus> focus() const override { return focus_; }

  void record_data(const data::TrainingData& data, onnx::Model& metadata) override {
    HeadTask::record_data(data, metadata);
    if (!images_.preprocessing()) return;
    if (trainers_classes().labels.empty()) edit::set_labels(metadata, training_classes_);
  }

  data::TargetEncoder target_encoder(const data::DataSource& source, Split split) override {
    const data::Samples* samples = samples_of(source);
    if (samples == nullptr) return {};
    const bool is_second_round = !request_.trainer && !head_.is_new && !own_labels(request_.model).empty();
    if (split == Split::Training && is_second_round && has_indices(*samples)) {
      const data::TargetEncoder soft =
          remembering_absent_classes(*samples, model_, output_, request_.compute, context_);
      if (soft && !head_.new_rows.empty()) {
        context_.warn(
            "without samples of all its old classes, the model cannot learn to tell the new ones from them; "
            "train on all classes together");
      }
      if (soft) return soft;
    }
    return encoder_for(*samples);
  }

  std::unique_ptr<tasks::Metric> metric(const data::DataSource& source) const override {
    const data::Samples* samples = samples_of(source);
    std::vector<std::string> labels = labels_for(model_, request_.labels, output_.width);
    if (labels.empty() && samples != nullptr) labels = samples->class_names;
    const bool picks_one = output_.takes_indices() || is_one_score() || (samples != nullptr && has_indices(*samples));
    return picks_one ? choice_metric(output_, labels) : multilabel_metric(output_, labels);
  }

  tasks::Scores evaluate(data::DataSource& test, FunctionRef<tasks::Scores(const data::DataSource&)> score) override {
    auto* samples = std::get_if<data::Samples>(&test);
    if (samples == nullptr || samples->class_names.empty()) return score(test);
    KnownClasses known{labels_for(model_, request_.labels, output_.width), output_.width};
    // Another tool's names may not be those of any folder, as with ImageNet's classes and their WordNet ids.
    const bool are_foreign = request_.labels.empty() && own_labels(model_).empty();
    if (are_foreign && count_known(samples->class_names, known.labels) == 0) known.labels.clear();
    if (known.labels.empty()) {
      const std::optional<tasks::Scores> scores = score_in_fitting_order(
          *samples, known.count, [&] { return score(test); }, context_);
      if (scores) return *scores;
    }
    if (numbers_stand_for(samples->class_names, known.labels)) {
      context_.note("The folders' numbers are taken for those of the model's classes, from 0");
      known = {{}, std::ssize(known.labels)};
    }
    match_classes(*samples, known, "the model", context_);
    return score(test);
  }

  std::vector<std::string> judge(const Evaluation& scores) const override {
    std::vector<std::string> advice = judge_classes(scores);
    // After training, `describe` has more pressing things to say first.
    if (!request_.trains) append(advice, judge_accuracy(scores));
    return advice;
  }

  void describe(TrainResult& result, const tasks::Problem& problem, const TrainOptions& settings) override {
    HeadTask::describe(result, problem, settings);
    if (!has_studied_) study(problem, settings);
    result.labels = labels_for(model_, {}, output_.width);
    const std::vector<std::vector<Suspect>> contradictions = find_contradictions(problem.data);
    // Features that the epochs have left far behind say little about the labels.
    constexpr double kFarBehind = 0.15;
    const double accuracy = result.validation ? result.validation->accuracy.value_or(0) : 0;
    if (result.validation && (!fit_ || !fit_->form.are_indices || fit_->skill < accuracy - kFarBehind)) {
      suspects_.clear();
      for (const Mistake& mistake : result.validation->mistakes) suspects_.push_back({mistake});
    }
    const bool can_judge = std::max(accuracy, fit_ ? fit_->skill : 0) >= kLeastAccuracyToJudge;
    const std::vector<Suspect> doubts = can_judge ? confident_doubts(suspects_) : std::vector<Suspect>();
    append(result.advice, judge_labels(doubts, contradictions, result.labels, !has_texts()));
    if (result.validation && has_indices(problem.samples()))
      append(result.advice, judge_coverage(*result.validation, count_classes(problem.samples())));
    if (result.validation && problem.data.leaked == 0) append(result.advice, judge_accuracy(*result.validation));
    shown_suspects_ = with_contradictions(doubts, contradictions);
    suspects_ = with_contradictions(std::move(suspects_), contradictions);
    for (const Suspect& suspect : suspects_) result.suspects.push_back(suspect.mistake);
  }

  std::string report_sections(const tasks::Scores& scores, const data::Samples* scored) const override {
    const Evaluation& figures = scores.evaluation;
    std::vector<report::ShownMistake> doubts, mistakes;
    for (const Suspect& suspect : shown_suspects_) {
      if (suspect.dataset && doubts.size() < kShownSuspects)
        doubts.push_back(
            {suspect.mistake, suspect.dataset->image(suspect.index), suspect.dataset->texts(suspect.index)});
    }
    for (size_t i = 0; i < figures.mistakes.size(); ++i) {
      report::ShownMistake& shown = mistakes.emplace_back(report::ShownMistake{figures.mistakes[i]});
      if (scored == nullptr) continue;
      shown.picture = scored->dataset->image(scores.mistaken_samples[i]);
      shown.texts = scored->dataset->texts(scores.mistaken_samples[i]);
    }
    return report::class_tables(figures) + report::threshold_section(figures) +
           report::mistake_gallery("Suspect labels", "suspects", figures, doubts) +
           report::mistake_gallery("Worst mistakes", "mistakes", figures, mistakes);
  }

  std::unique_ptr<tasks::Referee> referee() const override { return class_referee(output_); }

  std::vector<tasks::Answer> predictions(const TensorMap& outputs, const tasks::Question& question) const override {
    return rank_classes(model_, output_, outputs.at(output_.info.name), request_.labels, question);
  }

 private:
  bool is_one_score() const { return output_.width == 1 && output_.is_row(); }
  bool has_indices(const data::Samples& samples) const { return are_indices(*samples.dataset, output_); }

  /// A cross-encoder's one score says already whether two texts belong together.
  bool keeps_one_score(const data::Samples& samples) const {
    return has_pairs_ && is_one_score() && samples.class_names.size() == 2 && !is_multilabel(samples);
  }

  data::TargetEncoder encoder_for(const data::Samples& samples) const {
    return class_encoder(output_, has_indices(samples));
  }

  KnownClasses trainers_classes() const { return {labels_for(model_, {}, output_.width), output_.width}; }

  KnownClasses training_classes(const data::Samples& train) const {
    if (request_.trainer) return trainers_classes();
    if (!request_.labels.empty()) return classes_as_given(train, request_.labels);
    return {classes_after_training(train.class_names, own_labels(request_.checkpoint.value_or(model_)))};
  }

  tasks::ScoredOutput choose_output(const data::Samples* samples) const override {
    LossOptions loss = request_.loss;
    if (!loss.name && samples != nullptr && is_multilabel(*samples)) loss.name = "bce";
    if (!loss.name && samples != nullptr && keeps_one_score(*samples)) loss.name = "bce";
    if (!images_.preprocessing() && !has_texts()) return output_for_arrays(model_, loss, samples);
    // What suited some arrays before says nothing about these images or texts.
    onnx::Model model = *ModelAccess::unwrap(model_);
    if (request_.trains) edit::forget_loss(model);
    return output_for_images(ModelAccess::wrap(std::move(model)), loss, *samples);
  }

  edit::NewHead wanted_head(const data::TrainingData& data) const override {
    return head_for_backbone(output_, data, request_.labels, has_images());
  }

  tasks::HeadChange adapt_head(onnx::Model& model, const data::TrainingData& data, uint64_t seed) override {
    const data::Samples& train = *samples_of(data.train);
    if (keeps_one_score(train)) {
      const std::vector<std::string>& names = train.class_names;
      edit::set_labels(model, names);
      return {.note = fmt::format("The model keeps its one score, for \"{}\" against \"{}\"", names[1], names[0])};
    }
    if (!train.class_names.empty()) return head_for_names(model, output_, train, seed);
    if (!request_.labels.empty()) return head_for_labels(model, output_, data, request_.labels, seed);
    if (!has_indices(train)) return head_of_width(model, output_, width_for_values(train), seed);
    const bool was_trained = tasks::recorded_task(model_) == "classify";
    return head_for_indices(model, output_, data, was_trained, has_images(), seed);
  }

  void study(const tasks::Problem& problem, const TrainOptions& settings) override {
    HeadTask::study(problem, settings);
    if (!fit_ || !fit_->form.are_indices) return;
    LabelCheck check =
        check_labels_by_fit(*fit_, extractor(settings), problem.data, tasks::augmentation_of(settings), context_);
    if (is_pretrained_encoder() && !*settings.head_only) focus_ = choose_focus(check, fit_->skill, context_.replicas);
    suspects_ = std::move(check.suspects);
  }

  std::vector<std::string> training_classes_;
  std::string lopsided_;
  std::optional<data::Focus> focus_;
  std::vector<Suspect> suspects_;
  /// Those that are worth the user's time.
  std::vector<Suspect> shown_suspects_;
};

}  // namespace

bool recognizes(tasks::Request& request) {
  // A classifier is judged by one output, and the others would go unchecked.
  if (request.wants_referee && gives_several_lists(request.model)) return false;
  if (!request.part) return request.wants_ranking || is_classifier(request.model);
  if (const auto kind = tasks::target_kind(request); kind != data::TargetKind::Open)
    return kind == data::TargetKind::Classes;
  const tasks::ScoredOutput output = tasks::likely_output(request);
  return output.uses_entropy() ||
         (output.takes_indices() && request.samples && !output.is_filled_by(request.samples->dataset->targets));
}

std::unique_ptr<tasks::Task> open(const tasks::Request& request) {
  require(!edit::has_scores_without_order(*ModelAccess::unwrap(request.model)),
          "the scores of an SVM without probabilities do not rank its classes; export it with probabilities, or take "
          "its label from what `burnish run` writes to a .json or .npz file");
  if (request.part) return std::make_unique<Classification>(request);
  const std::optional<TensorInfo> scores = tasks::output_to_rank(request.model);
  require(scores.has_value(), "the model has no float output to rank classes by; leave out --top and --labels");
  tasks::Request ranking = request;
  ranking.loss.output = scores->name;
  return std::make_unique<Classification>(ranking);
}

}  // namespace burnish::classify
