// What a step must do at the least, for profiles.
#pragma once

#include "runtime/device.h"

namespace burnish {

/// The multiplications and additions of a product by the direct algorithm; 0 for steps that only stream memory.
double count_flops(const Step& step);
/// The size of the operands, each distinct element once.
double count_bytes(const Step& step);

}  // namespace burnish
