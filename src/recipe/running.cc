#include "recipe/running.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "api/batch_runner.h"
#include "api/session_access.h"
#include "base/error.h"
#include "base/message.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "base/wording.h"
#include "options/rows.h"

namespace burnish::recipe {
namespace {

/// Of each kind. The replies name every input that was skipped.
constexpr int64_t kMostWarnings = 100;

bool has_row_for_each(const Tensor& output, int64_t count) {
  return output.shape().empty() ? count == 1 : output.shape()[0] == count;
}

/// Takes out what was computed for stand-ins, and keeps the other rows in their places.
TensorMap without_stand_ins(TensorMap outputs, std::span<const std::string> errors) {
  if (std::ranges::count(errors, "") == std::ssize(errors)) return outputs;
  for (auto& [name, output] : outputs) {
    if (!has_row_for_each(output, std::ssize(errors))) {
      require(errors.size() == 1, "{}\n  It cannot be skipped, since \"{}\" has no row for each sample",
              std::ranges::max(errors), name);
      Shape shape = output.shape();
      shape[0] = 0;
      output = Tensor(output.dtype(), shape);
      continue;
    }
    output = output.clone();
    const double blank = is_float(output.dtype()) ? NAN : 0;
    const int64_t width = output.size() / std::ssize(errors);
    for (int64_t i = 0; i < output.size(); ++i) {
      char* element = static_cast<char*>(output.data()) + i * size_of(output.dtype());
      if (!errors[i / width].empty()) convert_elements(&blank, DType::Float64, element, output.dtype(), 1);
    }
  }
  return outputs;
}

class AnswerList final : public Sink {
 public:
  void add(std::span<const Reply> replies) override {
    for (const Reply& reply : replies) answers.push_back(reply.answer);
  }

  std::vector<tasks::Answer> answers;
};

}  // namespace

/// What the batches of one `run` share.
struct Predictor::Pass {
  /// Hands on the waiting replies, in the order of their inputs.
  void send() {
    std::ranges::sort(waiting, {}, &Reply::index);
    for (Sink* sink : sinks) sink->add(waiting);
    waiting.clear();
  }

