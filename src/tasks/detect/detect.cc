#include "tasks/detect/detect.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "api/model_access.h"
#include "base/error.h"
#include "base/fork_safe_mutex.h"
#include "base/wording.h"
#include "data/folded_name.h"
#include "edit/convert/dequantize.h"
#include "edit/detection/new_classes.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "edit/optimize/optimize.h"
#include "tasks/choices.h"
#include "tasks/class_names.h"
#include "tasks/detect/box_metric.h"
#include "tasks/detect/box_referee.h"
#include "tasks/detect/findings.h"
#include "tasks/detect/probing.h"
#include "tasks/detect/rows.h"
#include "tasks/photos.h"
#include "tasks/unfolding.h"
#include "train/losses/names.h"

namespace burnish::detect {
namespace {

/// For a file that leaves the size open.
constexpr data::Size kUsualSize = {640, 640};
constexpr int kLeastBatchForStatistics = 4;

/// Finding it runs the model, which `predict` must not do again for each frame of a video.
edit::Detector detector_of(const Model& model) {
  static ForkSafeMutex mutex;
  static std::vector<std::pair<std::weak_ptr<const onnx::Model>, edit::Detector>> known;
  const std::shared_ptr<const onnx::Model> file = ModelAccess::unwrap(model);
  {
    const std::lock_guard lock(mutex);
    std::erase_if(known, [](const auto& entry) { return entry.first.expired(); });
    for (const auto& [other, detector] : known) {
      if (other.lock() == file) return detector;
    }
  }
  const edit::Detector found = edit::find_detector(*file);
  const std::lock_guard lock(mutex);
  return known.emplace_back(file, found).second;
}

data::BoxDataset& boxes_of(const data::Samples& samples) { return static_cast<data::BoxDataset&>(*samples.dataset); }

/// Each count of objects needs a program of its own, so counts are rounded up far. Classes that the model lacks go.
void pad_objects(data::Shard& shard, int64_t known_classes) {
  constexpr uint64_t kLeastSlots = 256;
  Tensor &boxes = shard.targets.at(data::kBoxesName), &classes = shard.targets.at(data::kClassesName);
  const int64_t samples = classes.shape()[0], given = classes.shape()[1];
  const auto slots = static_cast<int64_t>(std::max(kLeastSlots, std::bit_ceil<uint64_t>(given)));
  Tensor padded(DType::Float32, {samples, slots, 4});
  std::vector<int64_t> indices(samples * slots, -1);
  for (int64_t i = 0; i < samples * given; ++i) {
    const int64_t place = i / given * slots + i % given, index = classes.values<int64_t>()[i];
    static_cast<Box*>(padded.data())[place] = static_cast<const Box*>(boxes.data())[i];
    indices[place] = index < known_classes ? index : -1;
  }
  boxes = padded;
  classes = Tensor({samples, slots}, indices);
}

class Detect final : public tasks::Task {
 public:
  explicit Detect(const tasks::Request& request)
      : request_(request),
        context_(request.context),
        model_(request.model),
        detector_(detector_of(model_)),
        given_(tasks::given_preprocessing(request, kUsualSize)),
        labels_(known_labels()),
        reader_(usual_preprocessing(given_, detector_, model_.metadata().contains(data::kPreprocessKey)), context_,
                request.trains ? request.labels : labels_) {
    const LossOptions& loss = request.loss;
    require(loss.name.value_or("detection") == "detection" && !loss.output && !loss.class_axis &&
                loss.class_weights.empty(),
            "a detector has a loss of its own; leave out --loss, --loss-output, --class-axis and --class-weights");
  }

  data::DataSource read(const data::Part& part, tasks::Split split) override {
    const data::Samples samples = reader_.read_boxes(part, split == tasks::Split::Training && !request_.checkpoint);
    if (split == tasks::Split::Training) {
      require(!samples.class_names.empty(), "{} has no boxes; label some objects", samples.origin);
      labels_ = samples.class_names;
    } else {
      check_classes(samples);
    }
    if (split == tasks::Split::Test && given_.normalize.empty())
      Probe(model_, detector_, samples, request_.compute, context_).choose_normalization(given_, reader_);
    return samples;
  }

