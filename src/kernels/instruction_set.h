#pragma once

#include <string>

namespace burnish::kernels {

/// The name of the instruction set that kernels use now, such as "AVX2".
std::string instruction_set();

}  // namespace burnish::kernels
