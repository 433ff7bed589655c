// The OpenCL device under drivers that refuse launches, end kernels or offer too little. The functions here stand in
// for the loader's, and play such drivers on top of the real one.
#include <cstdlib>
#include <cstring>

#include "engine/compile.h"
#include "graph/ops.h"
#include "support/opencl_loader.h"
#include "support/reference.h"
#include "support/tensors.h"

using burnish::testing::hand_on;

namespace {

// From CL/cl.h and CL/cl_ext.h, which the tests do without.
constexpr unsigned kFloatConfig = 0x101B;
constexpr unsigned kAvailable = 0x1027;
constexpr unsigned kCompilerAvailable = 0x1028;
constexpr unsigned kProfile = 0x102E;
constexpr unsigned kVersion = 0x102F;
constexpr unsigned kExtensions = 0x1030;
constexpr unsigned kLanguageVersion = 0x103D;
constexpr unsigned kFunctionName = 0x1190;
constexpr unsigned kHasWatchdog = 0x4005;
constexpr int kAllocationFailure = -4;
constexpr int kOutOfResources = -5;
constexpr int kOutOfHostMemory = -6;
constexpr int kInvalidQueue = -36;

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string text(const char* words) { return {words, std::strlen(words) + 1}; }

/// The real device, but for some answers.
struct Disguise {
  std::map<unsigned, std::string> answers;
  /// Null if it is usable.
  const char* defect;
};

/// The order in which the driver lists them. Each usable one has a queue of its own, and remembers its own limits.
std::vector<Disguise> disguises = {
    {{{kVersion, text("OpenCL 1.1 Mesa 22.3")}}, "it has \"OpenCL 1.1 Mesa 22.3\", and 1.2 is needed"},
    {{{kLanguageVersion, text("OpenCL C 1.1 ")}}, "it has \"OpenCL C 1.1 \", and 1.2 is needed"},
    {{{kProfile, text("EMBEDDED_PROFILE")}, {kExtensions, text("cl_khr_int64_base_atomics")}}, "64-bit integers"},
    {{{kProfile, text("EMBEDDED_PROFILE")}, {kExtensions, text("cles_khr_int64")}, {kFloatConfig, bytes_of(4UL)}},
     "infinity and NaN"},
    {{{kAvailable, bytes_of(0)}}, "not available"},
    {{{kCompilerAvailable, bytes_of(0)}}, "no compiler"},
    {{{kProfile, text("EMBEDDED_PROFILE")}, {kExtensions, text("cl_khr_fp16 cles_khr_int64")}}, nullptr},
    {{{kVersion, text("OpenCL 3.0 CUDA")},
      {kExtensions, text("cl_nv_device_attribute_query")},
      {kHasWatchdog, bytes_of(1)}},
     nullptr}};
constexpr size_t kUsable = 2;

void* real_device = nullptr;

struct Driver {
  /// It refuses to start `kernel` in a group above `largest_group`, with the error `refusal`.
  std::string kernel;
  size_t largest_group = 0;
  int refusal = kOutOfResources;
  int refusals_left = 1000;
  /// If not 0, what a wait returns.
  int wait_status = 0;
  /// Of the launches of `kernel`, refused or not.
  std::vector<size_t> groups;
} driver;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): OpenCL's names
extern "C" {

int clGetPlatformIDs(unsigned room, void** platforms, unsigned* count) {
  if (count != nullptr) *count = 1;
  return room > 0 ? hand_on<int>(__func__, 1U, platforms, nullptr) : 0;
}

int clGetDeviceIDs(void* platform, uint64_t type, unsigned room, void** devices, unsigned* count) {
  if (count != nullptr) *count = disguises.size();
  for (unsigned i = 0; i < room; ++i) devices[i] = &disguises[i];
  return hand_on<int>(__func__, platform, type, 1U, &real_device, nullptr);
}

int clGetDeviceInfo(const Disguise* device, unsigned name, size_t room, void* value, size_t* bytes) {
  const auto answer = device->answers.find(name);
  if (answer == device->answers.end()) return hand_on<int>(__func__, real_device, name, room, value, bytes);
  if (bytes != nullptr) *bytes = answer->second.size();
  if (value != nullptr) answer->second.copy(static_cast<char*>(value), room);
  return 0;
}

void* clCreateContext(const void* properties, unsigned, void*, void* notify, void* data, int* status) {
  return hand_on<void*>(__func__, properties, 1U, &real_device, notify, data, status);
}

void* clCreateCommandQueue(void* context, void*, uint64_t properties, int* status) {
  return hand_on<void*>(__func__, context, real_device, properties, status);
}

void* clCreateProgramWithBinary(void* context, unsigned, void*, const size_t* sizes, void* binaries, int* statuses,
                                int* status) {
  return hand_on<void*>(__func__, context, 1U, &real_device, sizes, binaries, statuses, status);
}

int clBuildProgram(void* program, unsigned, void*, const char* options, void* notify, void* data) {
  return hand_on<int>(__func__, program, 1U, &real_device, options, notify, data);
}

int clGetKernelWorkGroupInfo(void* kernel, void*, unsigned name, size_t room, void* value, size_t* bytes) {
  return hand_on<int>(__func__, kernel, real_device, name, room, value, bytes);
}

int clEnqueueNDRangeKernel(void* queue, void* kernel, unsigned axes, const size_t* offset, const size_t* items,
                           const size_t* group, unsigned event_count, const void* events, void* event) {
  char name[64] = {};
  hand_on<int>("clGetKernelInfo", kernel, kFunctionName, sizeof name, &name, nullptr);
  if (name == driver.kernel) {
    driver.groups.push_back(*group);
    if (*group > driver.largest_group && driver.refusals_left-- > 0) return driver.refusal;
  }
  return hand_on<int>(__func__, queue, kernel, axes, offset, items, group, event_count, events, event);
}

int clFinish(void* queue) {
  const int status = hand_on<int>(__func__, queue);
  return driver.wait_status != 0 ? driver.wait_status : status;
}
}
// NOLINTEND(readability-identifier-naming)

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class OpenClDriver : public ::testing::Test {
 protected:
  OpenClDriver() {
    setenv("BURNISH_OPENCL_STYLE", "desktop", 1);
    setenv("BURNISH_OPENCL_TILES", "32x32x4/4x4", 1);
    driver = {};
  }

  /// Compiles and runs a function of one input, and compares it with the reference.
  static void check(const Shape& shape, Value (*function)(Value), const std::string& device = "opencl") {
    const GraphPtr graph = engine::new_graph();
    graph->set_outputs({function(graph->input("x", DType::Float32, shape))});
    const std::vector<Tensor> feeds = {random_tensor(shape, 1)};
    const Tensor want = reference_run(*graph, feeds)[0];
    const auto runtime = engine::open_runtime({.device = device});
    EXPECT_TRUE(is_close(engine::compile(*graph, *runtime)->run(feeds)[0], want, 1e-5));
  }

  static void exponentiate(const std::string& device = "opencl") {
    check(
        {1000}, [](Value x) { return exp(x); }, device);
  }
};