  Model adapt_model(const data::TrainingData& data, TrainOptions& settings) override {
    require(!*settings.head_only && !*settings.balance_classes,
            "a detector has no --head-only and no --balance-classes; leave that out");
    const data::Samples& train = *samples_of(data.train);
    boxes_of(train).set_mosaic_partners(train.indices);
    onnx::Model model = *ModelAccess::unwrap(model_);
    was_quantized_ = edit::dequantize(model);
    if (was_quantized_) edit::optimize(model);
    detector_ = edit::find_detector(model);
    const Probe probe(ModelAccess::wrap(model), detector_, train, request_.compute, context_);
    if (given_.normalize.empty()) probe.choose_normalization(given_, reader_);
    tasks::settle_image_options(reader_.preprocessing(), settings.images, context_);
    give_classes(model, probe);
    edit::set_metadata(model, data::kPreprocessKey, to_json(reader_.preprocessing()));
    edit::write_training_record(model, {"detect", std::string(name_of(Loss::Detection))});

    // The last epochs, without mosaics, gain most, however flat the scores were before them.
    if (!settings.epochs && !settings.patience) settings.patience = 0;
    if (!settings.batch_size)
      settings.batch_size = std::max(train.size() < 2000 ? 8 : 16, kLeastBatchForStatistics * context_.replicas.size());
    const bool has_statistics = *settings.batch_size / context_.replicas.size() >= kLeastBatchForStatistics;
    if (settings.batch_norm.value_or("auto") == "auto") settings.batch_norm = has_statistics ? "train" : "frozen";
    if (settings.batch_norm == "train" && !tasks::names_weights(settings))
      tasks::unfold_on_samples(model, train, tasks::augmentation_of(settings), request_.compute, context_);
    has_live_norms_ =
        settings.batch_norm == "train" && edit::find_model_kind(model).statistics != edit::Statistics::None;
    detector_ = edit::find_detector(model);
    return model_ = ModelAccess::wrap(std::move(model));
  }

  tasks::OptimizerChoice choose_optimizer(const TrainOptions& /*settings*/) const override {
    return {"the model is a detector", !has_live_norms_ ? 1e-4 : detector_.has_cells ? 1e-3 : 6e-4};
  }

