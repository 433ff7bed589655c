#include "opencl/driver.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/fork_safe_mutex.h"

namespace burnish::opencl {
namespace {

template <typename T>
T device_number(cl_device_id device, cl_device_info name) {
  T value{};
  clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

template <typename Object, typename Query>
std::string text_of(Query query, Object object, cl_uint name) {
  size_t size = 0;
  query(object, name, 0, nullptr, &size);
  std::string text(size, '\0');
  query(object, name, size, text.data(), nullptr);
  return text.c_str();
}

/// A device may be of several types, such as also the default one.
bool has_type(cl_device_id device, cl_device_type type) {
  return (device_number<cl_device_type>(device, CL_DEVICE_TYPE) & type) != 0;
}

bool is_gpu(cl_device_id device) { return has_type(device, CL_DEVICE_TYPE_GPU); }

bool has_extension(cl_device_id device, const std::string& name) {
  return (' ' + text_of(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS) + ' ').find(' ' + name + ' ') !=
         std::string::npos;
}

/// Of a text such as "OpenCL 3.0 CUDA" or "OpenCL C 1.2".
std::pair<int, int> version_in(const std::string& text) {
  std::istringstream digits(text.substr(std::min(text.find_first_of("0123456789"), text.size())));
  std::pair<int, int> version;
  char point = 0;
  digits >> version.first >> point >> version.second;
  return version;
}

std::string defect_of(cl_device_id device) {
  if (!device_number<cl_bool>(device, CL_DEVICE_AVAILABLE)) return "its driver says that it is not available";
  if (!device_number<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE)) return "its driver has no compiler";
  for (const cl_device_info name : {CL_DEVICE_VERSION, CL_DEVICE_OPENCL_C_VERSION}) {
    const std::string version = text_of(clGetDeviceInfo, device, name);
    if (version_in(version) < std::pair(1, 2)) return fmt::format("it has \"{}\", and 1.2 is needed", version);
  }
  // The full profile promises both of these.
  if (text_of(clGetDeviceInfo, device, CL_DEVICE_PROFILE) != "EMBEDDED_PROFILE") return {};
  if (!has_extension(device, "cles_khr_int64")) return "its embedded profile lacks 64-bit integers (cles_khr_int64)";
  if ((device_number<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_INF_NAN) == 0)
    return "its embedded profile lacks infinity and NaN";
  return {};
}

bool has_watchdog(cl_device_id device) {
  constexpr cl_device_info kKernelExecTimeoutNv = 0x4005;
  return has_extension(device, "cl_nv_device_attribute_query") && device_number<cl_bool>(device, kKernelExecTimeoutNv);
}

/// Kernels have one axis, whose own limit may be the lower one.
size_t largest_group(cl_device_id device) {
  std::vector<size_t> by_axis(std::max(device_number<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 1U));
  check(
      clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, by_axis.size() * sizeof(size_t), by_axis.data(), nullptr),
      "describe a device");
  return std::min(by_axis.front(), device_number<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
}

Style style_for(cl_device_id device) {
  constexpr size_t kBlockThreads = 128;
  constexpr cl_ulong kBlockBytes = 32 << 10;
  const bool fits_blocks = largest_group(device) >= kBlockThreads &&
                           device_number<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) >= kBlockBytes;
  if (const char* variable = std::getenv("BURNISH_OPENCL_STYLE"); variable != nullptr && *variable != '\0') {
    const std::string name = variable;
    require(name == "cpu" || name == "mobile" || name == "desktop",
            "BURNISH_OPENCL_STYLE is \"{}\"; unset it, or set it to cpu, mobile or desktop", name);
    return name == "cpu" ? Style::Cpu : name == "desktop" && fits_blocks ? Style::Desktop : Style::Mobile;
  }
  if (has_type(device, CL_DEVICE_TYPE_CPU) && !is_gpu(device)) return Style::Cpu;
  const bool has_local_memory = device_number<cl_device_local_mem_type>(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  return has_local_memory && fits_blocks ? Style::Desktop : Style::Mobile;
}

Hardware inspect_device(cl_platform_id platform, cl_device_id id) {
  const auto text = [id](cl_device_info name) { return text_of(clGetDeviceInfo, id, name); };
  const auto units = device_number<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  const auto memory = device_number<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  std::string description =
      fmt::format("{} ({}, {} compute units, {:.1f} GB, {})", text(CL_DEVICE_NAME), is_gpu(id) ? "GPU" : "not a GPU",
                  units, static_cast<double>(memory) / 1e9, text_of(clGetPlatformInfo, platform, CL_PLATFORM_NAME));
  if (std::string defect = defect_of(id); !defect.empty())
    return {.platform = platform, .id = id, .description = std::move(description), .defect = std::move(defect)};
  const auto floats = device_number<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG);
  const Style style = style_for(id);
  const auto native_width = device_number<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  return {.platform = platform,
          .id = id,
          .description = std::move(description),
          .identity =
              fmt::format("{}\n{}\n{}\n{}\n{}", text(CL_DEVICE_VENDOR), text(CL_DEVICE_NAME), text(CL_DEVICE_VERSION),
                          text(CL_DRIVER_VERSION), text_of(clGetPlatformInfo, platform, CL_PLATFORM_VERSION)),
          .style = style,
          .compute_units = static_cast<int>(std::max(units, 1U)),
          .vector_width = style == Style::Cpu ? static_cast<int>(std::clamp(native_width, 4U, 16U)) : 4,
          .largest_group = largest_group(id),
          .local_memory = device_number<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE),
          .memory = memory,
          .largest_buffer = device_number<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          .alignment = std::max<size_t>(device_number<cl_uint>(id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 64),
          .argument_bytes = device_number<size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE),
          .has_doubles = has_extension(id, "cl_khr_fp64"),
          .divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
          .is_gpu = is_gpu(id),
          .has_watchdog = has_watchdog(id),
          .fork_generation = fork_generation()};
}

const char* advice_for(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory: use a smaller batch";
    case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory: use a smaller batch";
    case CL_OUT_OF_RESOURCES:
      return "the device is out of memory, or its driver has ended an earlier kernel: start the program again with a "
             "smaller batch";
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available: end the programs that hold it";
    default: return "update the device's driver";
  }
}

}  // namespace

void check(cl_int status, const char* action) {
  if (status == CL_SUCCESS) return;
  fail("OpenCL could not {} (error {}); {}, or use the device \"cpu\"", action, status, advice_for(status));
}

std::vector<Hardware> find_hardware() {
  // A system without platforms and a platform without devices both answer with an error and leave the count at 0.
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(clGetPlatformIDs(count, platforms.data(), nullptr), "list its platforms");
  std::vector<Hardware> found;
  for (cl_platform_id platform : platforms) {
    count = 0;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    std::vector<cl_device_id> devices(count);
    if (count > 0)
      check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr), "list its devices");
    for (cl_device_id id : devices) found.push_back(inspect_device(platform, id));
  }
  std::ranges::stable_sort(found, {}, [](const Hardware& one) { return std::pair(!one.defect.empty(), !one.is_gpu); });
  return found;
}

}  // namespace burnish::opencl
