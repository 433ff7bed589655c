#pragma once

#include <string>

#include "opencl/driver.h"

namespace burnish::opencl {

using OwnedProgram = Owned<cl_program, clReleaseProgram>;

/// Builds `source`, or loads what an earlier process built from the user's cache folder. A cache that is damaged or
/// cannot be written costs only time. Throws Error with the compiler's first messages.
OwnedProgram build_program(cl_context context, const Hardware& hardware, const std::string& source);

}  // namespace burnish::opencl
