#pragma once

#include "cpu/operations.h"
#include "kernels/stream/depthwise.h"

namespace burnish::cpu {

/// The filters in that slot as the kernel wants them. Null unless they are constant.
BufferPtr packed_filters(const Request& request, size_t slot, const kernels::Depthwise& kernel);

}  // namespace burnish::cpu
