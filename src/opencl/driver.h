// OpenCL's C interface, with errors as exceptions and objects that release themselves.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace burnish::opencl {

/// Throws Error unless `status` is success. `action` completes "OpenCL could not ...".
void check(cl_int status, const char* action);

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};

template <typename Object, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Object>, Releaser<release>>;

/// How kernels divide their work.
enum class Style {
  /// Few work-items, each with long loops over wide vectors.
  Cpu,
  /// Many work-items. Local memory is no faster than the cache, as on Mali, so products do without it.
  Mobile,
  /// Many work-items, and products staged in local memory.
  Desktop,
};

/// A device as it reports itself.
struct Hardware {
  cl_platform_id platform;
  cl_device_id id;
  std::string description;
  /// Why the kernels cannot run on it. If this is not empty, the fields below are not filled in.
  std::string defect;
  /// Changes with anything that could change a compiled program.
  std::string identity;
  Style style;
  int compute_units;
  int vector_width;
  size_t largest_group;
  size_t local_memory;
  size_t memory;
  size_t largest_buffer;
  size_t alignment;
  size_t argument_bytes;
  bool has_doubles;
  bool divides_exactly;
  bool is_gpu;
  /// Whether the driver says that it ends kernels that take too long. Only NVIDIA's tells.
  bool has_watchdog;
  /// Of the process in which its driver started.
  int fork_generation;
};

/// The devices of all platforms: GPUs first, and those with a defect last.
std::vector<Hardware> find_hardware();

}  // namespace burnish::opencl
