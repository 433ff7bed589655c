// Adds products of bytes or words to 32-bit sums. Include this after <hwy/foreach_target.h>.
#if defined(BURNISH_KERNELS_INT8_DOT_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_INT8_DOT_PRODUCTS_INL_H
#undef BURNISH_KERNELS_INT8_DOT_PRODUCTS_INL_H
#else
#define BURNISH_KERNELS_INT8_DOT_PRODUCTS_INL_H
#endif

#include "kernels/int8/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {

// The dot products are assembly, since their intrinsics cannot be inlined into code that is compiled without those
// extensions. It also keeps GCC from reordering the steps until it has to spill a sum.

#if HWY_TARGET <= HWY_AVX2

#if HWY_TARGET <= HWY_AVX3
#define BURNISH_VNNI(instruction) instruction " %2, %1, %0"
#else
#define BURNISH_VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#endif

struct DotBytes {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    asm volatile(BURNISH_VNNI("vpdpbusd") : "+v"(sum) : "v"(a), "v"(b));
  }
};

struct DotWords {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    asm volatile(BURNISH_VNNI("vpdpwssd") : "+v"(sum) : "v"(a), "v"(b));
  }
};

#undef BURNISH_VNNI

struct MultiplyWords {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    Sums products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  }
};

struct MultiplySmallBytes {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    // AVX2 has no register to spare for these.
    static constexpr Words kOnes = Words{} + 1;
    Sums products;
    asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum), "=&v"(products)
                 : "v"(a), "v"(b),
#if HWY_TARGET <= HWY_AVX3
                   "v"(kOnes)
#else
                   "m"(kOnes)
#endif
    );
  }
};

#elif HWY_TARGET == HWY_NEON

struct DotBytes {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    asm volatile(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  }
};

struct MultiplyWords {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    const auto x = as<int16x8_t>(a);
    const auto y = as<int16x8_t>(b);
    sum += as<Sums>(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
  }
};

using DotWords = MultiplyWords;
using MultiplySmallBytes = DotBytes;

#else

template <typename A, typename B>
struct PlainDot {
  static HWY_INLINE void add(Sums& sum, Sums a, Sums b) {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (size_t shift = 0; shift < 32; shift += 8 * sizeof(A)) {
        sum[lane] += static_cast<A>(a[lane] >> shift) * static_cast<B>(b[lane] >> shift);
      }
    }
  }
};

using DotBytes = PlainDot<uint8_t, int8_t>;
using MultiplySmallBytes = DotBytes;
using MultiplyWords = PlainDot<int16_t, int16_t>;
using DotWords = MultiplyWords;

#endif

}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