TEST_F(OpenClDriver, AnUnfitDeviceIsListedLastAndRefusedWithItsReason) {
  const std::vector<DeviceInfo> listed = devices();
  ASSERT_EQ(listed.size(), 1 + disguises.size());
  for (size_t i = 0; i < kUsable; ++i) EXPECT_THAT(listed[1 + i].description, ::testing::Not(HasSubstr("unusable")));
  for (size_t i = 0; i < disguises.size() - kUsable; ++i) {
    const DeviceInfo& device = listed[1 + kUsable + i];
    EXPECT_THAT(device.description, HasSubstr(disguises[i].defect));
    EXPECT_THAT([&] { engine::open_runtime({.device = device.name}); }, FailsWith(disguises[i].defect));
  }
}

TEST_F(OpenClDriver, RanksSpreadOverTheUsableDevices) {
  setenv("OMPI_COMM_WORLD_LOCAL_RANK", "3", 1);
  EXPECT_EQ(engine::open_runtime({.device = "opencl"})->device().name(), "opencl:1");
  unsetenv("OMPI_COMM_WORLD_LOCAL_RANK");
}

TEST_F(OpenClDriver, ARefusedGroupIsHalvedAndRemembered) {
  const auto negate = [](Value x) { return -x; };
  driver = {.kernel = "pointwise", .largest_group = 20};
  check({1000}, negate);
  EXPECT_THAT(std::exchange(driver.groups, {}), ElementsAre(64, 64, 32, 16));
  check({1000}, negate);
  EXPECT_THAT(driver.groups, ElementsAre(16));
}

