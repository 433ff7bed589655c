#include "tasks/segment/segment.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "api/batch_runner.h"
#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/annotated/annotation_reader.h"
#include "edit/convert/dequantize.h"
#include "edit/heads/head.h"
#include "edit/magnitude.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "edit/nodes.h"
#include "edit/weights/weights.h"
#include "tasks/choices.h"
#include "tasks/class_names.h"
#include "tasks/inner_values.h"
#include "tasks/photos.h"
#include "tasks/segment/decoding.h"
#include "tasks/segment/findings.h"
#include "tasks/segment/pixel_metric.h"
#include "tasks/segment/pixel_probe.h"
#include "tasks/segment/pixel_referee.h"
#include "tasks/segment/plan.h"
#include "tasks/segment/revival.h"
#include "tasks/segment/targets.h"
#include "tasks/unfolding.h"
#include "train/losses/names.h"

namespace burnish::segment {
namespace {

using tasks::Split;

data::MaskDataset& masks_of(const data::Samples& samples) { return static_cast<data::MaskDataset&>(*samples.dataset); }

bool keeps_layers(const TrainOptions& settings) { return *settings.head_only || !settings.freeze.empty(); }

Model without_exposed_scores(const Model& model) {
  onnx::Model file = *ModelAccess::unwrap(model);
  hide_scores(file);
  return ModelAccess::wrap(std::move(file));
}

class Segmentation final : public tasks::Task {
 public:
  explicit Segmentation(const tasks::Request& request)
      : request_(request),
        context_(request.context),
        model_(request.trains && !request.trainer ? without_exposed_scores(request.model) : request.model) {
    if (request.trainer && !request.trainer->output.empty()) request_.loss.output = request.trainer->output;
    if (request.trainer) request_.loss.class_axis = request.trainer->class_axis;
    output_ = find_map_output(model_, request_.loss);
    labels_ = request.labels.empty() ? model_.labels() : request.labels;
    labels_may_misfit_ = request.labels.empty() && edit::own_labels(file()).empty();
  }

  data::DataSource read(const data::Part& part, Split split) override {
    require(part.annotated != nullptr,
            "{} has no masks; pass images beside their masks, or polygons in the format of COCO or YOLO, or give "
            "another --task",
            part.origin());
    if (!reader_) open_reader();
    data::Samples samples = reader_->read_masks(part, split == Split::Training && !request_.checkpoint);
    if (!adapts()) take_models_classes(samples);
    return samples;
  }

  Model adapt_model(const data::TrainingData& data, TrainOptions& settings) override {
    const data::Samples& train = *samples_of(data.train);
    onnx::Model model = file();
    was_quantized_ = edit::dequantize(model);
    edit::untie_weights(model);
    expose_scores(model, output_);
    settle_size(train);
    choose_classes(data);
    const std::vector<int64_t> pixels = count_pixels(train);
    const std::vector<float> weights = weights_by_rarity(pixels, 0.5);
    const PixelProbe probe{train, weights, request_.compute, context_};
    settle_normalization(model, probe);
    tasks::settle_image_options(reader_->preprocessing(), settings.images, context_);

    const bool is_new_task = adapt_heads(model, probe, settings);
    choose_loss();
    if (loss_.class_weights.empty() && (*settings.balance_classes || uses(Loss::CrossEntropy)))
      loss_.class_weights = weights_by_rarity(pixels, *settings.balance_classes ? 1 : 0.5);
    edit::write_training_record(model, {kName, built_in_name(loss_.loss), output_.scores, loss_.class_axis});
    edit::set_metadata(model, data::kPreprocessKey, to_json(reader_->preprocessing()));

    epochs_ = epochs_for(train.size(), input_size());
    if (settings.epochs.value_or(epochs_) < kEpochsToOverfit) soften(masks_of(train).strength);
    if (!settings.batch_size)
      settings.batch_size = batch_size_for(train.size() * settings.epochs.value_or(epochs_), context_.replicas.size());
    const bool is_normalized = settle_batch_norms(model, train, settings, is_new_task);
    rate_ = *settings.head_only ? 3e-3 : rate_for(model, is_normalized, is_new_task);
    return model_ = ModelAccess::wrap(std::move(model));
  }

