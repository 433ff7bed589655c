#include "api/optimize.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/inspect.h"
#include "api/model_files.h"
#include "base/error.h"
#include "base/json.h"
#include "base/wording.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/text.h"

namespace burnish::cli {
namespace {

class Optimize : public Command {
 public:
  About about() const override {
    return {"optimize", "Fold batch norms and constants, and drop dead nodes",
            "  burnish optimize model.onnx -o fast.onnx\n"
            "  burnish optimize model.onnx -o small.onnx --fp16\n"};
  }

  void declare(options::Table& table) override {
    declare_model(table, model_);
    table.add("output", &output_, "OUT.onnx", "Where to write the model; it may be MODEL")
        .flags("-o,--output")
        .required();
    add_rows(table, options_);
    add_rows(table, compute_);
  }

  void run() override {
    const Model source = Model::load(model_);
    check_replaceable(source, output_);
    if (!options_.check && compute_.device != "cpu") {
      console().warning("--device only runs the check, which is turned off");
    }
    const Optimized result = optimize_and_report(source, options_, compute_);
    std::error_code ignored;
    require(!options_.fp16 || !options_.check || !result.differences.empty() ||
                !std::filesystem::equivalent(model_, output_, ignored),
            "the float16 model could not be checked, so it does not replace its source; give another --output");
    const ModelSize before = measure(source), after = measure(result.model);
    poll_interrupt();
    const std::vector<std::filesystem::path> files = save_model(result.model, output_);
    console().json ? print_json(before, after, result) : print_text(before, after, result, files);
  }

 private:
  static void print_json(ModelSize before, ModelSize after, const Optimized& result) {
    const auto json_of = [](ModelSize size) -> Json { return {{"nodes", size.nodes}, {"bytes", size.bytes}}; };
    const auto worst = std::ranges::max_element(result.differences, {}, &Difference::largest);
    const Json largest = result.differences.empty() ? Json() : Json(worst->largest);
    console().print_json({{"before", json_of(before)}, {"after", json_of(after)}, {"largest_difference", largest}});
  }

  static void print_text(ModelSize before, ModelSize after, const Optimized& result,
                         const std::vector<std::filesystem::path>& files) {
    Table table("<>>");
    table.add({"", "before", "after"});
    table.add({"nodes", counted(before.nodes), counted(after.nodes)});
    table.add({"bytes", counted(before.bytes), counted(after.bytes)});
    std::string text = table.text() + '\n';
    if (!result.spared.empty()) {
      text += fmt::format("Kept as float32, so that the outputs agree: {}.\n", printable(listed(result.spared)));
    }
    if (!result.differences.empty()) {
      const auto share = [](const Difference& one) {
        return one.magnitude == 0 && one.largest == 0 ? -1 : one.largest / one.magnitude;
      };
      const Difference worst = std::ranges::max(result.differences, {}, share);
      text +=
          fmt::format("The largest difference on one random input is {:.2g}, in \"{}\", with values up to {:.3g}.\n",
                      worst.largest, printable(worst.name), worst.magnitude);
    }
    text += "Wrote " + printable(files[0].native());
    if (files.size() > 1) text += " and " + printable(files[1].native());
    console().print(text + '\n');
  }

  std::filesystem::path model_, output_;
  OptimizeOptions options_;
  ComputeOptions compute_;
};

}  // namespace

std::unique_ptr<Command> optimize_command() { return std::make_unique<Optimize>(); }

}  // namespace burnish::cli
