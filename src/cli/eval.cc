#include "burnish/evaluate.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/evaluation_view.h"
#include "data/formats/labels.h"
#include "json/results.h"

namespace burnish::cli {
namespace {

class Eval : public Command {
 public:
  About about() const override {
    return {"eval", "Score a model: loss, the task's metrics, figures by class",
            "  burnish eval mine.onnx photos/\n"
            "  burnish eval mine.onnx data.yaml --report scores.html\n"
            "  burnish eval other.onnx photos/ --normalize imagenet --labels classes.txt\n"};
  }

  void declare(options::Table& table) override {
    declare_model(table, model_);
    declare_data(table, data_);
    add_rows(table, options_);
    table["labels"].field = &labels_;
  }

  void run() override {
    if (!labels_.empty()) options_.labels = data::read_labels(labels_);
    options_.callbacks = console().callbacks();
    const Evaluation scores = evaluate(Model::load(model_), data_, options_);
    console().print(console().json ? json_text(scores) + '\n' : evaluation_text(scores));
    if (!options_.report.empty()) console().note("The report is " + options_.report.native());
  }

 private:
  std::filesystem::path model_, data_, labels_;
  EvaluateOptions options_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace burnish::cli