  tasks::OptimizerChoice choose_optimizer(const TrainOptions& /*settings*/) const override {
    return {"the model is a segmenter", rate_};
  }

  int plan_epochs(const tasks::Problem& /*problem*/, const TrainOptions& /*settings*/) override { return epochs_; }

  TrainerOptions loss_options() const override { return loss_; }

  /// Small batches leave the latest weights and statistics noisy. The average is mostly of the run's last tenth.
  tasks::Start warm_start(Trainer& /*trainer*/, const tasks::Problem& /*problem*/, const TrainOptions& /*settings*/,
                          bool /*rate_is_open*/) override {
    return {.averaging = tasks::Averaging{.recency = 12}};
  }

  void record_data(const data::TrainingData& data, onnx::Model& metadata) override {
    const data::Samples& train = *samples_of(data.train);
    const std::vector<float> weights = weights_by_rarity(count_pixels(train), 0.5);
    settle_normalization(file(), {train, weights, request_.compute, context_});
    edit::set_metadata(metadata, data::kPreprocessKey, to_json(reader_->preprocessing()));
    edit::set_labels(metadata, labels_);
  }

  data::TargetEncoder target_encoder(const data::DataSource& /*source*/, Split /*split*/) override {
    return mask_encoder(trained_, uses(Loss::BinaryCrossEntropy));
  }

  std::vector<std::string> scored_outputs() const override { return {output_.name}; }

  std::unique_ptr<tasks::Metric> metric(const data::DataSource& source) const override {
    return pixel_metric(output_, labels_, masks_of(*samples_of(source)), context_.pool);
  }

  Model model_to_score(const Model& model) const override {
    onnx::Model exposed = *ModelAccess::unwrap(model);
    expose_scores(exposed, output_);
    return ModelAccess::wrap(std::move(exposed));
  }

  void finish_model(onnx::Model& model) const override { hide_scores(model); }

  std::vector<std::string> judge(const Evaluation& scores) const override { return judge_masks(scores); }

  void describe(TrainResult& result, const tasks::Problem& /*problem*/, const TrainOptions& /*settings*/) override {
    result.labels = labels_;
    tasks::describe_preprocessing(reader_->preprocessing(), result);
    if (was_quantized_) result.advice.emplace_back(tasks::kWrittenAsFloat);
  }

  std::string report_sections(const tasks::Scores& scores, const data::Samples* scored) const override {
    return mask_sections(scores, masks_of(*scored));
  }

  std::unique_ptr<tasks::Referee> referee() const override { return pixel_referee(output_); }

  /// A mask of a large photo is large, so only one is made at a time.
  bool runs_each_sample() const override { return true; }

  std::vector<tasks::Answer> predictions(const TensorMap& outputs, const tasks::Question& question) const override {
    require(!question.photos.empty(),
            "a segmenter answers only for images; pass those, or save its outputs with -o OUT.npz");
    require(!question.top, "--top is not for a segmenter, which lists all classes of its mask; leave it out");
    const Tensor& batch = outputs.at(output_.name);
    require(!batch.shape().empty() && batch.shape()[0] == std::ssize(question.photos),
            "\"{}\" has the shape {}, which is no map for each image; give another --task", output_.name,
            to_string(batch.shape()));
    require(!is_float(batch.dtype()) || std::isfinite(edit::largest_magnitude(batch)),
            "the model's output is not finite; check --normalize, and the model's weights");
    const std::vector<std::string> labels =
        output_.gives_indices() ? labels_ : fitting_labels(layout_of(output_, batch.shape(), question.photos[0].input));
    std::vector<tasks::Answer> answers;
    for (const tasks::PhotoPlace& photo : question.photos)
      answers.push_back(
          mask_answer(decode_map(output_, batch, std::ssize(answers), photo, question.threshold), labels));
    return answers;
  }

 private:
  const onnx::Model& file() const { return *ModelAccess::unwrap(model_); }
  /// Whether the model gets the data's classes. Otherwise the data gets the model's.
  bool adapts() const { return request_.trains && !request_.trainer; }
  bool uses(Loss kind) const { return std::holds_alternative<Loss>(loss_.loss) && std::get<Loss>(loss_.loss) == kind; }
  data::Size input_size() const { return reader_->preprocessing().format.size; }

