#include "tasks/embed/embed.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/table/table_reader.h"
#include "data/table/text_columns.h"
#include "data/text/text_dataset.h"
#include "edit/heads/backbone.h"
#include "edit/heads/pooling.h"
#include "edit/metadata/training_record.h"
#include "edit/nodes.h"
#include "edit/weights/model_kind.h"
#include "edit/weights/token_table.h"
#include "report/html.h"
#include "tasks/choices.h"
#include "tasks/embed/pair_metric.h"
#include "tasks/embed/vector_referee.h"
#include "tasks/encoders.h"
#include "tasks/head/matrix.h"

namespace burnish::embed {
namespace {

/// The output to take vectors from: the one that was trained so, else a pooled one, else the first that holds features.
/// "" if there is none.
std::string vector_output(const Model& model) {
  const onnx::Model& file = *ModelAccess::unwrap(model);
  const edit::TrainingRecord record = edit::read_training_record(file);
  std::vector<TensorInfo> outputs = model.outputs();
  std::erase_if(outputs, [&](const TensorInfo& output) {
    return !is_float(output.dtype) || output.name == edit::kEmbeddingOutput ||
           !edit::gives_text_features(file, output.name) || edit::scores_tokens(file, output.name);
  });
  auto chosen = std::ranges::find(outputs, record.task == "embed" ? record.output : "", &TensorInfo::name);
  if (chosen == outputs.end()) {
    chosen = std::ranges::find_if(outputs, [](const TensorInfo& output) {
      return output.shape.size() == 2 && contains(lower_case(output.name), "embed");
    });
  }
  return chosen != outputs.end() ? chosen->name : outputs.empty() ? "" : outputs[0].name;
}

const data::TextDataset& pairs_of(const data::Samples& samples) {
  return static_cast<const data::TextDataset&>(*samples.dataset);
}

bool has_scores(const data::Samples& samples) { return is_float(samples.dataset->targets.dtype()); }

/// How many of the validation's pairs have a text that a training pair has too.
int64_t count_shared_texts(const data::Samples& train, const data::Samples& validation) {
  std::unordered_set<uint64_t> trained;
  for (const int64_t i : train.indices)
    trained.insert({pairs_of(train).text_key(i, 0), pairs_of(train).text_key(i, 1)});
  return std::ranges::count_if(validation.indices, [&](int64_t i) {
    return trained.contains(pairs_of(validation).text_key(i, 0)) ||
           trained.contains(pairs_of(validation).text_key(i, 1));
  });
}

class Embedding final : public tasks::Task {
 public:
  explicit Embedding(const tasks::Request& request)
      : request_(request),
        context_(request.context),
        tables_(request.model, request.columns, false, context_),
        output_(request.loss.output.value_or(vector_output(request.model))),
        pools_first_token_(data::pools_first_token(request.checkpoint.value_or(request.model))) {
    require(request.loss.name.value_or("similarity") == "similarity",
            "an embedder has a loss of its own; leave out --loss, or give another --task");
    const onnx::Model& file = *ModelAccess::unwrap(request.model);
    require(!output_.empty() || (request.trains && edit::scores_tokens(file, edit::find_output(file, "").name)),
            "the model gives scores, and no vectors; export its encoder alone, or give another --task");
  }

  data::DataSource read(const data::Part& part, tasks::Split /*split*/) override {
    require(part.table != nullptr, "{} is no table; an embedder learns from a table with two texts in each row",
            part.origin());
    if (!format_) format_.emplace(request_.model, request_.text, context_, request_.checkpoint);
    const data::Samples samples = tables_.read_similar_texts(part, *format_, context_);
    retrieves_ = !has_scores(samples);
    return samples;
  }

  int64_t most_held_out() const override { return tasks::kMostTextsHeldOut; }

