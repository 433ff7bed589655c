#include "kernels/instruction_set.h"

#include "kernels/simd.h"

#include <hwy/targets.h>

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace burnish::kernels {
namespace {

// Lets a machine with AVX-512 time the AVX2 kernels. Not by DisableTargets: in Highway 1.0.3, each later call of
// SupportedTargets would switch the dispatch back to AVX-512.
[[gnu::constructor]] void honour_instruction_set_limit() {
  if (std::getenv("BURNISH_NO_AVX512") == nullptr) return;
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~HWY_AVX3);
}

bool allows_dot_product = std::getenv("BURNISH_NO_VNNI") == nullptr;

/// Which of the extensions the processor has. Asking it is slow in a virtual machine.
struct DotProducts {
  DotProducts() {
#if defined(__x86_64__)
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0) return;
    targets |= (c >> 11 & 1) != 0 ? HWY_AVX3 : 0;
    if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a >> 4 & 1) != 0) targets |= HWY_AVX2;
#elif defined(__aarch64__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) targets = HWY_NEON;
#endif
  }
  int64_t targets = 0;
};

}  // namespace

bool has_integer_dot_product(int64_t target) {
  static const DotProducts found;
  return allows_dot_product && (found.targets & target) != 0;
}

void allow_integer_dot_product(bool allowed) { allows_dot_product = allowed; }

std::string instruction_set() {
  const int64_t usable = HWY_SUPPORTED_TARGETS & HWY_TARGETS;
  return hwy::TargetName(usable & -usable);  // Highway gives its best targets the lowest bits
}

}  // namespace burnish::kernels
