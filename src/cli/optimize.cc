#include "burnish/optimize.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "base/wording.h"
#include "burnish/session.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/feeds.h"
#include "cli/text.h"
#include "private_api/inspect.h"

namespace burnish::cli {
namespace {

struct Difference {
  double largest = 0;
  /// The largest finite output, for scale.
  double magnitude = 0;

  bool is_worrying() const { return largest > 0.02 * magnitude; }
};

Difference compare(const std::vector<Tensor>& before, const std::vector<Tensor>& after) {
  Difference result;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i].shape() != after[i].shape()) return {INFINITY, result.magnitude};
    const Tensor wide_before = before[i].as(DType::Float64), wide_after = after[i].as(DType::Float64);
    const double* other = wide_after.values<double>().data();
    for (const double old : wide_before.values<double>()) {
      const double now = *other++;
      if (std::isfinite(old)) result.magnitude = std::max(result.magnitude, std::abs(old));
      if (old == now || (std::isnan(old) && std::isnan(now))) continue;
      result.largest = std::isnan(old - now) ? INFINITY : std::max(result.largest, std::abs(old - now));
    }
  }
  return result;
}

class Optimize : public Command {
 public:
  About about() const override {
    return {"optimize", "Fold batch norms and constants, and drop dead nodes",
            "  burnish optimize model.onnx -o fast.onnx\n"
            "  burnish optimize model.onnx -o small.onnx --fp16\n"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_);
    flags.option("-o,--output", "OUT.onnx", output_, "Where to write the model; it may be MODEL").required = true;
    flags.toggle("--fp16", options_.fp16, "Store weights as float16; inputs and outputs keep their types");
    flags.toggle("--no-check", check_, "Do not run both models to compare their outputs", false);
    declare_compute(flags, compute_);
  }

  void run() override {
    check_writable(output_);
    const Model source = Model::load(model_);
    if (!check_ && compute_.device != "cpu") console().warning("--device only runs the check, which is turned off");
    const Model result = optimize(source, options_);
    const ModelSize before = measure(source), after = measure(result);
    const std::optional<Difference> difference = check_ ? run_both(source, result) : std::nullopt;
    poll_interrupt();
    result.save(output_);
    console().json ? print_json(before, after, difference) : print_text(before, after, difference);
    if (difference && difference->is_worrying()) {
      console().warning("the outputs differ by more than rounding explains; try the new file on real data before use");
    }
  }

 private:
  std::optional<Difference> run_both(const Model& source, const Model& result) const {
    std::optional<Session> session;
    TensorMap feeds;
    std::vector<Tensor> before;
    try {
      session.emplace(source, compute_);
      feeds = fill_feeds(source);
      before = session->run(feeds);
    } catch (const Error& error) {
      if (!session && dynamic_cast<const ModelError*>(&error) == nullptr) throw;  // the device is at fault
      console().warning(
          fmt::format("the outputs were not compared, since a run on made-up input fails: {}", error.what()));
      return std::nullopt;
    }
    session.reset();
    const Difference difference = compare(before, Session(result, compute_).run(feeds));
    if (difference.is_worrying() && compare(before, Session(source, compute_).run(feeds)).largest > 0) {
      console().warning("the outputs were not compared, since the model draws new random numbers in each run");
      return std::nullopt;
    }
    return difference;
  }

  static void print_json(ModelSize before, ModelSize after, const std::optional<Difference>& difference) {
    const auto json_of = [](ModelSize size) { return Json::object({{"nodes", size.nodes}, {"bytes", size.bytes}}); };
    console().print_json(Json::object({{"before", json_of(before)},
                                       {"after", json_of(after)},
                                       {"largest_difference", difference ? Json(difference->largest) : Json()}}));
  }

  void print_text(ModelSize before, ModelSize after, const std::optional<Difference>& difference) const {
    Table table("<>>");
    table.add({"", "before", "after"});
    table.add({"nodes", counted(before.nodes), counted(after.nodes)});
    table.add({"bytes", counted(before.bytes), counted(after.bytes)});
    std::string text = table.text() + '\n';
    if (difference) {
      text += fmt::format("The largest difference on one random input is {:.2g}, in outputs up to {:.3g}.\n",
                          difference->largest, difference->magnitude);
    }
    console().print(text + "Wrote " + printable(output_.native()) + '\n');
  }

  std::filesystem::path model_, output_;
  OptimizeOptions options_;
  ComputeOptions compute_;
  bool check_ = true;
};

}  // namespace

std::unique_ptr<Command> optimize_command() { return std::make_unique<Optimize>(); }

}  // namespace burnish::cli