  Model adapt_model(const data::TrainingData& data, TrainOptions& settings) override {
    require(!*settings.head_only && !*settings.balance_classes && settings.labels.empty(),
            "an embedder has no head and no classes; leave out --head-only, --balance-classes and --labels");
    const data::Samples& train = *samples_of(data.train);
    onnx::Model model = *ModelAccess::unwrap(request_.model);
    was_quantized_ = tasks::make_trainable(model);
    if (output_.empty()) output_ = tasks::token_features(model, model.graph.outputs[0].name, context_);
    kind_ = edit::find_model_kind(model);
    width_ = edit::embedding_width(model, format_->ids_input());
    add_vectors(model);
    // Without scores, the other pairs of a batch are all that a pair is compared with.
    tasks::settle_text_options(*format_, train, has_scores(train) ? tasks::usual_batch_size(train.size()) : 32,
                               settings);
    tasks::choose_batches(kind_, train.size(), settings, context_);
    settings.loss.name = "similarity";
    format_->write({.pools_first_token = pools_first_token_}, model);
    tables_.record(model);
    edit::write_training_record(model, {"embed", "", output_});
    tasks::learn_only_used_tokens(model, *format_, train);
    context_.note(fmt::format("The vectors come from \"{}\", and learn from {}", output_,
                              has_scores(train) ? "the order of the scores" : "the other pairs in each batch"));
    return ModelAccess::wrap(std::move(model));
  }

  tasks::OptimizerChoice choose_optimizer(const TrainOptions& /*settings*/) const override {
    const bool is_pretrained = kind_.is_transformer && !kind_.is_untrained;
    return {"the model is a text encoder", is_pretrained ? tasks::encoder_rate(width_) / 2 : 1e-3};
  }

  int plan_epochs(const tasks::Problem& problem, const TrainOptions& settings) override {
    constexpr int64_t kWantedUpdates = 250;
    const int64_t updates = tasks::updates_per_epoch(problem.samples().size(), settings);
    return static_cast<int>(std::min<int64_t>(ceil_div(kWantedUpdates, updates), 5) * (kind_.is_untrained ? 4 : 1));
  }

  TrainerOptions loss_options() const override {
    return tasks::with_given_settings({.loss = Loss::Similarity, .output = edit::kEmbeddingOutput}, request_.loss);
  }

  std::vector<std::string> scored_outputs() const override {
    return {request_.part ? edit::kEmbeddingOutput : output_};
  }

  std::unique_ptr<tasks::Metric> metric(const data::DataSource& source) const override {
    return has_scores(*samples_of(source)) ? correlation_metric(edit::kEmbeddingOutput)
                                           : retrieval_metric(edit::kEmbeddingOutput, context_.pool.size());
  }

  Model model_to_score(const Model& model) const override {
    onnx::Model file = *ModelAccess::unwrap(model);
    add_vectors(file);
    return ModelAccess::wrap(std::move(file));
  }

  std::vector<std::string> judge(const Evaluation& scores) const override {
    const auto recall = scores.metrics.find("recall_at_1");
    if (recall == scores.metrics.end()) return {};
    return {fmt::format("In a search of the second texts of {}, {:.1f}% of the first texts find their own first.",
                        counted(scores.samples, "pair"), 100 * recall->second)};
  }

  void describe(TrainResult& result, const tasks::Problem& problem, const TrainOptions& /*settings*/) override {
    const data::Samples* validation = samples_of(problem.data.validation);
    if (const int64_t shared = validation != nullptr ? count_shared_texts(problem.samples(), *validation) : 0) {
      result.advice.push_back(
          fmt::format("{} of the validation's {} share a text with the training data, so wholly "
                      "new texts may score lower.",
                      counted(shared), counted(validation->size(), "pair")));
    }
    if (was_quantized_) result.advice.emplace_back(tasks::kWrittenAsFloat);
  }

  void finish_model(onnx::Model& model) const override {
    edit::join_token_table(model);
    edit::remove_embedding(model);
    edit::write_training_record(model, {"embed", "", output_});
  }