  /// From a run on a blank photo.
  TrainedOutput measure(onnx::Model model, const MapOutput& output, const data::InputFormat& format) const {
    const Session session = tasks::session_up_to(std::move(model), {output.scores}, request_.compute);
    const data::Image blank = data::uninitialized_image(format.size, 1);
    std::fill_n(blank.row(0), blank.bytes(), format.pad);
    const Tensor scores = run_samples(session, stack_images({&blank, 1}, format), 1, output.scores);
    require(is_float(scores.dtype()), "\"{}\" is {}, and a loss needs scores; name another output with --loss-output",
            output.scores, name_of(scores.dtype()));
    return {output.scores, layout_of(output, scores.shape(), format.size)};
  }

  /// Another tool's names that do not fit are passed over, since they may describe another output.
  std::vector<std::string> fitting_labels(const ScoreLayout& layout) const {
    if (std::ssize(labels_) == layout.classes()) return labels_;
    if (labels_.size() == 1 && layout.channels == 1) return {data::kBackgroundName, labels_[0]};
    require(labels_.empty() || labels_may_misfit_,
            "there are {}, but the model has {}; give one name for each, the background included",
            counted(labels_.size(), "label"), counted(layout.classes(), "class"));
    return {};
  }

  void open_reader() {
    // Photos are first read at this size, if the data has to settle it.
    constexpr data::Size kProvisional{512, 512};
    const data::Preprocessing preprocessing =
        tasks::given_preprocessing(request_, adapts() ? std::optional(kProvisional) : std::nullopt);
    if (!request_.trains) require_normalization(preprocessing);
    if (!adapts()) {
      trained_ = {measure(file(), output_, preprocessing.format)};
      labels_ = fitting_labels(trained_[0].layout);
      choose_loss();
    }
    reader_.emplace(preprocessing, context_, adapts() ? request_.labels : labels_);
  }

  void take_models_classes(const data::Samples& samples) {
    const int64_t classes = trained_[0].layout.classes();
    const std::vector<std::string>& names = samples.class_names;
    if (std::ssize(names) > classes && !labels_.empty()) {
      fail(
          "{} has classes that the model has not: {}; rename them to one of {}, or name the model's with --labels FILE",
          samples.origin, listed({names.begin() + classes, names.end()}), listed(labels_, 10));
    }
    require(std::ssize(names) <= classes, "{} has {}, and the model only {}; train it on this data first",
            samples.origin, counted(names.size(), "class"), classes);
    if (!labels_.empty()) return;
    tasks::note_assumed_order(names, context_);
    labels_ = tasks::completed_labels(names, classes);
  }

  void settle_size(const data::Samples& train) {
    const data::Size given = given_size(model_, request_.images).value_or(input_size());
    if (given.height > 0 && given.width > 0) return;
    data::Preprocessing preprocessing = reader_->preprocessing();
    const data::Size size = data::find_preprocessing(model_, request_.images, input_size_for(train)).format.size;
    preprocessing.format.size = size;
    reader_->set_preprocessing(preprocessing);
    context_.note(format_message("Chose --size {}x{}: the model leaves it open, and this suits the images", size.height,
                                 size.width));
  }

  /// Later parts list the classes of the earlier ones first.
  void choose_classes(const data::TrainingData& data) {
    const data::Samples &train = *samples_of(data.train), *validation = samples_of(data.validation);
    const std::vector<std::string>& names = (validation != nullptr ? *validation : train).class_names;
    require(names.size() > 1, "the masks of {} have only the class \"{}\"; pass data with at least two", train.origin,
            listed(names));
    if (names.size() > train.class_names.size()) {
      context_.warn(fmt::format("only the validation data has {}, so the model cannot learn that",
                                listed({names.begin() + std::ssize(train.class_names), names.end()})));
    }
    labels_ = request_.labels.empty() ? classes_after_training(names, edit::own_labels(file())) : names;
    if (labels_ == names) return;
    data::ClassNames classes(labels_);
    std::vector<int64_t> new_index;
    for (const std::string& name : names) new_index.push_back(classes.named(name));
    masks_of(train).renumber_classes(new_index);
    if (validation != nullptr && validation->dataset != train.dataset)
      masks_of(*validation).renumber_classes(new_index);
  }

