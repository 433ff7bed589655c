#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "api/machine.h"
#include "api/sample_feeds.h"
#include "api/session_access.h"
#include "api/trainer_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/stopwatch.h"
#include "base/wording.h"
#include "burnish/session.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/feeds.h"
#include "cli/profile_view.h"
#include "cli/text.h"
#include "options/parsing.h"

namespace burnish::cli {
namespace {

/// A run of a model, or a step of its training.
struct Workload {
  std::function<void()> run;
  std::function<std::vector<KernelProfile>()> profile;
};

Workload inference(const Model& model, const TensorMap& feeds, const ComputeOptions& compute) {
  const Session session(model, compute);
  return {[=] { session.run(feeds); }, [=] { return SessionAccess::profile(session, feeds); }};
}

std::int64_t batch_of(const Model& model, const TensorMap& feeds) {
  const Shape shape = feeds.empty() ? Shape() : feeds.at(model.inputs().at(0).name).shape();
  return shape.empty() ? 1 : shape[0];
}

Workload training(const Model& model, const TensorMap& feeds, const ComputeOptions& compute) {
  const std::vector<TensorInfo> outputs = model.outputs();
  const auto output = std::ranges::find_if(outputs, [](const TensorInfo& info) { return is_float(info.dtype); });
  require(output != outputs.end(), "the model has no float output to train on; leave out --train");
  const TrainerOptions plain = {.loss = Loss::MeanSquaredError, .output = output->name, .compute = compute};
  const Shape shape = Trainer(model, plain).forward(feeds, {output->name}).at(output->name).shape();
  const bool classifies = shape.size() == 2 && shape[1] > 1;
  const Tensor target = classifies ? Tensor(DType::Int64, {shape[0]}) : sample_tensor(DType::Float32, shape);
  // The rate is too small to change what later steps compute, so that none overflows.
  const TrainerOptions options = {.loss = classifies ? Loss::CrossEntropy : Loss::MeanSquaredError,
                                  .output = output->name,
                                  .optimizer = Sgd{.lr = 1e-9, .momentum = 0.9},
                                  .compute = compute};
  const auto trainer = std::make_shared<Trainer>(model, options);
  return {[=] { trainer->step(feeds, target); },
          [=] {
            std::vector<KernelProfile> kernels;
            learner_of(*trainer)->step(feeds, target, &kernels);
            return kernels;
          }};
}

std::map<std::string, Shape> parse_shapes(const std::vector<std::string>& words) {
  std::map<std::string, Shape> shapes;
  try {
    for (const std::string& word : words) {
      const auto [name, sizes] = options::split_pair(word, '=', "NAME=1x3x224x224");
      shapes[std::string(name)] = options::parse_shape(sizes);
    }
  } catch (const Error& error) {
    throw UsageError(fmt::format("--shape: {}; see `burnish bench --help`", error.what()));
  }
  return shapes;
}

struct Latency {
  size_t runs;
  double median, fastest, slow;
};

Latency latency_of(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const size_t runs = seconds.size();
  return {runs, (seconds[runs / 2] + seconds[(runs - 1) / 2]) / 2, seconds[0], seconds[runs * 9 / 10]};
}

/// Not getrusage's figure, which is at least the size of whichever program started this one.
double peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

class Bench : public Command {
 public:
  About about() const override {
    return {"bench", "Time a run of a model, or a step of its training",
            "  burnish bench model.onnx --shape input=1x3x224x224\n"
            "  burnish bench model.onnx --train --batch-size 16 --profile\n"};
  }

  void declare(options::Table& table) override {
    declare_model(table, model_);
    table.add("inputs", &words_, "NAME=FILE.npy, NAME=FILE.pb or an .npz. Other inputs are made up").flags("INPUT");
    table.add("shape", &shapes_, "NAME=1x3x224x224",
              "An input's shape; repeatable. By default an open batch is 1, and other open sizes are 224 in inputs of "
              "four axes, else 128");
    table.add("batch-size", &batch_size_, "N", "The first size of each input that is made up").at_least(1);
    table.add("train", &train_,
              "Time a step of SGD with momentum, under cross entropy for a classifier and `mse` for other models");
    table.add("profile", &profile_, "Time each kernel, and compare its rates with this machine's limits");
    table.add("seconds", &seconds_, "X", "How long to measure, after the first run. Default: 2").at_least(0);
    table.add("runs", &runs_, "N", "Measure this many runs instead").at_least(1);
    add_rows(table, compute_);
  }

