// The fold and each optimizer's update on 25 million weights, as shares of the bandwidth of a plain copy.
//
//     build/bin/bandwidth [THREADS [DEVICE [WEIGHTS]]]
//
// Bytes are those that the equations read and write. Each job alternates with the copy, and the best round counts. On
// another device than the CPU, the weights are in its memory already, the copy is burnish's own kernel, and the results
// must agree with the CPU's.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "edit/nodes.h"
#include "engine/compile.h"
#include "graph/ops.h"
#include "kernels/fold_batch_norm.h"
#include "train/optimizer/updater.h"
#include "train/parameters.h"

namespace burnish {
namespace {

using training::DeviceTensor;

constexpr int64_t kChannels = 1000;
constexpr int kRounds = 5;
constexpr float kTolerance = 1e-6F;

/// Between 0.5 and 1, with a period that no kernel's block shares.
Tensor ramps(int64_t count) {
  Tensor tensor = uninitialized_tensor(DType::Float32, {count});
  float* values = tensor.values<float>().data();
  for (int64_t i = 0; i < count; ++i) values[i] = 0.5F + static_cast<float>(i % 1021) / 2048;
  return tensor;
}

void require_agreement(const char* name, const Tensor& got, const Tensor& wanted, float tolerance) {
  require(std::ranges::equal(got.values<float>(), wanted.values<float>(),
                             [=](float a, float b) { return std::abs(a - b) <= tolerance; }),
          "WRONG: the result of \"{}\" is not the CPU's", name);
}

onnx::Model model_of(const Tensor& weights) {
  onnx::Model model{.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.inputs = {{"x", onnx::ValueInfo::Kind::Tensor, onnx::ElementType::Float32}};
  model.graph.outputs = {{"y"}};
  model.graph.nodes = {{.op_type = "Mul", .inputs = {"x", "w"}, .outputs = {"y"}}};
  model.graph.initializers = {edit::make_stored("w", weights)};
  return model;
}

/// One weight, which is also its own gradient.
struct Learner {
  Learner(Runtime& runtime, const Tensor& weights, const Optimizer& optimizer, bool accumulates = false)
      : device(runtime.device()),
        parameters(model_of(weights), {"y"}, {.unfreeze = {"w"}}, runtime),
        updater(runtime, parameters, optimizer, accumulates) {
    updater.weights()[0].gradient().write(weights);
  }

  void prepare() {
    training::Transfers transfers(device);
    updater.prepare(training::Updater::NewGradients(), training::Updater::Update{{{true}}}, transfers, {});
    transfers.wait();
  }

  /// The second update is the first to read a state.
  Tensor after_two_updates() {
    prepare();
    updater.update({});
    updater.update({});
    return parameters.weights()[0].read();
  }

  Device& device;
  training::Parameters parameters;
  training::Updater updater;
};

class Bench {
 public:
  Bench(const ComputeOptions& options, int64_t weights)
      : pool_(options.threads),
        runtime_(engine::open_runtime(options)),
        source_(ramps(weights)),
        from_(on_device(source_)),
        to_(on_device(source_)),
        copy_(*runtime_, "copy") {
    copy_.write(to_, copy_.read(from_));
    fmt::print("{:<40}{:>8}{:>8}{:>11}{:>8}\n", is_host() ? fmt::format("{} threads", pool_.size()) : options.device,
               "ms", "GB/s", "copy GB/s", "share");
  }

  bool is_host() const { return runtime_->device().is_host(); }

  void fold(const char* name, DType dtype, kernels::FoldShape shape, bool in_place) {
    Tensor weights = source_.as(dtype).clone();
    Tensor folded = in_place ? weights : weights.clone();
    const kernels::BatchNormParameters norm{ramps(kChannels), Tensor({kChannels}, std::vector(kChannels, 1.F))};
    measure(name, 2 * weights.bytes(), [&] { kernels::fold_batch_norm(weights, shape, norm, folded, pool_); });
  }

  /// The kernel of `fuse_batch_norm`, which itself spends most of its time on the way to the device and back.
  void fold_on_device(const char* name, kernels::FoldShape shape) {
    const GraphPtr graph = engine::new_graph();
    const Value weights = graph->input("weights", DType::Float32, {shape.outer, shape.channels, shape.inner});
    graph->set_outputs({weights * graph->input("scale", DType::Float32, {shape.channels, 1})});
    const auto program = engine::compile(*graph, *runtime_);
    const Tensor scale = ramps(shape.channels);
    const DeviceTensor scale_there = on_device(scale);
    const auto job = [&] {
      program->run(std::array{from_.address(), scale_there.address()}, std::array{to_.address()});
    };
    job();
    Tensor wanted = source_.clone();
    kernels::scale_channels(source_, shape, scale.as(DType::Float64), wanted, pool_);
    require_agreement(name, to_.read(), wanted, kTolerance);
    measure(name, 2 * source_.bytes(), job);
  }

  void update(const char* name, const Optimizer& optimizer, float tolerance = kTolerance) {
    Learner learner(*runtime_, source_, optimizer);
    const Tensor updated = learner.after_two_updates();
    if (!is_host()) {
      const auto cpu = engine::open_runtime({});
      require_agreement(name, updated, Learner(*cpu, source_, optimizer).after_two_updates(), tolerance);
    }
    // The weight and its state are read and written; the gradient is only read.
    const size_t bytes = 2 * (source_.bytes() + learner.updater.bytes()) - source_.bytes();
    measure(name, bytes, [&] { learner.updater.update({}); });
  }

  void check(const char* name, const Optimizer& optimizer) {
    Learner learner(*runtime_, source_, optimizer);
    measure(name, source_.bytes(), [&] { learner.prepare(); });
  }

  /// Of gradients and state, in units of the weights' size.
  double copies_held(const Optimizer& optimizer) {
    const Learner learner(*runtime_, source_, optimizer, true);
    return static_cast<double>(learner.updater.bytes()) / static_cast<double>(source_.bytes());
  }

 private:
  DeviceTensor on_device(const Tensor& values) {
    const DeviceTensor tensor(*runtime_, {values.dtype(), values.shape()});
    tensor.write(values);
    return tensor;
  }

  void copy() {
    if (!is_host()) return copy_.run({});
    const int64_t count = from_.size();
    const float* from = from_.address().as<float>();
    float* to = to_.address().as<float>();
    pool_.run_ranges(count, ceil_div(count, pool_.size()), [=](int64_t begin, int64_t end, int) {
      std::memcpy(to + begin, from + begin, (end - begin) * sizeof(float));
    });
  }

  /// Waiting for a GPU takes a good part of such a job's time, so ten share one wait.
  double seconds_of(FunctionRef<void()> job) {
    const int count = is_host() ? 1 : 10;
    const Stopwatch stopwatch;
    for (int i = 0; i < count; ++i) job();
    runtime_->device().finish();
    return stopwatch.seconds() / count;
  }

  void measure(const char* name, size_t bytes, FunctionRef<void()> job) {
    double best = HUGE_VAL;
    double best_copy = HUGE_VAL;
    for (int round = 0; round < kRounds; ++round) {
      best_copy = std::min(best_copy, seconds_of([this] { copy(); }));
      best = std::min(best, seconds_of(job));
    }
    const double rate = static_cast<double>(bytes) / best / 1e9;
    const double copy_rate = 2 * static_cast<double>(source_.bytes()) / best_copy / 1e9;
    fmt::print("{:<40}{:>8.2f}{:>8.1f}{:>11.1f}{:>7.0f}%\n", name, best * 1e3, rate, copy_rate, 100 * rate / copy_rate);
  }

  ThreadPool pool_;
  std::shared_ptr<Runtime> runtime_;
  Tensor source_;
  DeviceTensor from_;
  DeviceTensor to_;
  training::BoundProgram copy_;
};

void run_benchmark(const ComputeOptions& options, int64_t weights) {
  require(weights > 0 && weights % kChannels == 0, "the number of weights must be a multiple of {}", kChannels);
  Bench bench(options, weights);
  const kernels::FoldShape convolution{1, kChannels, weights / kChannels};
  const kernels::FoldShape channels_last{weights / kChannels, kChannels, 1};
  if (bench.is_host()) {
    bench.fold("fold", DType::Float32, convolution, false);
    bench.fold("fold in place", DType::Float32, convolution, true);
    bench.fold("fold in place, channels last", DType::Float32, channels_last, true);
    bench.fold("fold in place, float16", DType::Float16, convolution, true);
  } else {
    bench.fold_on_device("fold", convolution);
    bench.fold_on_device("fold, channels last", channels_last);
  }

  const Sgd separate{.momentum = 0.9, .weight_decay = 1e-4};
  const Sgd combined{.momentum = 0.9, .weight_decay = 1e-4, .state = Sgd::State::Combined};
  bench.update("SGD, no state", Sgd{.weight_decay = 1e-4});
  bench.update("SGD, separate", separate);
  bench.update("SGD, separate, Nesterov", Sgd{.momentum = 0.9, .weight_decay = 1e-4, .nesterov = true});
  // Two devices may round a velocity to neighbouring values of float16, which are 1e-3 apart; the rate is 0.1.
  const Sgd halved{.momentum = 0.9, .velocity_type = DType::Float16};
  bench.update("SGD, separate, float16 velocity", halved, 2e-4F);
  bench.update("SGD, combined", combined);
  bench.update("AdamW", AdamW{});
  bench.check("the gradient's check", Sgd{});
  bench.check("the gradient's norm, for clipping", Sgd{.clip_norm = 1});
  fmt::print("\nUnder accumulation, gradients and state hold {} copies of the weights if separate, {} if combined.\n",
             bench.copies_held(separate), bench.copies_held(combined));
}

}  // namespace
}  // namespace burnish

int main(int argc, char** argv) try {
  burnish::run_benchmark({argc > 1 ? std::atoi(argv[1]) : 0, argc > 2 ? argv[2] : "cpu"},
                         argc > 3 ? std::atoll(argv[3]) : 25'000'000);
} catch (const std::exception& error) {
  std::fflush(stdout);
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
