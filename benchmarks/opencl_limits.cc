// The most that the first OpenCL device can do, as JSON: float32 multiply-adds on registers, and a copy.
//
//     build/bin/opencl_limits [FLOATS]
//
// No kernel of burnish takes part. The copy is of FLOATS, 100 million by default, and counts bytes read and written.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/stopwatch.h"
#include "opencl/driver.h"

namespace burnish::opencl {
namespace {

/// Sixteen sums that do not wait for each other hide the latency of a multiply-add. Each pass makes 256 of them for
/// each lane, so that counting the passes costs under 2%.
constexpr int kMultiplyAddsPerPass = 256;
constexpr const char* kSource = R"(
#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define DECLARE(i) Lanes sum##i = (float)(get_global_id(0) + i);
#define ADVANCE(i) sum##i = fma(sum##i, factor, term);
#define ADD(i) + sum##i
#define FOUR_TIMES(x) x x x x

kernel void multiply_add(global Lanes* y, float seed, int passes) {
  const Lanes factor = seed, term = 1 + seed;
  EACH(DECLARE)
  for (int pass = 0; pass < passes; ++pass) { FOUR_TIMES(FOUR_TIMES(EACH(ADVANCE))) }
  y[get_global_id(0)] = EACH(ADD);
}

kernel void copy(global const float4* x, global float4* y) { y[get_global_id(0)] = x[get_global_id(0)]; }
)";

class Probe {
 public:
  explicit Probe(const Hardware& hardware)
      : hardware_(hardware), group_(std::min<size_t>(hardware.largest_group, 128)) {
    cl_int status = CL_SUCCESS;
    context_.reset(clCreateContext(nullptr, 1, &hardware.id, nullptr, nullptr, &status));
    check(status, "create a context");
    queue_.reset(clCreateCommandQueue(context_.get(), hardware.id, 0, &status));
    check(status, "create a queue");
    const char* source = kSource;
    program_.reset(clCreateProgramWithSource(context_.get(), 1, &source, nullptr, &status));
    check(status, "create a program");
    if (!hardware.is_gpu) {
      check(clGetDeviceInfo(hardware.id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, sizeof lanes_, &lanes_, nullptr),
            "describe a device");
    }
    const std::string options = lanes_ == 1 ? "-DLanes=float" : fmt::format("-DLanes=float{}", lanes_);
    check(clBuildProgram(program_.get(), 1, &hardware.id, options.c_str(), nullptr, nullptr), "build a program");
  }

  double flops_per_second() {
    const size_t items = hardware_.compute_units * group_ * (hardware_.is_gpu ? 256 : 16);
    const int passes = 128;
    const Memory y = zeros(items * lanes_);
    const Function function = kernel("multiply_add", y.get(), 0.5F, passes);
    return 2. * kMultiplyAddsPerPass * passes * lanes_ * static_cast<double>(items) /
           best_seconds([&] { launch(function, items); });
  }

  /// By the driver's own copy or by a kernel, whichever is faster.
  double bytes_per_second(size_t floats) {
    const size_t items = std::max<size_t>(floats / 4 / group_, 1) * group_;
    const size_t bytes = items * 4 * sizeof(float);
    const Memory x = zeros(4 * items);
    const Memory y = zeros(4 * items);
    const Function function = kernel("copy", x.get(), y.get());
    const double by_driver = best_seconds(
        [&] { check(clEnqueueCopyBuffer(queue_.get(), x.get(), y.get(), 0, 0, bytes, 0, nullptr, nullptr), "copy"); });
    return 2 * static_cast<double>(bytes) / std::min(by_driver, best_seconds([&] { launch(function, items); }));
  }

 private:
  using Memory = Owned<cl_mem, clReleaseMemObject>;
  using Function = Owned<cl_kernel, clReleaseKernel>;

  Memory zeros(size_t floats) {
    std::vector<float> values(floats);
    cl_int status = CL_SUCCESS;
    Memory memory(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, floats * sizeof(float),
                                 values.data(), &status));
    check(status, "allocate a buffer");
    return memory;
  }

  template <typename... Arguments>
  Function kernel(const char* name, Arguments... arguments) {
    cl_int status = CL_SUCCESS;
    Function function(clCreateKernel(program_.get(), name, &status));
    check(status, "create a kernel");
    cl_uint index = 0;
    (check(clSetKernelArg(function.get(), index++, sizeof(Arguments), &arguments), "set an argument"), ...);
    return function;
  }

  void launch(const Function& function, size_t items) {
    check(clEnqueueNDRangeKernel(queue_.get(), function.get(), 1, nullptr, &items, &group_, 0, nullptr, nullptr),
          "launch a kernel");
  }

  /// Ten launches share one wait. The rounds last long enough for an idle card to raise its clock.
  double best_seconds(FunctionRef<void()> start) {
    constexpr int kLaunches = 10;
    double best = HUGE_VAL;
    const Stopwatch whole;
    for (int round = 0; round < 2 || whole.seconds() < 0.5; ++round) {
      const Stopwatch stopwatch;
      for (int i = 0; i < kLaunches; ++i) start();
      check(clFinish(queue_.get()), "finish its work");
      best = std::min(best, stopwatch.seconds() / kLaunches);
    }
    return best;
  }

  const Hardware& hardware_;
  cl_uint lanes_ = 1;
  size_t group_;
  Owned<cl_context, clReleaseContext> context_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  Owned<cl_program, clReleaseProgram> program_;
};

void print_limits(size_t floats) {
  const std::vector<Hardware> found = find_hardware();
  require(!found.empty() && found.front().defect.empty(), "there is no usable OpenCL device");
  Probe probe(found.front());
  const double flops = probe.flops_per_second();
  fmt::print("{{\"flops_per_second\": {}, \"bytes_per_second\": {}}}\n", flops, probe.bytes_per_second(floats));
}

}  // namespace
}  // namespace burnish::opencl

int main(int argc, char** argv) try {
  burnish::opencl::print_limits(argc > 1 ? std::atoll(argv[1]) : 100'000'000);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