  /// Of each class, in enough photos to know their shares.
  std::vector<int64_t> count_pixels(const data::Samples& train) const {
    constexpr int64_t kMostPhotos = 2000;
    std::vector<int64_t> pixels =
        masks_of(train).pixel_counts(balanced_sample(train, kMostPhotos, SIZE_MAX, 0).indices, context_.pool);
    require(!pixels.empty(), "the masks of {} are all void; give the classes values other than 255", train.origin);
    pixels.resize(labels_.size());
    return pixels;
  }

  void settle_normalization(const onnx::Model& model, const PixelProbe& probe) {
    if (!reader_->preprocessing().normalize.empty()) return;
    reader_->set_preprocessing(choose_normalization(model, output_.scores, reader_->preprocessing(), probe));
  }

  /// Those with heads of their own for the same classes. Two classes say too little: the output must be named as one.
  std::vector<MapOutput> auxiliary_outputs(const onnx::Model& model, const ScoreLayout& main) const {
    std::vector<MapOutput> found;
    const std::optional<edit::Head> main_head = edit::head_if_any(model, output_.scores);
    if (!main_head || request_.loss.name) return found;
    std::set<std::string> layers = {main_head->weights.empty() ? "" : main_head->weights[0]};
    for (const TensorInfo& info : model_.outputs()) {
      const std::optional<edit::Head> head = edit::head_if_any(model, info.name);
      const bool is_alike = head && head->classes == main.channels && may_be_map(info, input_size()) &&
                            info.shape.size() == 4 && (main.channels > 2 || contains(lower_case(info.name), "aux"));
      if (!is_alike || head->weights.empty() || !layers.insert(head->weights[0]).second) continue;
      const MapOutput output = find_map_output(model_, {.output = info.name});
      if (output.activation == output_.activation &&
          measure(model, output, reader_->preprocessing().format).layout.class_axis == main.class_axis)
        found.push_back(output);
    }
    return found;
  }

  /// Returns whether the model knew none of the classes.
  bool adapt_heads(onnx::Model& model, const PixelProbe& probe, const TrainOptions& settings) {
    const data::InputFormat& format = reader_->preprocessing().format;
    const ScoreLayout old = measure(model, output_, format).layout;
    output_.class_axis = old.class_axis;
    std::vector<MapOutput> outputs = auxiliary_outputs(model, old);
    outputs.insert(outputs.begin(), output_);
    const auto classes = std::ssize(labels_);
    require(old.class_axis || classes == 2,
            "\"{}\" has no axis for classes, and the data has {}; export the model with the shape [N, 1, H, W]",
            output_.scores, classes);

    std::vector<std::string> known = edit::reusable_labels(model, labels_);
    if (std::ssize(known) != old.classes() || (old.channels == 1 && known != labels_)) known.clear();
    const std::set<std::string> old_names(known.begin(), known.end());
    const auto kept = std::ranges::count_if(
        labels_, [&](const std::string& name) { return old_names.contains(name) && !data::is_background(name); });
    if (kept == 0 && !keeps_layers(settings)) revive_dead_channels(model, *settings.seed);
    const int64_t channels = old.channels == 1 && classes == 2 ? 1 : classes;
    const onnx::ValueInfo declared = edit::find_output(model, output_.name);
    for (const MapOutput& output : outputs) {
      if (known != labels_) {
        edit::set_labels(model, kept > 0 ? known : std::vector<std::string>());
        edit::replace_head(model, {channels, kept > 0 ? labels_ : std::vector<std::string>(), *settings.seed},
                           output.scores);
        if (kept == 0) fit_new_head(model, output.scores, probe);
      }
      trained_.push_back(measure(model, output, format));
      require(trained_.back().layout.channels == channels,
              "cannot replace the head: what follows it counts on {} classes; export the model with the new ones",
              old.channels);
    }
    // Indices have no axis of classes, though one of their sides may be as long.
    if (output_.gives_indices())
      *std::ranges::find(model.graph.outputs, declared.name, &onnx::ValueInfo::name) = declared;
    edit::set_labels(model, labels_);
    if (known != labels_) {
      request_.tell(fmt::format("The head of \"{}\" now has the data's {}{}", output_.name, counted(classes, "class"),
                                kept > 0 ? ", and keeps the weights of those that it knew" : ""));
    }
    tell_of_others(model, outputs);
    return kept == 0;
  }

