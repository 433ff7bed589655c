#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/parse.h"
#include "base/thread_pool.h"
#include "cpu/cpu_device.h"
#include "cpu/gemm.h"
#include "engine/compile.h"
#include "engine/modules.h"
#include "kernels/instruction_set.h"
#include "opencl/module.h"

namespace burnish {
namespace {

const opencl::Module& opencl_module() {
  void* entry =
      engine::load_module("opencl", "burnish_opencl_module",
                          "install OpenCL (ocl-icd-libopencl1 and your GPU's driver), or use the device \"cpu\"");
  return *reinterpret_cast<decltype(&burnish_opencl_module)>(entry)();
}

/// Which of its machine's ranks this process is, as Open MPI, MPICH or Slurm says. 0 without a launcher.
size_t rank_on_machine() {
  for (const char* variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* rank = std::getenv(variable)) return std::strtoul(rank, nullptr, 10);
  }
  return 0;
}

/// The N of "opencl:N". Without a number, the ranks of a machine take its devices in turn.
size_t opencl_index(const std::string& name) {
  constexpr std::string_view kPrefix = "opencl:";
  if (name == "opencl") return rank_on_machine() % std::max<size_t>(opencl_module().count_preferred(), 1);
  if (name.starts_with(kPrefix)) {
    if (const std::optional<size_t> index = parse_as<size_t>(name.substr(kPrefix.size()))) return *index;
  }
  fail("there is no device \"{}\"; give cpu, opencl or opencl:N, as `burnish devices` lists them", name);
}

}  // namespace

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> found = {
      {"cpu", fmt::format("{} threads, {}", available_cores(), kernels::instruction_set())}};
  const opencl::Module* module = nullptr;
  try {
    module = &opencl_module();
  } catch (const Error&) {
    return found;  // A system without OpenCL. Asking for the device says why.
  }
  for (std::string& description : module->describe_devices()) {
    found.push_back({fmt::format("opencl:{}", found.size() - 1), std::move(description)});
  }
  return found;
}

std::shared_ptr<Runtime> engine::open_runtime(const ComputeOptions& options) {
  if (options.device == "cpu") {
    if (options.precision == Precision::BFloat16 && !cpu::has_bf16_hardware()) {
      warn("this processor has no bf16 instructions (AVX512-BF16), so this computes in float32");
    }
    return std::make_shared<Runtime>(cpu::make_device(options.threads, options.precision));
  }
  const size_t index = opencl_index(options.device);
  auto runtime = std::make_shared<Runtime>(opencl_module().open_device(index));
  if (options.precision == Precision::BFloat16) warn("OpenCL devices have no bf16 here, so this computes in float32");
  return runtime;
}

}  // namespace burnish
