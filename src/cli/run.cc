#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/model_files.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/wording.h"
#include "burnish/session.h"
#include "cli/answer_writers.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/feeds.h"
#include "cli/output_view.h"
#include "data/formats/arrays.h"
#include "data/formats/labels.h"

namespace burnish::cli {
namespace {

enum class OutputFormat { None, Csv, Tsv, Json, JsonLines, Npz };

OutputFormat output_format(const std::filesystem::path& path) {
  if (path.empty()) return OutputFormat::None;
  const std::string ending = lower_case(path.extension().string());
  if (ending == ".csv") return OutputFormat::Csv;
  if (ending == ".tsv") return OutputFormat::Tsv;
  if (ending == ".json") return OutputFormat::Json;
  if (ending == ".jsonl") return OutputFormat::JsonLines;
  // Nobody chooses the name of a device or a pipe. /dev/stdout may also lead to a file.
  std::error_code ignored;
  const bool is_stream =
      std::filesystem::is_other(path, ignored) || (ending.empty() && path.native().starts_with("/dev/"));
  if (ending == ".npz" || is_stream) return OutputFormat::Npz;
  throw UsageError(fmt::format(
      "--output cannot be {}; give it the ending .csv, .tsv, .json or .jsonl for the answers, or .npz for all outputs",
      path.native()));
}

bool is_stdout(const std::filesystem::path& path) {
  struct stat file = {}, stream = {};
  return stat(path.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &stream) == 0 && file.st_dev == stream.st_dev &&
         file.st_ino == stream.st_ino;
}

class Run : public Command {
 public:
  About about() const override {
    return {"run", "Run a model on images, texts, tables or arrays",
            "  burnish run mine.onnx new.jpg other.png --top 3\n"
            "  burnish run mine.onnx photos -o answers.csv\n"
            "  burnish run mine.onnx street.jpg --draw out\n"
            "  burnish run mine.onnx --text \"my card has not arrived\"\n"
            "  burnish run other.onnx new.jpg --normalize imagenet --labels classes.txt\n"
            "  burnish run model.onnx ids=ids.npy mask=mask.npy -o outputs.npz\n"};
  }

  void declare(options::Table& table) override {
    declare_model(table, model_);
    table
        .add(
            "inputs", &words_,
            "Images, and folders, zip archives or tables of them; NAME=FILE.npy or NAME=FILE.pb for each input; or one "
            ".npz or table of numbers; or tables of texts")
        .flags("INPUT");
    table.add("output", &output_, "OUT", "Write the answers as .csv, .tsv, .json or .jsonl, or every output as .npz")
        .flags("-o,--output");
    table.add("input-column", &columns_, "COLUMN", "A table's column of inputs, as for `train`; repeatable");
    table.add("text", &texts_, "TEXT", "A text to answer; repeatable");
    table.add("text-pair", &pairs_, "TEXT",
              "The second text for a cross-encoder: one for each `--text`, or any number for a single one");
    add_rows(table, options_.predict);
    table["labels"].field = &labels_;
    table["top"].field = &options_.top;
    add_rows(table, compute_);
  }

  void run() override {
    keep_from_output(model_, "MODEL");
    keep_from_output(labels_, "--labels");
    format_ = output_format(output_);
    if (!output_.empty()) check_writable(output_);
    const Model model = Model::load(model_);
    if (!output_.empty()) check_replaceable(model, output_);
    Inputs inputs = read_inputs(model, words_, columns_);
    add_texts(inputs);
    const Session session(model, compute_);
    for (const std::filesystem::path& file : inputs.files) keep_from_output(file, "INPUT");
    if (words_.empty() && texts_.empty() && !model.inputs().empty()) {
      throw UsageError("INPUT is required: images, a folder, a table, arrays, or --text; see `burnish run --help`");
    }
    if (!labels_.empty()) options_.predict.labels = data::read_labels(labels_);
    options_.wants_ranking =
        options_.top || options_.predict.threshold || !labels_.empty() || !options_.predict.draw.empty();
    options_.needs_answers = options_.wants_ranking || (writes_text() && format_ != OutputFormat::Json) ||
                             (!inputs.texts.empty() && inputs.texts[0].pair);
    options_.needs_outputs = format_ == OutputFormat::Npz;
    options_.has_samples = !inputs.samples.empty();
    options_.skips_unreadable = true;
    recipe::Predictor predictor(session, options_, console().callbacks());
    const int64_t skipped = run_and_write(predictor, model, inputs);
    console().clear_progress();
    if (skipped > 0) {
      warn(fmt::format("skipped {} of {}, which cannot be read", counted(skipped),
                       counted(std::ssize(inputs.samples), inputs.are_photos() ? "image" : "row")));
    }
    if (!options_.predict.draw.empty()) console().note("The pictures are in " + options_.predict.draw.native());
    if (!output_.empty()) console().note("Wrote " + output_.native());
  }

