#include "base/cgroup.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace burnish {
namespace {

namespace fs = std::filesystem;

// Lines of /proc/self/cgroup read "id:controllers:path", with no controllers under version 2.
std::vector<fs::path> cgroup_folders(const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(fs::path("/sys/fs/cgroup") / controllers);
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

std::optional<double> cgroup_cpu_quota() {
  std::optional<double> cores;
  for (const fs::path& folder : cgroup_folders("cpu")) {
    double quota = 0;
    double period = 0;
    // "max" and -1 both mean no limit.
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores.value_or(quota / period), quota / period);
  }
  return cores;
}

std::optional<std::size_t> cgroup_memory_limit() {
  std::optional<std::size_t> limit;
  for (const fs::path& folder : cgroup_folders("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::size_t bytes = 0; std::ifstream(folder / name) >> bytes) limit = std::min(limit.value_or(bytes), bytes);
    }
  }
  return limit;
}

}  // namespace burnish
