// Attention by kernels/attention.cl, which never stores the scores.
#pragma once

#include "opencl/launch_list.h"

namespace burnish::opencl {

/// Both are false, having added no launch, where the style, the size of a head or the driver rules tiles out.
bool attend_in_tiles(LaunchBuilder& builder);
bool attend_grad_in_tiles(LaunchBuilder& builder);

}  // namespace burnish::opencl
