// What the OpenCL device does beside computing.
#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <thread>

#include "engine/compile.h"
#include "graph/ops.h"
#include "runtime/joint_kernel.h"
#include "runtime/schedule.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

std::shared_ptr<Runtime> open(const std::string& device = "opencl") { return engine::open_runtime({.device = device}); }

class OpenClLookUp : public ::testing::Test {
 protected:
  OpenClLookUp() {
    const GraphPtr graph = engine::new_graph();
    graph->set_origin(std::make_shared<const std::string>("embedding"));
    const Value table = graph->constant(Tensor({3}, std::vector<float>{10, 11, 12}));
    graph->set_outputs({gather(table, graph->input("index", DType::Int64, {1}), 0)});
    program_ = engine::compile(*graph, *runtime_);
  }

  double look_up(int64_t index) const { return to_doubles(program_->run({Tensor({1}, std::vector{index})})[0])[0]; }

 private:
  std::shared_ptr<Runtime> runtime_ = open();
  std::shared_ptr<const Program> program_;
};

TEST_F(OpenClLookUp, AnIndexOutOfRangeIsAnErrorThatPasses) {
  EXPECT_THAT([&] { look_up(int64_t{1} << 32); }, FailsWith("embedding: index 4294967296 is out of range"));
  EXPECT_THAT([&] { look_up(-4); }, FailsWith("index -4 is out of range for an axis of size 3"));
  EXPECT_EQ(look_up(-3), 10);
}

TEST_F(OpenClLookUp, EachThreadGetsItsOwnResultsAndErrors) {
  std::vector<std::jthread> threads;
  for (const int64_t index : {0, 1, 2, 3}) {
    threads.emplace_back([this, index] {
      for (int turn = 0; turn < 50; ++turn) {
        if (index < 3) {
          EXPECT_EQ(look_up(index), 10 + index);
        } else {
          EXPECT_THROW(look_up(index), Error);
        }
      }
    });
  }
}

TEST_F(OpenClLookUp, AForkedChildIsRefusedAndDoesNotHang) {
  const pid_t child = fork();
  if (child == 0) _exit(::testing::Value([&] { look_up(0); }, FailsWith("forked")) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(OpenClPointwise, ASumDoesNotDependOnItsAddress) {
  constexpr int64_t kSize = 1003;
  const GraphPtr graph = engine::new_graph();
  const Value twice = graph->input("x", DType::Float32, {2 * kSize});
  graph->set_outputs({sum(abs(slice(twice, 0, 0, kSize)), {0}), sum(abs(slice(twice, 0, kSize, kSize)), {0})});
  Tensor x = random_tensor({2 * kSize}, 1);
  std::ranges::copy(x.values<float>().first(kSize), x.values<float>().begin() + kSize);
  const auto runtime = open();
  const std::vector<Tensor> sums = engine::compile(*graph, *runtime)->run({x});
  EXPECT_EQ(to_doubles(sums[0]), to_doubles(sums[1]));
}

TEST(OpenClPointwise, IndependentOperationsRunTogether) {
  const auto runtime = open();
  Device& device = runtime->device();
  // Whole numbers, whose sums are exact. Each vector is followed by the place of its sum, and some are not aligned.
  const std::vector<int64_t> sizes = {7, 2100, 64, 2, 301};
  std::vector<float> want;
  std::vector<float> initial;
  const BufferPtr buffer =
      device.allocate(std::accumulate(sizes.begin(), sizes.end(), std::ssize(sizes)) * sizeof(float));
  const GraphPtr graph = engine::new_graph();
  Values results;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  std::vector<InPlace> in_place;
  for (const int64_t size : sizes) {
    const Value tripled = graph->input(std::to_string(size), DType::Float32, {size}) * 3;
    in_place.push_back({outputs.size(), inputs.size()});
    results.insert(results.end(), {tripled, sum(tripled, {0})});
    outputs.push_back(inputs.emplace_back(Address{buffer.get(), initial.size() * sizeof(float)}));
    for (int64_t i = 0; i < size; ++i) want.push_back(3 * initial.emplace_back(static_cast<float>(i)));
    outputs.push_back({buffer.get(), initial.size() * sizeof(float)});
    initial.push_back(NAN);
    want.push_back(static_cast<float>(size * (size - 1)) * 1.5F);
  }
  graph->set_outputs(results);
  const GraphPtr fused = engine::fuse_for(*graph, device);
  const GraphSchedule schedule = make_schedule(*fused, device, in_place);
  const auto kernel = JointKernel::compile(schedule, inputs, outputs, device);
  ASSERT_NE(kernel, nullptr);
  device.write({buffer.get()}, initial.data(), buffer->bytes());
  kernel->run(nullptr);
  EXPECT_EQ(to_doubles(runtime->download({buffer.get()}, {DType::Float32, {std::ssize(want)}})),
            std::vector<double>(want.begin(), want.end()));

  // Now one reads what another writes.
  inputs[3] = outputs[0];
  EXPECT_EQ(JointKernel::compile(schedule, inputs, outputs, device), nullptr);
}

TEST(OpenClDevice, IsListedUnderTheNameThatOpensIt) {
  ASSERT_GE(devices().size(), 2);
  EXPECT_EQ(open(devices()[1].name)->device().name(), "opencl:0");
}

TEST(OpenClDevice, RefusesOtherNames) {
  for (const char* name :
       {"opencl:99", "opencl:", "opencl:-1", "opencl:0x", "opencl0", "opencl:99999999999999999999", "gpu"}) {
    EXPECT_THAT([&] { open(name); }, FailsWith("`burnish devices` lists them")) << name;
  }
}

TEST(OpenClDevice, SaysWhenItIsFull) {
  const auto runtime = open();
  Device& device = runtime->device();
  EXPECT_THAT([&] { device.allocate(device.largest_buffer() + 1); }, FailsWith("out of memory"));
}

TEST(OpenClDevice, RefusesTensorsPastItsIndexRange) {
  const GraphPtr graph = engine::new_graph();
  graph->set_outputs({exp(graph->input("x", DType::Float32, {1 << 16, 1 << 15}))});
  EXPECT_THAT([&] { engine::compile(*graph, *open()); }, FailsWith("2^30"));
}

}  // namespace
}  // namespace burnish::testing