  void run() override {
    const Stopwatch since_start;
    const Workload workload = start();
    const double first_result = since_start.seconds();

    std::vector<double> seconds;
    repeat([&] {
      const Stopwatch stopwatch;
      workload.run();
      seconds.push_back(stopwatch.seconds());
    });
    const std::vector<KernelProfile> kernels = profile_ ? best_profile(workload) : std::vector<KernelProfile>();
    const double memory = peak_memory();
    std::optional<MachineLimits> limits;
    if (profile_ && compute_.device == "cpu") limits = measure_machine(compute_.threads);

    if (console().json) {
      Json result = summary_json(latency_of(seconds), first_result, memory);
      if (profile_) result["profile"] = profile_json(kernels, limits);
      return console().print_json(result);
    }
    console().print((profile_ ? profile_text(kernels, limits) : "") +
                    summary_text(latency_of(seconds), first_result, memory));
  }

 private:
  /// Loads the model and runs it once.
  Workload start() {
    const std::map<std::string, Shape> shapes = parse_shapes(shapes_);
    const Model model = Model::load(model_);
    const Inputs given = read_inputs(model, words_);
    if (!given.samples.empty() && given.rows.empty()) {
      fail("{} is not a .npy, .pb or .npz file; leave it out to time a made-up input", given.samples[0].name);
    }
    feeds_ = fill_feeds(model, given.rows.empty() ? given.arrays : given.rows, shapes, batch_size_);
    batch_ = batch_of(model, feeds_);
    const Workload workload = (train_ ? training : inference)(model, feeds_, compute_);
    try {
      workload.run();
    } catch (const Error& error) {
      fail("{}\n  If the model needs other inputs than {}, give --shape or NAME=FILE.npy", error.what(), feeds_text());
    }
    return workload;
  }

  std::string feeds_text() const {
    std::string text;
    for (const auto& [name, tensor] : feeds_) {
      text += fmt::format("{}{} {} {}", text.empty() ? "" : ", ", name, name_of(tensor.dtype()),
                          shape_text(tensor.shape()));
    }
    return text;
  }

  /// Calls `action` at least once. A profile takes half of the time.
  void repeat(const std::function<void()>& action) const {
    const Stopwatch stopwatch;
    for (int done = 0; runs_ ? done < *runs_ : done == 0 || stopwatch.seconds() < seconds_ / (1 + profile_); ++done) {
      poll_interrupt();
      action();
    }
  }

  /// Each kernel's shortest time, which other programs disturb least.
  std::vector<KernelProfile> best_profile(const Workload& workload) const {
    std::vector<KernelProfile> best;
    repeat([&] {
      const std::vector<KernelProfile> kernels = workload.profile();
      if (best.size() != kernels.size()) best = kernels;
      for (size_t i = 0; i < best.size(); ++i) best[i].seconds = std::min(best[i].seconds, kernels[i].seconds);
    });
    return best;
  }

  std::string summary_text(const Latency& latency, double first_result, double memory) const {
    const auto milliseconds = [](double seconds) {
      return fmt::format("{:.{}f} ms", 1e3 * seconds, seconds < 0.01 ? 3 : 1);
    };
    Table table("<<");
    table.add({"inputs", feeds_text()});
    table.add({"median",
               fmt::format("{}, of {}", milliseconds(latency.median), counted(latency.runs, train_ ? "step" : "run"))});
    table.add({"fastest", milliseconds(latency.fastest)});
    table.add({"90% within", milliseconds(latency.slow)});
    table.add({"samples/s", fmt::format("{:.1f}", batch_ / latency.median)});
    table.add({"first result", milliseconds(first_result) + " after opening the file"});
    table.add({"peak memory", bytes_text(memory)});
    return table.text();
  }

  Json summary_json(const Latency& latency, double first_result, double memory) const {
    Json shapes = Json::object();
    for (const auto& [name, tensor] : feeds_) shapes[name] = tensor.shape();
    return {{"shapes", shapes},
            {"runs", latency.runs},
            {"median_ms", 1e3 * latency.median},
            {"min_ms", 1e3 * latency.fastest},
            {"p90_ms", 1e3 * latency.slow},
            {"samples_per_second", batch_ / latency.median},
            {"first_result_ms", 1e3 * first_result},
            {"peak_bytes", static_cast<std::int64_t>(memory)}};
  }

  std::filesystem::path model_;
  std::vector<std::string> words_, shapes_;
  std::optional<int> batch_size_, runs_;
  std::int64_t batch_ = 1;
  double seconds_ = 2;
  bool train_ = false, profile_ = false;
  ComputeOptions compute_;
  TensorMap feeds_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace burnish::cli