  int plan_epochs(const tasks::Problem& problem, const TrainOptions& settings) override {
    const int64_t samples = problem.samples().size();
    const int64_t for_updates = ceil_div(720, tasks::updates_per_epoch(samples, settings));
    return static_cast<int>(
        std::clamp<int64_t>(std::max(for_updates, std::min<int64_t>(25, 100'000 / samples)), 8, 100));
  }

  TrainerOptions loss_options() const override {
    return tasks::with_given_settings({.loss = Loss::Detection}, request_.loss);
  }

  tasks::Start warm_start(Trainer& /*trainer*/, const tasks::Problem& /*problem*/, const TrainOptions& /*settings*/,
                          bool /*rate_is_open*/) override {
    return {.averaging = tasks::Averaging{.recency = 12}};
  }

  void record_data(const data::TrainingData& /*data*/, onnx::Model& /*metadata*/) override {
    fail("`fit` cannot read boxes; use `train`, or pass ready batches");
  }

  data::TargetEncoder target_encoder(const data::DataSource& /*source*/, tasks::Split /*split*/) override {
    return [classes = detector_.classes()](data::Shard& shard) { pad_objects(shard, classes); };
  }

  std::vector<std::string> scored_outputs() const override { return detector_.values(); }

  std::unique_ptr<tasks::Metric> metric(const data::DataSource& source) const override {
    const data::Samples& samples = *samples_of(source);
    std::vector<std::string> names = samples.class_names;
    while (std::ssize(names) < detector_.classes()) names.push_back(tasks::label_of(std::ssize(names), labels_));
    return box_metric(detector_, std::static_pointer_cast<data::BoxDataset>(samples.dataset), names);
  }

  std::vector<std::string> judge(const Evaluation& scores) const override { return judge_boxes(scores); }

  void describe(TrainResult& result, const tasks::Problem& /*problem*/, const TrainOptions& /*settings*/) override {
    result.labels = labels_;
    tasks::describe_preprocessing(reader_.preprocessing(), result);
    if (was_quantized_) result.advice.emplace_back(tasks::kWrittenAsFloat);
  }

  std::string report_sections(const tasks::Scores& scores, const data::Samples* scored) const override {
    return box_sections(scores, boxes_of(*scored));
  }

  std::unique_ptr<tasks::Referee> referee() const override { return box_referee(detector_); }

  std::optional<data::Preprocessing> preprocessing_to_run() const override {
    const data::Preprocessing& usual = reader_.preprocessing();
    if (given_.normalize.empty()) {
      context_.note(
          fmt::format("The model does not say how its pixels are scaled; using {}, as is usual for such a detector",
                      tasks::flags_of(usual)));
    }
    return usual;
  }

  bool runs_each_sample() const override { return true; }

  std::vector<tasks::Answer> predictions(const TensorMap& outputs, const tasks::Question& question) const override {
    require(!question.photos.empty(),
            "boxes are found in images, and the inputs are arrays; save the outputs with -o OUT.npz");
    const double threshold = question.threshold.value_or(kUsualThreshold);
    std::vector<tasks::Answer> answers;
    for (Detections& found : detections_in(outputs, std::ssize(question.photos), question.photos[0].input, threshold)) {
      move_to_photo(found, question.photos[answers.size()]);
      std::erase_if(found, [&](const Detection& one) { return one.score < threshold || !one.box.has_area(); });
      found.resize(std::min<size_t>(found.size(), question.top.value_or(INT32_MAX)));
      tasks::Answer& answer = answers.emplace_back(tasks::Answer{.kind = tasks::Answer::Kind::Boxes});
      for (const auto& [box, score, index] : found)
        answer.predictions.push_back({.index = index,
                                      .label = tasks::label_of(index, labels_),
                                      .probability = score,
                                      .box = std::array<double, 4>{box.left, box.top, box.right, box.bottom}});
    }
    return answers;
  }

 private:
  std::vector<std::string> known_labels() const {
    const std::vector<std::string> own = model_.labels();
    if (request_.trains || request_.labels.empty())
      return std::ssize(own) == detector_.classes() ? own : std::vector<std::string>();
    tasks::require_label_for_each(request_.labels, detector_.classes());
    return request_.labels;
  }

  /// Of data that is scored.
  void check_classes(const data::Samples& samples) const {
    const std::vector<std::string>& names = samples.class_names;
    if (labels_.empty()) {
      const bool are_numbers = std::ranges::all_of(
          names, [](const std::string& name) { return name.find_first_not_of("0123456789") == std::string::npos; });
      require(std::ssize(names) == detector_.classes() || (are_numbers && std::ssize(names) < detector_.classes()),
              "{} has {}, and the model {} without names; name them with --labels FILE", samples.origin,
              counted(std::ssize(names), "class"), detector_.classes());
      return tasks::note_assumed_order(names, context_);
    }
    const std::vector<std::string> unknown(names.begin() + std::ssize(labels_), names.end());
    if (unknown.empty()) return;
    const bool shows_known = std::ranges::any_of(samples.indices, [&](int64_t sample) {
      return std::ranges::any_of(boxes_of(samples).boxes(sample),
                                 [&](const data::Object& one) { return one.class_index < std::ssize(labels_); });
    });
    require(shows_known,
            "{} has only classes that the model has not: {}; train it on them first, or rename them to some of {}",
            samples.origin, listed(unknown), listed(labels_, 10));
    context_.warn(fmt::format("{} has classes that the model has not, which count as never found: {}", samples.origin,
                              listed(unknown)));
  }

  /// A class that the model has by name stays, and each other starts as the one that fires on its boxes.
  void give_classes(onnx::Model& model, const Probe& probe) const {
    const std::vector<std::string> old = known_labels();
    if (old != labels_) {
      std::vector<int64_t> sources = probe.nearest_classes();
      std::map<std::string, int64_t> by_name;
      for (int64_t index = 0; index < std::ssize(old); ++index) by_name.emplace(data::folded_name(old[index]), index);
      std::vector<std::string> starts;
      for (size_t i = 0; i < labels_.size(); ++i) {
        if (const auto same = by_name.find(data::folded_name(labels_[i])); same != by_name.end())
          sources[i] = same->second;
        if (!old.empty()) starts.push_back(labels_[i] + " from " + old[sources[i]]);
      }
      edit::replace_classes(model, detector_, sources);
      request_.tell(fmt::format("The detector gets {} in place of its {}{}{}", counted(std::ssize(labels_), "class"),
                                detector_.classes(), starts.empty() ? "" : ", starting ", listed(starts)));
    }
    edit::set_labels(model, labels_);
  }

  std::vector<Detections> detections_in(const TensorMap& outputs, int64_t samples, data::Size input,
                                        double least_score) const {
    if (detector_.gives_rows) return read_rows(outputs, detector_, samples, input);
    if (!decoder_) decoder_.emplace(detector_);
    const Shape images = detector_.image.channels_last ? Shape{samples, input.height, input.width, 3}
                                                       : Shape{samples, 3, input.height, input.width};
    const Found found = decoder_->candidates(outputs, images);
    std::vector<Detections> all;
    for (int64_t sample = 0; sample < samples; ++sample) all.push_back(decoder_->select(found, sample, least_score));
    return all;
  }

  tasks::Request request_;
  RunContext& context_;
  /// The request's at first, and then those that are trained.
  Model model_;
  edit::Detector detector_;
  /// As the user and the model give it. The normalization may be open.
  data::Preprocessing given_;
  std::vector<std::string> labels_;
  data::AnnotationReader reader_;
  mutable std::optional<Decoder> decoder_;
  bool was_quantized_ = false;
  bool has_live_norms_ = false;
};

}  // namespace

bool is_detector(const Model& model) {
  if (const std::string task = tasks::recorded_task(model); !task.empty()) return task == "detect";
  const onnx::Model& file = *ModelAccess::unwrap(model);
  try {
    return edit::may_be_detector(file) && detector_of(model).classes() > 0;
  } catch (const Error&) {
    return false;
  }
}

bool recognizes(tasks::Request& request) {
  if (request.part && request.part->annotated) return has_boxes(*request.part) || is_detector(request.model);
  return (!request.part || request.part->format == data::Part::Format::ClassFolders) && is_detector(request.model);
}

std::unique_ptr<tasks::Task> open(const tasks::Request& request) { return std::make_unique<Detect>(request); }

}  // namespace burnish::detect
