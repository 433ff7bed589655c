#include "tasks/head/head_task.h"

#include <algorithm>
#include <utility>

#include "api/model_access.h"
#include "base/error.h"
#include "base/wording.h"
#include "edit/convert/dequantize.h"
#include "edit/heads/backbone.h"
#include "edit/heads/pooling.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "edit/optimize/optimize.h"
#include "edit/weights/token_table.h"
#include "edit/weights/weights.h"
#include "tasks/choices.h"
#include "tasks/encoders.h"
#include "tasks/head/normalization_probe.h"
#include "tasks/photos.h"
#include "train/losses/names.h"

namespace burnish::tasks {
namespace {

/// Before any data is known.
ScoredOutput first_guess(const Request& request) {
  return request.trainer ? describe_output(request.model, *request.trainer)
                         : choose_loss(request.model, request.loss, nullptr);
}

data::ReadOptions read_options(const Request& request, data::TargetKind wanted) {
  return {request.images, request.columns,
          wanted,         request.checkpoint ? data::recorded_preprocessing(*request.checkpoint).range : std::nullopt,
          request.text,   request.checkpoint,
          request.labels};
}

}  // namespace

data::TargetKind target_kind(const Request& request) {
  return data::target_kind(*request.part, request.model, read_options(request, data::TargetKind::Open));
}

ScoredOutput likely_output(Request& request) {
  const ScoredOutput guess = first_guess(request);
  if (request.part->format == data::Part::Format::ReadyBatches) return guess;
  data::SampleReader reader(request.model, {}, request.context);
  request.samples = std::get<data::Samples>(reader.read(*request.part, guess.info.name, false, false));
  return request.trainer ? guess : choose_loss(request.model, request.loss, &*request.samples);
}

HeadTask::HeadTask(const Request& request, const char* name, data::TargetKind targets)
    : request_(request),
      context_(request.context),
      reader_(request.model, read_options(request, targets), context_),
      model_(request.model),
      output_(first_guess(request)),
      name_(name) {}

data::DataSource HeadTask::read(const data::Part& part, Split split) {
  const bool is_known = !has_read_ && request_.samples && !data::asks_for_preprocessing(request_.images);
  const data::DataSource source =
      is_known ? *request_.samples
               : reader_.read(part, output_.info.name, split == Split::Training, request_.will_crop);
  const data::Samples* samples = samples_of(source);
  has_pairs_ = has_texts() && samples != nullptr && samples->dataset->texts(0).size() > 1;
  require(
      !has_texts() || request_.trains || !edit::gives_text_features(*ModelAccess::unwrap(model_), output_.info.name),
      "the model has no head that gives a text a class or a number; train it on this data first");
  if (!std::exchange(has_read_, true) && !request_.trainer) output_ = choose_output(samples);
  if (samples != nullptr) scale_masks(output_, *samples);
  return source;
}

int64_t HeadTask::most_held_out() const { return has_texts() ? kMostTextsHeldOut : Task::most_held_out(); }

Model HeadTask::adapt_model(const data::TrainingData& data, TrainOptions& settings) {
  const data::Samples& train = *samples_of(data.train);
  onnx::Model model = *ModelAccess::unwrap(model_);
  if (has_texts()) {
    was_quantized_ = make_trainable(model);
  } else {
    was_quantized_ = edit::dequantize(model);
    if (was_quantized_) edit::optimize(model);
    edit::untie_weights(model);
  }
  if (has_texts() || was_quantized_) {
    model_ = ModelAccess::wrap(model);
    output_ = choose_output(&train);
  }
  kind_ = edit::find_model_kind(model);
  const std::optional<HeadChange> added = add_missing_head(model, data);
  free_head(model, train);
  const std::string loss = built_in_name(output_.loss.loss);
  if (!settings.loss.name && !has_images() && !has_texts()) context_.note(format_message("Chose --loss {}", loss));
  if (!settings.loss.name) settings.loss.name = loss;
  if (*settings.flip && !has_images())
    context_.warn(format_message("--flip applies only to images, and arrays are fed as they are"));
  edit::write_training_record(model, {name_, loss, output_.info.name, output_.loss.class_axis});
  reader_.tables().record(model);

  head_ = added ? *added : adapt_head(model, data, *settings.seed);
  if (!head_.note.empty()) request_.tell(head_.note);
  if (!head_.warning.empty() && !request_.checkpoint) context_.warn(head_.warning);
  if (const std::optional<data::TextFormat>& format = reader_.text_format()) {
    settle_text_options(*format, train, usual_batch_size(train.size()), settings);
    format->write({.takes_pairs = has_pairs_}, model);
    encoder_width_ = edit::embedding_width(model, format->ids_input());
    if (!*settings.head_only) learn_only_used_tokens(model, *format, train);
  }
  choose_batches(kind_, train.size(), settings, context_);
  model_ = ModelAccess::wrap(std::move(model));
  output_ = describe_output(model_, output_.loss);
  if (images_.preprocessing()) settle_preprocessing(train, settings);
  return model_;
}

bool HeadTask::needs_head(const onnx::Model& model, const edit::NewHead& wanted, const data::Samples& train) const {
  if (wanted.classes == 0 || !std::holds_alternative<Loss>(output_.loss.loss) || !has_features(model_)) return false;
  if (has_texts()) return edit::gives_text_features(model, output_.info.name);
  // A resumed run goes on with the head that it has, and one that was added is an output more.
  if (request_.checkpoint && request_.checkpoint->outputs().size() == request_.model.outputs().size()) return false;
  // Named classes get a new head in any case, which must not take the place of a hidden layer of their width.
  const bool fits = output_.is_row() && output_.width == wanted.classes &&
                    (train.class_names.empty() || !edit::head_if_any(model, output_.info.name));
  return !fits && edit::gives_features(model, output_.info.name);
}

std::optional<HeadChange> HeadTask::add_missing_head(onnx::Model& model, const data::TrainingData& data) {
  const edit::NewHead wanted = wanted_head(data);
  const data::Samples& train = *samples_of(data.train);
  if (!needs_head(model, wanted, train)) return std::nullopt;
  std::optional<edit::TokenPooling> tokens;
  if (has_texts()) {
    tokens = {reader_.text_format()->mask_input(), data::pools_first_token(request_.model)};
    output_.info.name = token_features(model, output_.info.name, context_);
    model_ = ModelAccess::wrap(model);
  }
  const auto [features, shape] =
      choose_features(model_, output_.info.name, request_.loss.output.has_value(), train, context_);
  request_.loss.output = edit::add_head(model, features, shape, wanted, tokens);
  model_ = ModelAccess::wrap(model);
  output_ = choose_output(&train);
  return HeadChange{true,
                    fmt::format("The model has no head: it keeps its outputs, and gains \"{}\" with {} after \"{}\"",
                                output_.info.name, counted(wanted.classes, "score"), features)};
}

/// A general classifier is asked for labels that do not exclude each other, or for numbers.
void HeadTask::free_head(onnx::Model& model, const data::Samples& train) {
  const bool wants_numbers = has_images() && !train.dataset->targets_are_classes && train.class_names.empty();
  if (!is_multilabel(train) && (!wants_numbers || edit::read_training_record(model).task == name_)) return;
  if (!edit::free_head(model, output_.info.name, !wants_numbers)) return;
  request_.tell(wants_numbers ? "The head loses its activation, so that it can give any number"
                              : "The head now scores each label by itself");
  output_ = describe_output(ModelAccess::wrap(model), output_.loss);
}

void HeadTask::settle_preprocessing(const data::Samples& train, TrainOptions& settings) {
  onnx::Model model = *ModelAccess::unwrap(model_);
  record_preprocessing(&train, model, settings);
  model_ = ModelAccess::wrap(std::move(model));
  settle_image_options(*images_.preprocessing(), settings.images, context_);
}

/// Finds the normalization first, if nobody has given it.
void HeadTask::record_preprocessing(const data::Samples* train, onnx::Model& model, const TrainOptions& settings) {
  if (images_.preprocessing()->normalize.empty() && has_images()) {
    images_.set_preprocessing(choose_normalization(extractor(settings), *train, *images_.training_images(),
                                                   *images_.preprocessing(), request_.will_crop, context_));
  }
  require_normalization(*images_.preprocessing());
  edit::set_metadata(model, data::kPreprocessKey, to_json(*images_.preprocessing()));
}

void HeadTask::record_data(const data::TrainingData& data, onnx::Model& metadata) {
  if (images_.preprocessing()) record_preprocessing(samples_of(data.train), metadata, {});
  if (has_texts()) reader_.text_format()->write({.takes_pairs = has_pairs_}, metadata);
}

FeatureExtractor HeadTask::extractor(const TrainOptions& settings) const {
  return {model_, output_.info.name, request_.compute, settings.batch_size.value_or(kFeatureBatch)};
}

int64_t HeadTask::width_for_values(const data::Samples& train) const {
  const Tensor& targets = train.dataset->targets;
  const Shape& shape = output_.info.shape;
  const bool has_columns =
      shape.size() >= 2 && std::all_of(shape.begin() + 2, shape.end(), [](int64_t n) { return n == 1; });
  if (!has_columns || targets.shape().size() > 2 || !std::holds_alternative<Loss>(output_.loss.loss))
    return output_.width;
  const bool is_softmax = output_.activation == Activation::Softmax || output_.activation == Activation::LogSoftmax;
  const int64_t columns = targets.size() / targets.shape()[0];
  require(columns > 1 || !is_softmax,
          "the model ends in a softmax, which cannot give one free value; export it without, or use cross_entropy");
  return columns;
}

void HeadTask::finish_model(onnx::Model& model) const { edit::join_token_table(model); }

void HeadTask::describe(TrainResult& result, const Problem& /*problem*/, const TrainOptions& /*settings*/) {
  if (was_quantized_) result.advice.emplace_back(kWrittenAsFloat);
  if (images_.preprocessing()) describe_preprocessing(*images_.preprocessing(), result);
}

}  // namespace burnish::tasks
