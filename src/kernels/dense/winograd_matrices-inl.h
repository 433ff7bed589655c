// Winograd's matrices along one axis, for tiles of 1, 2 and 4 outputs. Compiled once for each instruction set.
//
// F(2, 3) interpolates at 0, ±1 and ∞. F(4, 3) does at 0, ±a, ±b and ∞ with a = 1/√2 and b = √2, which rounds several
// times less than the usual ±1 and ±2 and takes no more arithmetic.
#if defined(BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H
#undef BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H
#else
#define BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H
#endif

#include "kernels/dense/conv.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {

using namespace kernels::HWY_NAMESPACE;

constexpr float kPointA = 0.707106781F;
constexpr float kPointB = 1.41421356F;
// Lagrange's denominators at ±a and ±b: 1/(2a²(a² - b²)) and 1/(2b²(b² - a²)).
constexpr float kScaleA = -2.F / 3;
constexpr float kScaleB = 1.F / 6;

/// factor·x + y
HWY_INLINE Floats scaled_sum(float factor, Floats x, Floats y) { return hn::MulAdd(splat(factor), x, y); }

/// Writes even ± factor·odd.
HWY_INLINE void both_signs(Floats even, float factor, Floats odd, Floats* out) {
  out[0] = hn::MulAdd(splat(factor), odd, even);
  out[1] = hn::NegMulAdd(splat(factor), odd, even);
}

/// Bᵀ
template <int kOutputs>
struct InputTransform {
  static constexpr int kIn = WinogradTile::points(kOutputs);
  static constexpr int kOut = kIn;

  static HWY_INLINE void apply(const Floats* x, Floats* out) {
    if constexpr (kOutputs == 1) {
      out[0] = x[0];
    } else if constexpr (kOutputs == 2) {
      out[0] = x[0] - x[2];
      out[1] = x[1] + x[2];
      out[2] = x[2] - x[1];
      out[3] = x[3] - x[1];
    } else {
      out[0] = scaled_sum(-2.5F, x[2], x[0] + x[4]);
      both_signs(scaled_sum(-2, x[2], x[4]), kPointA, scaled_sum(-2, x[1], x[3]), out + 1);
      both_signs(scaled_sum(-0.5F, x[2], x[4]), kPointB, scaled_sum(-0.5F, x[1], x[3]), out + 3);
      out[5] = scaled_sum(-2.5F, x[3], x[1] + x[5]);
    }
  }
};

/// G
template <int kOutputs>
struct FilterTransform {
  static constexpr int kIn = kOutputs == 1 ? 1 : 3;
  static constexpr int kOut = WinogradTile::points(kOutputs);

  static HWY_INLINE void apply(const Floats* g, Floats* out) {
    out[0] = g[0];
    out[kOut - 1] = g[kIn - 1];
    if constexpr (kOutputs == 2) both_signs((g[0] + g[2]) * splat(0.5F), 0.5F, g[1], out + 1);
    if constexpr (kOutputs == 4) {
      both_signs(scaled_sum(0.5F, g[2], g[0]) * splat(kScaleA), kScaleA * kPointA, g[1], out + 1);
      both_signs(scaled_sum(2, g[2], g[0]) * splat(kScaleB), kScaleB * kPointB, g[1], out + 3);
    }
  }
};

/// Aᵀ
template <int kOutputs>
struct OutputTransform {
  static constexpr int kIn = WinogradTile::points(kOutputs);
  static constexpr int kOut = kOutputs;

  static HWY_INLINE void apply(const Floats* m, Floats* out) {
    if constexpr (kOutputs == 1) {
      out[0] = m[0];
    } else if constexpr (kOutputs == 2) {
      out[0] = m[0] + m[1] + m[2];
      out[1] = m[1] - m[2] + m[3];
    } else {
      const Floats even_a = m[1] + m[2];
      const Floats even_b = m[3] + m[4];
      const Floats odd_a = (m[1] - m[2]) * splat(kPointA);
      const Floats odd_b = (m[3] - m[4]) * splat(kPointB);
      out[0] = m[0] + even_a + even_b;
      out[1] = odd_a + odd_b;
      out[2] = scaled_sum(0.5F, even_a, even_b + even_b);
      out[3] = scaled_sum(0.5F, odd_a, scaled_sum(2, odd_b, m[5]));
    }
  }
};

/// A
template <int kOutputs>
struct OutputGradTransform {
  static constexpr int kIn = kOutputs;
  static constexpr int kOut = WinogradTile::points(kOutputs);

  static HWY_INLINE void apply(const Floats* y, Floats* out) {
    out[0] = y[0];
    out[kOut - 1] = y[kIn - 1];
    if constexpr (kOutputs == 2) {
      out[1] = y[0] + y[1];
      out[2] = y[0] - y[1];
    }
    if constexpr (kOutputs == 4) {
      both_signs(scaled_sum(0.5F, y[2], y[0]), kPointA, scaled_sum(0.5F, y[3], y[1]), out + 1);
      both_signs(scaled_sum(2, y[2], y[0]), kPointB, scaled_sum(2, y[3], y[1]), out + 3);
    }
  }
};

/// Gᵀ
template <int kOutputs>
struct FilterGradTransform {
  static constexpr int kIn = WinogradTile::points(kOutputs);
  static constexpr int kOut = kOutputs == 1 ? 1 : 3;

  static HWY_INLINE void apply(const Floats* m, Floats* out) {
    if constexpr (kOutputs == 1) {
      out[0] = m[0];
    } else if constexpr (kOutputs == 2) {
      out[0] = scaled_sum(0.5F, m[1] + m[2], m[0]);
      out[1] = (m[1] - m[2]) * splat(0.5F);
      out[2] = scaled_sum(0.5F, m[1] + m[2], m[3]);
    } else {
      const Floats even_a = (m[1] + m[2]) * splat(kScaleA);
      const Floats even_b = (m[3] + m[4]) * splat(kScaleB);
      out[0] = m[0] + even_a + even_b;
      out[1] = scaled_sum(kScaleA * kPointA, m[1] - m[2], (m[3] - m[4]) * splat(kScaleB * kPointB));
      out[2] = scaled_sum(0.5F, even_a, scaled_sum(2, even_b, m[5]));
    }
  }
};

/// Applies `Rows` down each column of `read(i, j)`, then `Columns` along each row; calls `write(i, j, v)` row by row.
template <typename Rows, typename Columns, typename Read, typename Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  Floats half[Rows::kOut][Columns::kIn];
  BURNISH_UNROLL
  for (int j = 0; j < Columns::kIn; ++j) {
    Floats in[Rows::kIn];
    Floats out[Rows::kOut];
    BURNISH_UNROLL
    for (int i = 0; i < Rows::kIn; ++i) in[i] = read(i, j);
    Rows::apply(in, out);
    BURNISH_UNROLL
    for (int i = 0; i < Rows::kOut; ++i) half[i][j] = out[i];
  }
  BURNISH_UNROLL
  for (int i = 0; i < Rows::kOut; ++i) {
    Floats out[Columns::kOut];
    Columns::apply(half[i], out);
    BURNISH_UNROLL
    for (int j = 0; j < Columns::kOut; ++j) write(i, j, out[j]);
  }
}

}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
