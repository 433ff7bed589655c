// On OpenCL, the optimizer works on all weights in a few launches, and computes what the CPU does for each by itself.
#include "edit/nodes.h"
#include "engine/compile.h"
#include "support/opencl_loader.h"
#include "support/tensors.h"
#include "train/optimizer/updater.h"

namespace {
int launch_count = 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): OpenCL's name
extern "C" int clEnqueueNDRangeKernel(void* queue, void* kernel, unsigned rank, const size_t* offset,
                                      const size_t* items, const size_t* group, unsigned event_count,
                                      const void* events, void* event) {
  ++launch_count;
  return burnish::testing::hand_on<int>(__func__, queue, kernel, rank, offset, items, group, event_count, events,
                                        event);
}

namespace burnish::testing {
namespace {

/// An OpenCL device with a low limit on its buffers.
class SmallBuffers final : public Device {
 public:
  std::string name() const override { return device_.name(); }
  size_t alignment() const override { return device_.alignment(); }
  size_t largest_buffer() const override { return 25'000; }
  BufferPtr allocate(size_t bytes) override {
    EXPECT_LE(bytes, largest_buffer());
    return device_.allocate(bytes);
  }
  BufferPtr upload(const Tensor& tensor) override { return device_.upload(tensor); }
  void write(Address target, const void* source, size_t bytes) override { device_.write(target, source, bytes); }
  void read(Address source, void* target, size_t bytes) override { device_.read(source, target, bytes); }
  void finish() override { device_.finish(); }
  std::unique_ptr<Kernel> compile(const Operation& operation, ConstantOperands& constants) override {
    return device_.compile(operation, constants);
  }
  std::unique_ptr<Kernel> compile_together(std::span<const BoundOperation> operations) override {
    return device_.compile_together(operations);
  }

 private:
  std::shared_ptr<Runtime> runtime_ = engine::open_runtime({.device = "opencl"});
  Device& device_ = runtime_->device();
};

struct Recipe {
  const char* name;
  Optimizer optimizer;
  bool accumulates;
  /// How many different equations it gives the weights.
  int rules = 1;
};

/// An optimizer without a model's passes, whose gradients are random.
class BareOptimizer {
 public:
  BareOptimizer(std::shared_ptr<Runtime> runtime, const Recipe& recipe, const std::vector<Shape>& shapes)
      : runtime_(std::move(runtime)),
        parameters_(model_with(shapes), {"y"}, {.unfreeze = {"w*"}}, *runtime_),
        updater_(*runtime_, parameters_, recipe.optimizer, recipe.accumulates) {}

  struct Launches {
    int before_update;
    int update;
  };

  /// The second weight is not reached, and `spoiled` is one whose gradient ends in a NaN.
  Launches step(int number, size_t spoiled = SIZE_MAX) {
    for (size_t i = 0; const training::WeightUpdate& weight : updater_.weights()) {
      Tensor gradient = random_tensor(weight.gradient().type().shape, 1000 * number + i);
      if (i++ == spoiled) gradient.values<float>().back() = NAN;
      weight.gradient().write(gradient);
    }
    std::vector reached(updater_.weights().size(), true);
    reached[1] = false;
    training::Transfers transfers(runtime_->device());
    launch_count = 0;
    updater_.prepare(training::Updater::NewGradients{{.keep = 0.5 * number}},
                     training::Updater::Update{.total = {reached}, .number = number}, transfers, {});
    const int before_update = std::exchange(launch_count, 0);
    updater_.update({});
    transfers.wait();
    return {before_update, launch_count};
  }

  std::string non_finite() const { return updater_.guard().name_of(updater_.guard().first_non_finite().read()); }

  TensorMap tensors() const {
    TensorMap all = parameters_.all_weights();
    for (size_t i = 0; i < updater_.weights().size(); ++i) {
      for (const auto& [kind, state] : updater_.weights()[i].states())
        all[parameters_.names()[i] + kind] = state.read();
    }
    return all;
  }