  const data::Inputs& inputs;
  const data::InputFeeds& feeds;
  std::span<Sink* const> sinks;
  std::vector<Reply> waiting;
};

RunOptions options_to_predict(const PredictOptions& options) {
  // The default of 1 must not cut short the labels that a threshold asks for.
  const bool has_top = !options.threshold || options.top != 1;
  return {.predict = options,
          .top = has_top ? std::optional(options.top) : std::nullopt,
          .wants_ranking = true,
          .needs_answers = true,
          .top_is_default = options.top == 1};
}

RunOptions options_to_predict_texts(const PredictOptions& options) {
  RunOptions run = options_to_predict(options);
  run.wants_ranking = options.top > 1 || options.threshold || !options.labels.empty();
  return run;
}

Predictor::Predictor(const Session& session, RunOptions options, const Callbacks& callbacks)
    : session_(session), options_(std::move(options)), context_(SessionAccess::threads(session), {}, callbacks) {
  options::check_options(options_.predict);
  options_.needs_answers |= !options_.predict.draw.empty();
  if (options_.needs_answers || options_.has_samples || options_.predict.task) choose_task();
  if (options_.predict.draw.empty()) return;
  require(task_.type->takes_annotations(), "--draw is for boxes and masks, and the task is {}; leave it out",
          task_.type->name);
  drawings_ = std::make_unique<tasks::DrawingFolder>(options_.predict.draw);
}

void Predictor::choose_task() {
  const PredictOptions& given = options_.predict;
  tasks::Request request{.model = session_.model(),
                         .context = context_,
                         .name = given.task,
                         .images = given.images,
                         .labels = given.labels,
                         .wants_ranking = options_.wants_ranking};
  const tasks::TaskType& type = tasks::find_task(request);
  const bool wants_answers = options_.needs_answers || type.has_predictions;
  if (!wants_answers && !given.task && tasks::recorded_task(request.model) != type.name) return;
  context_.note(fmt::format("The task is {}", type.name));
  if (!wants_answers && !options_.has_samples) return;
  OpenTask task{&type, type.open(request)};
  if (wants_answers || task->has_predictions()) task_ = std::move(task);
}

data::Preprocessing Predictor::preprocessing() const {
  const std::optional<data::Preprocessing> own = has_answers() ? task_->preprocessing_to_run() : std::nullopt;
  return own ? *own : data::find_preprocessing(session_.model(), options_.predict.images);
}

std::vector<tasks::Answer> Predictor::ask(const TensorMap& outputs, std::vector<tasks::PhotoPlace> photos,
                                          std::vector<int64_t> tokens) const {
  const bool has_top = !options_.top_is_default || !task_.type->takes_annotations();
  return task_->predictions(outputs, {has_top ? options_.top : std::nullopt, options_.predict.threshold,
                                      std::move(photos), std::move(tokens)});
}

data::InputFeeds Predictor::feeds_of(const data::Inputs& inputs) {
  require(!inputs.are_photos() || !data::takes_texts(session_.model()),
          "the model takes texts, and the inputs are images; pass texts to `predict_texts`");
  if (inputs.texts.empty()) return {inputs, inputs.are_photos() ? preprocessing() : data::Preprocessing(), context_};
  if (!text_format_) text_format_.emplace(session_.model(), options_.predict.text, context_);
  text_format_->check_pairs(inputs.texts);
  return {inputs, *text_format_, options_.needs_outputs || !has_answers(), context_};
}

int64_t Predictor::run(const data::Inputs& inputs, std::span<Sink* const> sinks) {
  const bool has_photos = inputs.are_photos();
  if (!has_photos && data::asks_for_preprocessing(options_.predict.images)) {
    warn(spelled(data::kArraysAreNotPreprocessed));
  }
  require(has_photos || !drawings_, "--draw needs images to draw on, and the inputs are arrays; leave it out");
  if (drawings_) drawings_->spare(inputs);
  if (inputs.samples.empty()) return run_arrays(inputs.arrays, sinks), 0;

  data::InputFeeds feeds = feeds_of(inputs);
  Pass pass{inputs, feeds, sinks};
  const int64_t total = std::ssize(inputs.samples);
  const int64_t batch = round_up(feeds.batch_size(), smallest_batch(session_.model(), feeds.feeds({}, 0, 0)));
  const int64_t chunk_size = round_up(feeds.least_chunk_size(), batch);
  const auto load = [&](int64_t first) { return feeds.load(first, std::min(chunk_size, total - first), batch); };
  // With both policies, a chunk is loaded in turn where the system has no thread to give.
  const auto policy =
      has_photos && context_.pool.size() > 1 ? std::launch::async | std::launch::deferred : std::launch::deferred;
  ProgressMeter meter(context_, "running", total);
  std::future<data::Chunk> next;
  int64_t skipped = 0, warnings = 0;
  for (int64_t first = 0; first < total; first += chunk_size) {
    const data::Chunk chunk = next.valid() ? next.get() : load(first);
    if (first + chunk_size < total) next = std::async(policy, load, first + chunk_size);
    for (const std::string& error : chunk.errors) {
      if (!error.empty() && !options_.skips_unreadable) throw Error(error);
      if (!error.empty() && ++skipped <= kMostWarnings) warn(error);
    }
    for (const std::string& warning : chunk.warnings) {
      if (++warnings <= kMostWarnings) warn(warning);
    }
    for (int64_t offset = 0; offset < std::ssize(chunk.errors); offset += batch) {
      const int64_t count = std::min(batch, std::ssize(chunk.errors) - offset);
      run_batch(pass, chunk, offset, count);
      meter.advance_by(count);
    }
    if (!pass.waiting.empty()) pass.send();
  }
  if (warnings > kMostWarnings) warn("the same goes for " + counted(warnings - kMostWarnings, "more image"));
  return skipped;
}

void Predictor::run_arrays(const TensorMap& arrays, std::span<Sink* const> sinks) const {
  const std::vector<TensorInfo> declared = session_.model().outputs();
  const std::vector<Tensor> results = session_.run(arrays);
  TensorMap outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs[declared[i].name] = results[i];
  std::vector<Reply> replies;
  for (tasks::Answer& answer : has_answers() ? ask(outputs) : std::vector<tasks::Answer>()) {
    replies.push_back({std::ssize(replies), fmt::format("#{}", replies.size()), "", std::move(answer)});
  }
  for (Sink* sink : sinks) {
    if (options_.needs_outputs || !has_answers()) sink->add_outputs(outputs);
    if (!has_answers()) continue;
    sink->start(replies.empty() ? tasks::Answer() : replies[0].answer);
    sink->add(replies);
  }
}

void Predictor::run_batch(Pass& pass, const data::Chunk& chunk, int64_t offset, int64_t count) const {
  const Session& session = SessionAccess::for_inference(session_);
  const auto feeds = [&](int64_t first, int64_t samples) { return pass.feeds.feeds(chunk, offset + first, samples); };
  if (has_answers() && !task_->runs_each_sample() && !options_.needs_outputs && pass.inputs.arrays.empty()) {
    return send_answers(pass, chunk, offset, count, run_samples(session, feeds, count, task_->scored_outputs()));
  }
  run_each_sample(session, feeds, count, pass.inputs.arrays, [&](int64_t first, int64_t samples, TensorMap outputs) {
    if (options_.needs_outputs || !has_answers()) {
      const TensorMap own = without_stand_ins(outputs, std::span(chunk.errors).subspan(offset + first, samples));
      for (Sink* sink : pass.sinks) sink->add_outputs(own);
    }
    if (!has_answers()) return;
    for (auto& [name, output] : outputs) {
      if (samples == 1 && !task_->runs_each_sample() && !has_row_for_each(output, 1))
        output = output.reshaped({1, output.size()});
    }
    send_answers(pass, chunk, offset + first, samples, outputs);
  });
}

void Predictor::send_answers(Pass& pass, const data::Chunk& chunk, int64_t offset, int64_t count,
                             const TensorMap& outputs) const {
  const data::InputFormat& format = pass.feeds.format();
  std::vector<tasks::PhotoPlace> photos;
  for (int64_t i = 0; i < count && !chunk.pictures.empty(); ++i) {
    const data::Size size = chunk.pictures[offset + i].photo_size;
    photos.push_back({size, data::placement(size, format), format.size});
  }
  std::vector<int64_t> tokens;
  if (!chunk.tokens.empty()) tokens.assign(chunk.tokens.begin() + offset, chunk.tokens.begin() + offset + count);
  std::vector<tasks::Answer> answers = ask(outputs, photos, std::move(tokens));
  require(std::ssize(answers) == count,
          "the model gives {} for {}; the first axis of its output must count the samples",
          counted(std::ssize(answers), "answer"), counted(count, "sample"));
  for (Sink* sink : pass.sinks) {
    if (chunk.first + offset == 0) sink->start(answers[0]);
  }
  for (int64_t i = 0; i < count; ++i) {
    const std::string& error = chunk.errors[offset + i];
    if (!error.empty()) answers[i] = {.kind = answers[i].kind};
    const int64_t index = chunk.input_at(offset + i);
    Reply& reply =
        pass.waiting.emplace_back(Reply{index, pass.inputs.samples[index].name, error, std::move(answers[i])});
    if (drawings_ && error.empty())
      reply.drawing = drawings_->add(reply.input, pass.feeds.whole_photo(reply.index, photos[i].photo), reply.answer);
  }
  if (chunk.order.empty()) pass.send();
}

std::vector<tasks::Answer> Predictor::answers(const data::Inputs& inputs) {
  AnswerList list;
  if (!inputs.samples.empty()) run(inputs, std::array<Sink*, 1>{&list});
  return std::move(list.answers);
}

}  // namespace burnish::recipe

