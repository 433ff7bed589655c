#pragma once

#include "runtime/schedule.h"

namespace burnish {

/// A Scan for any device: its body is compiled once, and the host starts it for each iteration.
std::unique_ptr<Kernel> compile_scan(const Operation& operation, const GraphSchedule& body, const Sizes& sizes,
                                     Runtime& runtime);

}  // namespace burnish
