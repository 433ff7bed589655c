#include "base/error.h"
#include "base/thread_pool.h"
#include "cpu/cpu_device.h"
#include "engine/compile.h"
#include "kernels/instruction_set.h"

namespace burnish {

std::vector<DeviceInfo> devices() {
  return {{"cpu", fmt::format("{} threads, {}", available_cores(), kernels::instruction_set())}};
}

std::shared_ptr<Runtime> engine::open_runtime(const ComputeOptions& options) {
  require(options.device == "cpu", "there is no device \"{}\"; `burnish devices` lists them", options.device);
  return std::make_shared<Runtime>(cpu::make_device(options.threads, options.precision));
}

}  // namespace burnish