namespace burnish {
namespace {

std::vector<std::vector<Prediction>> predictions_of(std::vector<tasks::Answer> answers) {
  std::vector<std::vector<Prediction>> predictions;
  for (tasks::Answer& answer : answers) {
    for (Prediction& prediction : answer.predictions) prediction.mask = answer.mask;
    if (answer.vector) answer.predictions.push_back({.embedding = answer.vector});
    predictions.push_back(std::move(answer.predictions));
  }
  return predictions;
}

}  // namespace

std::vector<std::vector<Prediction>> predict_texts(const Session& session, const std::vector<Text>& texts,
                                                   const PredictOptions& options) {
  data::Inputs inputs;
  for (const Text& text : texts) inputs.add_text(text);
  return predictions_of(recipe::Predictor(session, recipe::options_to_predict_texts(options)).answers(inputs));
}

std::vector<std::vector<Prediction>> predict(const Session& session, const std::vector<ImageSource>& images,
                                             const PredictOptions& options) {
  data::Inputs inputs;
  for (const ImageSource& image : images) {
    inputs.samples.push_back({data::name_of_image(image, std::ssize(inputs.samples) + 1), [&image] { return image; }});
  }
  return predictions_of(recipe::Predictor(session, recipe::options_to_predict(options)).answers(inputs));
}

}  // namespace burnish
