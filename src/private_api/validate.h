#pragma once

#include "burnish/optimizer.h"

namespace burnish {

/// Throws Error, naming the value, for what is wrong whatever the model. A Trainer checks that too.
void validate(const Optimizer& optimizer);

}  // namespace burnish