TEST_F(OpenClDriver, ARefusalThatPassesLowersNothing) {
  driver = {.kernel = "pointwise", .refusals_left = 1};
  exponentiate();
  exponentiate();
  EXPECT_THAT(driver.groups, ElementsAre(64, 64, 64));
}

TEST_F(OpenClDriver, AKernelThatStartsInNoGroupIsNamed) {
  driver = {.kernel = "pointwise"};
  EXPECT_THAT([] { exponentiate(); }, FailsWith("the kernel pointwise in a group of any size"));
  driver = {.kernel = "pointwise", .largest_group = 64};
  exponentiate();
  EXPECT_THAT(driver.groups, ElementsAre(64));
}

TEST_F(OpenClDriver, ATeamIsNeverHalved) {
  driver = {.kernel = "softmax", .largest_group = 32};
  EXPECT_THAT(
      [] {
        check({3, 300}, [](Value x) { return softmax(x, -1); });
      },
      FailsWith("too few registers or too little local memory to run the kernel softmax in groups of 64"));
  EXPECT_THAT(driver.groups, ::testing::Each(64));
}

TEST_F(OpenClDriver, AGemmTakesASmallerBlockIfItsOwnIsRefused) {
  const auto square = [](Value x) { return matmul(x, x); };
  driver = {.kernel = "multiply_blocks", .largest_group = 32};
  check({40, 40}, square);
  EXPECT_THAT(std::exchange(driver.groups, {}), ElementsAre(64, 64, 16, 16));
  check({40, 40}, square);
  EXPECT_THAT(driver.groups, ElementsAre(16));
}

TEST_F(OpenClDriver, AttentionDoesWithoutTilesIfTheyAreRefused) {
  if (std::getenv("BURNISH_SLOW_TESTS") == nullptr) GTEST_SKIP() << "set BURNISH_SLOW_TESTS to run it";
  driver = {.kernel = "attend", .largest_group = 64};
  check({1, 9, 2, 4}, [](Value x) { return x.graph().add(Op::Attention, AttentionAttrs{}, {x, x, x, Value()})[0]; });
  EXPECT_THAT(driver.groups, ElementsAre(128, 128));
}

TEST_F(OpenClDriver, ALackOfMemoryIsNotRetried) {
  driver = {.kernel = "pointwise", .refusal = kAllocationFailure};
  EXPECT_THAT([] { exponentiate(); }, FailsWith("the device is out of memory"));
  EXPECT_THAT(driver.groups, ElementsAre(64));
  driver.refusal = kOutOfHostMemory;
  EXPECT_THAT([] { exponentiate(); }, FailsWith("the host is out of memory"));
}

TEST_F(OpenClDriver, AnEndedKernelIsNotTakenForTooLargeAGroup) {
  for (const int status : {kOutOfResources, kInvalidQueue}) {
    driver = {.kernel = "pointwise", .wait_status = status};
    EXPECT_THAT([] { exponentiate("opencl:0"); }, FailsWith("a kernel faulted, took too long"));
    EXPECT_THAT([] { exponentiate("opencl:1"); }, FailsWith("watchdog"));
    EXPECT_THAT(driver.groups, ElementsAre(64, 64));
    driver = {.wait_status = status};
    EXPECT_THAT([] { exponentiate("opencl:1"); }, FailsWith("watchdog"));
  }
}

}  // namespace
}  // namespace burnish::testing
