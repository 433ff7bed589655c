#pragma once

#include <cstddef>
#include <optional>

namespace burnish {

/// The tightest limits on this process's cgroup and its ancestors, under version 1 or 2.
std::optional<double> cgroup_cpu_quota();
std::optional<std::size_t> cgroup_memory_limit();

}  // namespace burnish