 private:
  static onnx::Model model_with(const std::vector<Shape>& shapes) {
    onnx::Model model{.ir_version = 8, .opsets = {{"", 17}}};
    model.graph.inputs = {{"x", onnx::ValueInfo::Kind::Tensor, onnx::ElementType::Float32}};
    model.graph.outputs = {{"y"}};
    model.graph.nodes = {{.op_type = "Sum", .inputs = {"x"}, .outputs = {"y"}}};
    for (unsigned i = 0; i < shapes.size(); ++i) {
      const std::string& name = model.graph.nodes[0].inputs.emplace_back("w" + std::to_string(i));
      model.graph.initializers.push_back(edit::make_stored(name, random_tensor(shapes[i], 99'000 + i)));
    }
    return model;
  }

  std::shared_ptr<Runtime> runtime_;
  training::Parameters parameters_;
  training::Updater updater_;
};

class OpenClUpdate : public ::testing::TestWithParam<Recipe> {
 protected:
  static std::vector<Shape> vectors(int64_t count) {
    std::vector<Shape> shapes;
    for (int64_t i = 0; i < count; ++i) shapes.push_back({2 + 37 * i * i % 1500});
    return shapes;
  }

  static void expect_as_on_cpu(std::shared_ptr<Runtime> runtime, const std::vector<Shape>& shapes) {
    BareOptimizer tested(std::move(runtime), GetParam(), shapes);
    BareOptimizer cpu(engine::open_runtime({}), GetParam(), shapes);
    for (const int number : {0, 1}) {
      tested.step(number);
      cpu.step(number);
    }
    const TensorMap got = tested.tensors();
    for (const auto& [name, want] : cpu.tensors()) {
      EXPECT_TRUE(is_close(got.at(name), want, want.dtype() == DType::Float16 ? 1e-3 : 1e-5)) << name;
    }
    EXPECT_EQ(tested.non_finite(), "");
    tested.step(2, 3);
    EXPECT_EQ(tested.non_finite(), "the gradient of \"w3\"");
  }

  std::shared_ptr<Runtime> opencl_ = engine::open_runtime({.device = "opencl"});
};

TEST_P(OpenClUpdate, LaunchesDoNotGrowWithTheWeights) {
  const auto few = BareOptimizer(opencl_, GetParam(), vectors(8)).step(0);
  const auto many = BareOptimizer(opencl_, GetParam(), vectors(30)).step(0);
  EXPECT_EQ(many.before_update, few.before_update);
  EXPECT_EQ(many.update, GetParam().rules);
}

TEST_P(OpenClUpdate, RespectsTheLargestBuffer) {
  expect_as_on_cpu(std::make_shared<Runtime>(std::make_shared<SmallBuffers>()), vectors(24));
}

// The largest takes more than one round of sums in every style.
TEST_P(OpenClUpdate, TakesWeightsOfAnySize) {
  if (GetParam().rules > 1 && std::getenv("BURNISH_SLOW_TESTS") == nullptr)
    GTEST_SKIP() << "set BURNISH_SLOW_TESTS to run it";
  const std::vector<Shape> shapes = {{3, 5}, {64}, {}, {2'200'003}, {1}, {0}, {4, 64, 3, 3}, {1, 1}, {2}};
  expect_as_on_cpu(opencl_, shapes);
  // Weights of one element have no axis to broadcast along, and so have programs of their own.
  EXPECT_LE(BareOptimizer(opencl_, GetParam(), shapes).step(0).update, 2 * GetParam().rules);
}

INSTANTIATE_TEST_SUITE_P(, OpenClUpdate,
                         ::testing::Values(Recipe{"adamw", AdamW{.amsgrad = true, .clip_norm = 1}, true},
                                           Recipe{"sgd",
                                                  Sgd{.momentum = 0.9,
                                                      .weight_decay = 0.1,
                                                      .velocity_type = DType::Float16,
                                                      .per_weight = {{"w*2", {.momentum = constant(0)}}}},
                                                  false, 2}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace burnish::testing
