// What libburnish_opencl.so offers. Nothing here needs OpenCL's headers or its library.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace burnish::opencl {

struct Module {
  /// One description for each device, GPUs first and unusable devices last.
  std::vector<std::string> (*describe_devices)();
  /// How many devices, from the first on, the ranks of a machine spread over: the GPUs, or without any, all usable
  /// ones.
  size_t (*count_preferred)();
  /// Throws Error if there is no such device, or it is unusable.
  std::shared_ptr<Device> (*open_device)(size_t index);
};

}  // namespace burnish::opencl

extern "C" const burnish::opencl::Module* burnish_opencl_module();
