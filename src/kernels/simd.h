// The instruction sets that kernels are compiled for. Include this before any header of Highway.
#pragma once

// AVX-512, AVX2 and NEON, and one portable fallback: each further target costs as much build time again.
// Highway's later versions add targets, so this names those that stay.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_SCALAR))
// Otherwise the fallback would depend on the compiler's version.
#define HWY_BROKEN_EMU128 1

// Every 64-bit Arm has NEON, so it is the only target there. Highway's dispatch would give it only to processors that
// also have AES, as a Raspberry Pi 4 does not; this macro is its one switch that turns dispatch off altogether.
#ifdef __aarch64__
#define TOOLCHAIN_MISS_SYS_AUXV_H
// Later versions would take a target of another name, for processors without AES. No kernel uses AES.
#define HWY_BASELINE_TARGETS HWY_NEON
#endif
