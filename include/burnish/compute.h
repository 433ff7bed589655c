#pragma once

#include <string>
#include <vector>

namespace burnish {

enum class Precision {
  Float32,
  /// Matrix products round their operands to bfloat16. Without hardware for it: a warning, then float32.
  BFloat16,
};

/// Where and how the arithmetic is done.
struct ComputeOptions {
  /// 0 means the cores that this process may use, its cgroup's quota included.
  int threads = 0;
  /// "cpu", "opencl" or "opencl:N".
  std::string device = "cpu";
  Precision precision = Precision::Float32;
};

struct DeviceInfo {
  /// What `ComputeOptions::device` takes.
  std::string name;
  std::string description;
};

std::vector<DeviceInfo> devices();

/// Receives the library's warnings, which otherwise go to stderr. nullptr restores that.
void set_warning_handler(void (*handler)(const std::string& message));

}  // namespace burnish
