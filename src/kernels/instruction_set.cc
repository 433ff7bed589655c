#include "kernels/instruction_set.h"

#include "kernels/simd.h"

#include <hwy/targets.h>

namespace burnish::kernels {

std::string instruction_set() {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(usable & -usable);  // Highway gives its best targets the lowest bits
}

}  // namespace burnish::kernels
