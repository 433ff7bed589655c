// A Formula's instructions as OpenCL C.
#pragma once

#include <array>
#include <string>

#include "base/scalar_function.h"

namespace burnish::opencl {

/// The value of any instruction but a Literal. `from` is the type of its last operand.
std::string expression(const Formula::Instruction& instruction, DType from, const std::array<std::string, 3>& operands);

}  // namespace burnish::opencl