 private:
  bool writes_text() const { return format_ != OutputFormat::None && format_ != OutputFormat::Npz; }

  void add_texts(Inputs& inputs) const {
    if (texts_.empty() && pairs_.empty()) return;
    if (!words_.empty()) throw UsageError("--text cannot be mixed with INPUT; give one or the other");
    if (!pairs_.empty() && texts_.size() != 1 && texts_.size() != pairs_.size())
      throw UsageError("--text-pair needs one --text for all, or one for each");
    for (size_t i = 0; i < std::max(texts_.size(), pairs_.size()); ++i)
      inputs.add_text({texts_[i % texts_.size()], pairs_.empty() ? std::nullopt : std::optional(pairs_[i])});
  }

  /// Text would spoil a file that goes to stdout too.
  Write printer() const {
    return [is_taken = is_stdout(output_)](std::string_view text) { console().print(is_taken ? "" : text); };
  }

  void keep_from_output(const std::filesystem::path& file, const char* role) const {
    std::error_code ignored;
    require(!std::filesystem::equivalent(output_, file, ignored),
            "--output and {} are both {}; give each a file of its own", role, output_.native());
  }

  std::vector<std::unique_ptr<recipe::Sink>> answer_writers(const Write& to_file, const Inputs& inputs) const {
    std::vector<std::unique_ptr<recipe::Sink>> writers;
    if (format_ == OutputFormat::Csv || format_ == OutputFormat::Tsv) {
      writers.push_back(csv_writer(to_file, format_ == OutputFormat::Csv ? ',' : '\t'));
    } else if (writes_text()) {
      writers.push_back(json_writer(to_file, format_ == OutputFormat::JsonLines));
    }
    if (console().json) {
      writers.push_back(json_writer(printer(), false));
    } else if (!writes_text()) {
      writers.push_back(text_writer(printer(), inputs));
    }
    return writers;
  }

  /// Returns how many inputs were skipped.
  int64_t run_and_write(recipe::Predictor& predictor, const Model& model, const Inputs& inputs) const {
    std::optional<FileReplacement> file;
    if (writes_text()) file.emplace(output_);
    const Write to_file = [&](std::string_view text) { file->write(text); };
    const bool keeps_values = !output_.empty() || console().json;
    OutputView outputs(model, keeps_values ? std::optional(data::spool_folder_for(output_)) : std::nullopt);
    std::vector<std::unique_ptr<recipe::Sink>> writers;
    if (predictor.has_answers()) writers = answer_writers(to_file, inputs);
    std::vector<recipe::Sink*> sinks = {&outputs};
    for (const auto& writer : writers) sinks.push_back(writer.get());

    const int64_t skipped = predictor.run(inputs, sinks);
    for (recipe::Sink* sink : sinks) sink->finish();
    if (file && !predictor.has_answers()) outputs.write_json(to_file, true);
    poll_interrupt();
    if (file) file->commit();
    if (format_ == OutputFormat::Npz) outputs.write_npz(output_);
    if (predictor.has_answers()) return skipped;
    console().json ? outputs.write_json(printer(), output_.empty()) : printer()(outputs.text(model.outputs()));
    return skipped;
  }

  std::filesystem::path model_, output_, labels_;
  OutputFormat format_ = OutputFormat::None;
  std::vector<std::string> words_, columns_, texts_, pairs_;
  recipe::RunOptions options_;
  ComputeOptions compute_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace burnish::cli
