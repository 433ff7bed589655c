// GCC's default register allocator copies nearly every other accumulator to another register before the instruction.
#if !defined(__clang__)
#pragma GCC optimize("ira-algorithm=priority")
#endif

#include "kernels/dense/bf16.h"

#include <array>

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/bf16.cc"
#include <hwy/foreach_target.h>

#include "kernels/dense/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

#if HWY_TARGET == HWY_AVX3
/// Words of the two nearest bfloat16 numbers, ties to even.
HWY_INLINE Floats narrowed(Floats lower, Floats upper) {
  static constexpr auto kInterleaved = [] {
    std::array<uint16_t, 2 * kLanes> halves{};
    for (int i = 0; i < 2 * kLanes; ++i) halves[i] = i / 2 + i % 2 * kLanes;
    return halves;
  }();
  __m512i both;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(lower.raw), "v"(upper.raw));
  return hn::BitCast(FloatTag(), Words{_mm512_permutexvar_epi16(_mm512_loadu_si512(kInterleaved.data()), both)});
}
#else
HWY_INLINE Words words(uint32_t value) { return hn::Set(WordTag(), value); }
HWY_INLINE Words upper_half(Words v) { return hn::And(v, words(0xffff0000)); }

/// The upper half is the nearest bfloat16, ties to even.
HWY_INLINE Words rounded(Floats v) {
  const Words bits = hn::BitCast(WordTag(), v);
  const Words nearest = bits + words(0x7fff) + hn::And(hn::ShiftRight<16>(bits), words(1));
  return hn::IfThenElse(hn::RebindMask(WordTag(), v == v), nearest, words(0x7fc00000));
}

HWY_INLINE Floats narrowed(Floats lower, Floats upper) {
  return hn::BitCast(FloatTag(), hn::Or(hn::ShiftRight<16>(rounded(lower)), upper_half(rounded(upper))));
}
#endif

struct Bf16MultiplyAdd {
  /// The emulation is only for tests.
  static constexpr bool kIsWorthUnrolling = kLanes == 16;
  using Pinned = Bf16MultiplyAdd;

  static HWY_INLINE void add(Floats& sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3
    // The intrinsic cannot be inlined into code that is compiled for AVX-512 without this extension.
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    const auto upper = [](Floats v) BURNISH_INLINE_LAMBDA {
      return hn::BitCast(FloatTag(), upper_half(hn::BitCast(WordTag(), v)));
    };
    const auto lower = [](Floats v) BURNISH_INLINE_LAMBDA {
      return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::BitCast(WordTag(), v)));
    };
    sum = hn::MulAdd(lower(a), lower(b), hn::MulAdd(upper(a), upper(b), sum));
#endif
  }
};

void narrow_here(Matrix source, int64_t rows, int64_t size, float* target, int64_t target_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* const from = source.data + row * source.row_stride;
    for_each_vector(size / 2, [&](int64_t i, int64_t count) BURNISH_INLINE_LAMBDA {
      store_up_to(narrowed(load_up_to(from + i, count), load_up_to(from + size / 2 + i, count)),
                  target + row * target_stride + i, count);
    });
  }
}

void bf16_sweep_here(const MicrokernelArgs& args) { sweep_panel<Bf16MultiplyAdd>(args); }

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(narrow_here);
HWY_EXPORT(bf16_sweep_here);

bool has_bf16_hardware() {
#if defined(__x86_64__)
  return tile_shape().lanes == 16 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// The bfloat16 instruction has twice the throughput of float32 on AMD's processors, and half of it on Intel's. Even
// there it wins where a GEMM waits for its weights, since they are half as many bytes.
bool bf16_hardware_wins(int64_t rows, bool constant_weights) {
#if defined(__x86_64__)
  if (__builtin_cpu_is("amd")) return has_bf16_hardware();
#endif
  return has_bf16_hardware() && constant_weights && rows <= TileShape::kMr;
}

void narrow_panel(float* packed, const Panels& panels, int64_t panel, int64_t depth) {
  const int64_t width = panels.width(panel);
  const int64_t rows = round_up(depth, 2);
  float* const first = packed + panels.first(panel) * rows;
  std::fill(first + depth * width, first + rows * width, 0.F);
  for (int64_t row = 0; row < rows; row += kBf16Piece) {
    float* const piece = first + row * width;
    narrow_rows({piece}, 1, std::min(kBf16Piece, rows - row) * width, piece, 0);
  }
}

void narrow_rows(Matrix source, int64_t rows, int64_t size, float* target, int64_t target_stride) {
  HWY_DYNAMIC_DISPATCH(narrow_here)(source, rows, size, target, target_stride);
}

void run_bf16_microkernel(const MicrokernelArgs& args) { HWY_DYNAMIC_DISPATCH(bf16_sweep_here)(args); }

}  // namespace burnish::kernels::dense
#endif
