// The instruction sets that kernels are compiled for. Include this before any header of Highway.
#pragma once

// AVX-512, AVX2 and NEON, and one portable fallback: each further target costs as much build time again.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// Every 64-bit Arm has NEON, so it is the only target there. Highway's dispatch would give it only to processors that
// also have AES, as a Raspberry Pi 4 does not; this macro is its one switch that turns dispatch off altogether.
#ifdef __aarch64__
#define TOOLCHAIN_MISS_SYS_AUXV_H
#endif