  std::string report_sections(const tasks::Scores& scores, const data::Samples* scored) const override {
    const auto* worst = std::any_cast<std::vector<WrongPair>>(&scores.details);
    if (worst == nullptr) return "";
    std::vector<std::vector<std::string>> rows;
    for (const WrongPair& pair : *worst) {
      std::vector<std::string>& row = rows.emplace_back(scored->dataset->texts(pair.sample));
      row.push_back(fmt::format("{:.2f}", pair.cosine));
      row.push_back(has_scores(*scored) ? fmt::format("{:g}", pair.score) : std::to_string(pair.rank));
      if (!has_scores(*scored)) row.push_back(scored->dataset->texts(pair.rival)[1]);
    }
    std::vector<std::string> titles = {"text", "its partner", "cosine", has_scores(*scored) ? "score" : "rank"};
    if (!has_scores(*scored)) titles.emplace_back("found first");
    return report::text_table("Worst mistakes", "mistakes", titles, rows);
  }

  std::unique_ptr<tasks::Referee> referee() const override {
    return vector_referee(output_, pools_first_token_, retrieves_ ? "mrr" : "spearman");
  }

  std::vector<tasks::Answer> predictions(const TensorMap& outputs, const tasks::Question& question) const override {
    require(question.top.value_or(1) == 1 && !question.threshold,
            "an embedder gives vectors, and no classes to rank; leave out --top and --threshold");
    const Tensor values = outputs.at(output_).as(DType::Float32);
    const Shape& shape = values.shape();
    require(!question.tokens.empty() && (shape.size() == 2 || shape.size() == 3),
            "vectors are made only for texts; give those, or save the outputs for these inputs as .npz");
    const tasks::Matrix rows(values.reshaped({values.size() / shape.back(), shape.back()}));
    const int64_t positions = rows.rows() / shape[0];
    std::vector<tasks::Answer> answers(shape[0], {.kind = tasks::Answer::Kind::Vector});
    for (int64_t i = 0; i < shape[0]; ++i) {
      std::vector<float> sum(shape.back());
      const int64_t count = pools_first_token_ ? 1 : std::min(positions, question.tokens[i]);
      for (int64_t token = 0; token < count; ++token) tasks::add_scaled(rows[i * positions + token], 1, sum);
      answers[i].vector = Tensor(DType::Float32, {shape.back()});
      tasks::add_scaled(sum, 1 / std::sqrt(tasks::sum_of_squares(sum) + 1e-30), answers[i].vector.values<float>());
    }
    return answers;
  }

 private:
  /// Gives the model the output that the loss and the metric read.
  void add_vectors(onnx::Model& model) const {
    edit::remove_embedding(model);  // a checkpoint has it
    const auto& declared = edit::find_output(model, output_).shape;
    require(declared && (declared->size() == 2 || declared->size() == 3),
            "\"{}\" is neither a vector for each text nor one for each token; choose another with --loss-output",
            output_);
    const Shape shape = edit::sizes_of(*declared);
    edit::add_embedding(model, output_, shape, {format_->mask_input(), pools_first_token_});
  }

  tasks::Request request_;
  RunContext& context_;
  data::TableReader tables_;
  /// The model's own output, which holds a vector for each text or for each token.
  std::string output_;
  bool pools_first_token_;
  /// Present once data has been read.
  std::optional<data::TextFormat> format_;
  edit::ModelKind kind_;
  int64_t width_ = 0;
  bool was_quantized_ = false;
  /// Whether the pairs that were read have no scores.
  bool retrieves_ = false;
};

}  // namespace

bool recognizes(tasks::Request& request) {
  if (request.trainer || !data::takes_texts(request.model)) return false;
  const std::string task = tasks::recorded_task(request.model);
  if (!task.empty() && task != "embed") return false;
  const onnx::Model& file = *ModelAccess::unwrap(request.model);
  if (file.graph.outputs.empty() || !edit::gives_text_features(file, file.graph.outputs[0].name)) return false;
  if (!request.part) return !vector_output(request.model).empty();
  return request.part->table && data::holds_similar_texts(*request.part->table, request.model, request.columns);
}

std::unique_ptr<tasks::Task> open(const tasks::Request& request) {
  require(data::takes_texts(request.model), "the task embed is for text encoders, and the model takes no tokens");
  return std::make_unique<Embedding>(request);
}

}  // namespace burnish::embed
