#pragma once

#include "base/thread_pool.h"

namespace burnish {

/// While the function of a HostCall runs: the threads of the device that called it.
inline thread_local ThreadPool* host_call_pool = nullptr;

}  // namespace burnish
