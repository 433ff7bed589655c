#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/wording.h"
#include "burnish/error.h"
#include "burnish/train.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/signals.h"
#include "cli/text.h"
#include "data/formats/labels.h"
#include "json/results.h"
#include "report/highlights.h"
#include "tasks/task.h"
#include "train/distributed/replicas.h"

namespace burnish::cli {
namespace {

/// Prints each epoch as it ends, so the columns have fixed widths.
class EpochTable {
 public:
  void add(const EpochResult& epoch) {
    const char* criterion = tasks::task_named(epoch.task).criterion_among(epoch.metrics);
    const auto metric = epoch.metrics.find(criterion);
    const auto accuracy = [&](const std::string& cell) {
      return epoch.val_accuracy ? fmt::format("{:>14}", cell) : "";
    };
    if (!std::exchange(started_, true))
      print("epoch", "loss", "val loss", accuracy("val accuracy"), criterion, "rate", "time", "");
    print(std::to_string(epoch.epoch), number_text(epoch.loss), number_text(epoch.val_loss),
          accuracy(percent_text(epoch.val_accuracy)), metric != epoch.metrics.end() ? number_text(metric->second) : "-",
          fmt::format("{:.1e}", epoch.lr), duration_text(epoch.seconds),
          epoch.best && epoch.val_loss ? "  best so far" : "");
  }

 private:
  template <typename... Cells>
  void print(const Cells&... cells) {
    const std::string line = fmt::format("{:>5}{:>11}{:>11}{}{:>10}{:>9}{:>12}{}", cells...);
    console().json ? console().note(line) : console().print(line + '\n');
  }

  bool started_ = false;
};

class Train : public Command {
 public:
  About about() const override {
    return {"train", "Fine-tune a model on your data, and write it ready for inference",
            "  burnish train model.onnx photos/ -o mine.onnx\n"
            "  burnish train model.onnx photos/ -o mine.onnx --head-only --report mine.html\n"
            "  burnish train yolo.onnx data.yaml -o mine.onnx\n"
            "  burnish train model.onnx tickets.csv -o mine.onnx\n"
            "  burnish train model.onnx data.npz -o mine.onnx --loss mse --optimizer adamw\n"
            "  mpirun -n 8 burnish train model.onnx photos/ -o mine.onnx\n"};
  }

  void declare(options::Table& table) override {
    declare_model(table, model_);
    declare_data(table, data_);
    table.add("output", &output_, "OUT.onnx", "Where to write the best epoch's model; it may be MODEL")
        .flags("-o,--output")
        .required();
    add_rows(table, options_);
    table["labels"].field = &labels_;
  }

  void run() override {
    if (options_.resume && options_.checkpoint.empty()) throw UsageError("--resume needs --checkpoint FILE as well");
    catch_termination();
    console().stdout_is_optional = true;
    options_.distributed = Replicas::launched();
    if (!options_.distributed) return train_and_report();
    const Replicas replicas = Replicas::join();
    console().silent = replicas.rank() != 0;
    try {
      train_and_report();
    } catch (const Error& error) {
      // The other ranks may be waiting for this one. If they all have this error, rank 0 should be the one to tell.
      if (replicas.rank() != 0) std::this_thread::sleep_for(std::chrono::seconds(1));
      replicas.abort(printable_message(error.what()));
    }
  }

 private:
  void train_and_report() {
    if (!labels_.empty()) options_.labels = data::read_labels(labels_);
    EpochTable table;
    options_.callbacks = console().callbacks();
    options_.callbacks.on_epoch = [&table](const EpochResult& epoch) { return table.add(epoch), true; };
    const TrainResult result = train(Model::load(model_), data_, output_, options_);
    console().print(console().json ? json_text(result) + '\n' : summary(result) + next_steps(result));
  }

  std::string summary(const TrainResult& result) const {
    std::string text = fmt::format("\nTrained {} on {} in {}{}.\n", counted(result.epochs.size(), "epoch"),
                                   counted(result.train_samples, "sample"), duration_text(result.seconds),
                                   result.stopped_early ? ", and stopped when it no longer improved" : "");
    text += fmt::format(
        "Wrote {} to {}",
        result.best_epoch > 0 ? fmt::format("epoch {}", result.best_epoch) : "the model from before the first epoch",
        printable(output_.native()));
    for (const std::filesystem::path& file : result.files) {
      if (file != output_ && file != options_.report) text += " and its weights to " + printable(file.native());
    }
    if (const auto& scores = result.validation) {
      const auto metric = scores->metrics.find(tasks::task_named(scores->task).criterion_among(scores->metrics));
      const std::string score = picks_one_class(*scores)          ? percent_text(scores->accuracy) + " right"
                                : metric != scores->metrics.end() ? metric->first + " " + number_text(metric->second)
                                                                  : "loss " + number_text(scores->loss);
      text += fmt::format(": {} on {}", score, counted(scores->samples, "validation sample"));
    }
    text += ".\n";
    if (result.skipped > 0)
      text += fmt::format("Skipped {} that could not be used.\n", counted(result.skipped, "sample"));
    if (std::ranges::count(result.files, options_.report) > 0)
      text += "The report is " + printable(options_.report.native()) + ".\n";
    for (const std::string& advice : result.advice) text += console().paragraph(advice);
    return text;
  }

  std::string next_steps(const TrainResult& result) const {
    const auto line = [&](const char* command, const std::filesystem::path& input) {
      return fmt::format("  {} {} {} {}\n", console().program, command, shell_word(output_), shell_word(input));
    };
    const std::string evaluate = line("eval", options_.val ? std::get<std::filesystem::path>(*options_.val) : data_);
    return "\nTry next:\n" + (result.example.empty() ? evaluate : line("run", result.example));
  }

  std::filesystem::path model_, data_, output_, labels_;
  TrainOptions options_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace burnish::cli