  void tell_of_others(const onnx::Model& model, const std::vector<MapOutput>& outputs) const {
    const std::optional<edit::Head> main = edit::head_if_any(model, output_.scores);
    for (const TensorInfo& info : model_.outputs()) {
      const std::optional<edit::Head> head = edit::head_if_any(model, info.name);
      if (!head || !main || head->weights == main->weights) continue;
      request_.tell(
          std::ranges::count(outputs, info.name, &MapOutput::name) > 0
              ? fmt::format("\"{}\" learns the same classes", info.name)
              : format_message(
                    "\"{}\" is not trained, and may lose what it knew; to train it instead, give --loss-output",
                    info.name));
    }
  }

  void choose_loss() {
    if (request_.trainer) {
      loss_ = *request_.trainer;
      return;
    }
    const LossOptions& given = request_.loss;
    const ScoreLayout& layout = trained_[0].layout;
    const bool scores_each_alone = layout.channels == 1 || output_.activation == MapOutput::Activation::Sigmoid;
    loss_ =
        tasks::with_given_settings({.loss = find_loss(given.name.value_or(scores_each_alone ? "bce" : "cross_entropy")),
                                    .output = output_.scores,
                                    .class_axis = layout.class_axis.value_or(1)},
                                   given);
    const auto* built_in = std::get_if<Loss>(&loss_.loss);
    if (built_in == nullptr) return;
    require(uses(Loss::CrossEntropy) || uses(Loss::BinaryCrossEntropy),
            "a segmenter cannot learn under --loss {}; give cross_entropy, bce or a file", name_of(*built_in));
    loss_.loss_settings.dice = given.settings.dice.value_or(1);
    if (trained_.size() == 1) return;
    for (const TrainedOutput& output : trained_) loss_.output_losses[output.name] = *built_in;
  }

  /// Returns whether there are batch norms that follow the batches.
  bool settle_batch_norms(onnx::Model& model, const data::Samples& train, TrainOptions& settings,
                          bool is_new_task) const {
    const bool is_open = settings.batch_norm.value_or("auto") == "auto";
    if (is_open) settings.batch_norm = is_new_task && !keeps_layers(settings) ? "train" : "frozen";
    const bool follows_batches = settings.batch_norm == "train";
    // Unfolding renames and rescales weights, which those who name them do not expect.
    if (follows_batches && !tasks::names_weights(settings) && !*settings.head_only)
      tasks::unfold_on_samples(model, train, tasks::augmentation_of(settings), request_.compute, context_);
    const bool has_norms = edit::find_model_kind(model).statistics != edit::Statistics::None;
    if (is_open && has_norms) {
      context_.note(format_message("Chose --batch-norm {}: {}", *settings.batch_norm,
                                   follows_batches          ? "the model learns a new task"
                                   : keeps_layers(settings) ? "some layers are to stay as they are"
                                                            : "the model knows this task already"));
    }
    return follows_batches && has_norms;
  }

  tasks::Request request_;
  RunContext& context_;
  /// The request's at first, then the one that is trained.
  Model model_;
  MapOutput output_;
  std::vector<std::string> labels_;
  bool labels_may_misfit_ = false;
  std::optional<data::AnnotationReader> reader_;
  /// The first has the scores of `output_`.
  std::vector<TrainedOutput> trained_;
  TrainerOptions loss_;
  int epochs_ = 0;
  double rate_ = 0;
  bool was_quantized_ = false;
};

}  // namespace

std::unique_ptr<tasks::Task> open(const tasks::Request& request) { return std::make_unique<Segmentation>(request); }

}  // namespace burnish::segment
