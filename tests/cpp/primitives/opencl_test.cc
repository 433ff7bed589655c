// What the OpenCL device does beside computing.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "engine/compile.h"
#include "graph/ops.h"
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
