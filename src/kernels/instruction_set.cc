#include "kernels/instruction_set.h"

#include "kernels/simd.h"

#include <hwy/targets.h>

#include <cstdlib>

namespace burnish::kernels {
namespace {

// Lets a machine with AVX-512 time the AVX2 kernels. Not by DisableTargets: in Highway 1.0.3, each later call of
// SupportedTargets would switch the dispatch back to AVX-512.
[[gnu::constructor]] void honour_instruction_set_limit() {
  if (std::getenv("BURNISH_NO_AVX512") == nullptr) return;
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX3 | HWY_AVX3_DL));
}

}  // namespace

std::string instruction_set() {
  const int64_t usable = HWY_SUPPORTED_TARGETS & HWY_TARGETS;
  return hwy::TargetName(usable & -usable);  // Highway gives its best targets the lowest bits
}

}  // namespace burnish::kernels
