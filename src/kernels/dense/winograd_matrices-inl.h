// Winograd's matrices along one axis, for tiles of 1, 2 and 4 outputs. Compiled once for each instruction set.
//
// F(m, r) gives m outputs of a filter with r taps. It interpolates at 0, at pairs of points ±p, and at ∞, in that
// order.
#if defined(BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H
#undef BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H
#else
#define BURNISH_KERNELS_DENSE_WINOGRAD_MATRICES_INL_H
#endif

#include <array>

#include "kernels/dense/conv.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {

using namespace kernels::HWY_NAMESPACE;

/// The numbers in the matrices for so many points, which are 2·kPairs + 2.
template <int kPoints>
struct Interpolation {
  static constexpr int kPairs = kPoints / 2 - 1;
  using Row = std::array<float, kPoints>;

  /// These amplify rounding errors least. With two pairs, that is several times less than the usual ±1 and ±2.
  static constexpr double point(int pair) {
    constexpr double kByCount[4][4] = {
        {1}, {0.7071067811865476, 1.4142135623730951}, {0.5, 1, 2}, {0.4375, 0.8125, 1.25, 2.25}};
    return kByCount[kPairs - 1][pair];
  }

  /// The coefficients, by powers of x², of the product of x² − p² over all pairs but one. The last row lacks none.
  static constexpr auto kProducts = [] {
    std::array<Row, kPairs + 1> result{};
    for (int lacking = 0; lacking <= kPairs; ++lacking) {
      double product[kPairs + 1] = {1};
      for (int pair = 0; pair < kPairs; ++pair) {
        for (int t = kPairs; t >= 0 && pair != lacking; --t)
          product[t] = (t > 0 ? product[t - 1] : 0) - product[t] * point(pair) * point(pair);
      }
      for (int t = 0; t <= kPairs; ++t) result[lacking][t] = static_cast<float>(product[t]);
    }
    return result;
  }();

  /// The powers of each pair's p, and in the last row those of 0. The filters' are divided by Lagrange's denominators.
  template <bool kOfFilters>
  static constexpr auto kPowers = [] {
    std::array<Row, kPairs + 1> result{};
    for (int row = 0; row <= kPairs; ++row) {
      const double p = row < kPairs ? point(row) : 0;
      double denominator = row < kPairs ? 2 * p * p : 1;
      for (int pair = 0; pair < kPairs; ++pair) denominator *= pair == row ? 1 : p * p - point(pair) * point(pair);
      double power = kOfFilters ? 1 / denominator : 1;
      for (int j = 0; j < kPoints; ++j, power *= p) result[row][j] = static_cast<float>(power);
    }
    return result;
  }();
};

/// factor·x and factor·x + y, for a factor that is known when compiling.
HWY_INLINE Floats scaled(float factor, Floats x) { return factor == 1 ? x : splat(factor) * x; }
HWY_INLINE Floats scaled_sum(float factor, Floats x, Floats y) {
  return factor == 1 ? x + y : hn::MulAdd(splat(factor), x, y);
}

/// Writes even ± factor·odd.
HWY_INLINE void both_signs(Floats even, float factor, Floats odd, Floats* out) {
  out[0] = scaled_sum(factor, odd, even);
  out[1] = factor == 1 ? even - odd : hn::NegMulAdd(splat(factor), odd, even);
}

/// Bᵀ
template <int kPoints>
struct InputTransform {
  static constexpr int kIn = kPoints;
  static constexpr int kOut = kPoints;

  static HWY_INLINE void apply(const Floats* x, Floats* out) {
    if constexpr (kPoints == 1) {
      out[0] = x[0];
    } else {
      using Numbers = Interpolation<kPoints>;
      constexpr int kPairs = Numbers::kPairs;
      // Every other input from `first` on, times a row of the products. Its leading coefficient is 1.
      const auto combine = [&](int row, int first) BURNISH_INLINE_LAMBDA {
        const int degree = row == kPairs ? kPairs : kPairs - 1;
        Floats sum = x[first + 2 * degree];
        BURNISH_UNROLL
        for (int t = degree - 1; t >= 0; --t) sum = scaled_sum(Numbers::kProducts[row][t], x[first + 2 * t], sum);
        return sum;
      };
      out[0] = combine(kPairs, 0);
      BURNISH_UNROLL
      for (int pair = 0; pair < kPairs; ++pair)
        both_signs(combine(pair, 2), Numbers::template kPowers<false>[pair][1], combine(pair, 1), out + 1 + 2 * pair);
      out[kPoints - 1] = combine(kPairs, 1);
    }
  }
};

/// Evaluates a polynomial with kCount coefficients at the points: G for the filters, and otherwise A.
template <int kCount, int kPoints, bool kOfFilters>
struct Evaluation {
  static constexpr int kIn = kCount;
  static constexpr int kOut = kPoints;

  static HWY_INLINE void apply(const Floats* x, Floats* out) {
    out[kPoints - 1] = x[kCount - 1];
    if constexpr (kPoints > 1) {
      using Numbers = Interpolation<kPoints>;
      constexpr auto& kPowers = Numbers::template kPowers<false>;
      constexpr auto& kScaled = Numbers::template kPowers<kOfFilters>;
      out[0] = scaled(kScaled[Numbers::kPairs][0], x[0]);
      BURNISH_UNROLL
      for (int pair = 0; pair < Numbers::kPairs; ++pair) {
        Floats sums[2] = {x[0], x[1]};
        BURNISH_UNROLL
        for (int j = 2; j < kCount; ++j) sums[j % 2] = scaled_sum(kPowers[pair][j / 2 * 2], x[j], sums[j % 2]);
        both_signs(scaled(kScaled[pair][0], sums[0]), kScaled[pair][1], sums[1], out + 1 + 2 * pair);
      }
    }
  }
};

/// The transpose of that: Gᵀ or Aᵀ.
template <int kCount, int kPoints, bool kOfFilters>
struct TransposedEvaluation {
  static constexpr int kIn = kPoints;
  static constexpr int kOut = kCount;

  static HWY_INLINE void apply(const Floats* m, Floats* out) {
    out[kCount - 1] = m[kPoints - 1];
    if constexpr (kPoints > 1) {
      using Numbers = Interpolation<kPoints>;
      constexpr auto& kPowers = Numbers::template kPowers<kOfFilters>;
      out[0] = scaled(kPowers[Numbers::kPairs][0], m[0]);
      BURNISH_UNROLL
      for (int pair = 0; pair < Numbers::kPairs; ++pair) {
        const Floats parts[2] = {m[2 * pair + 1] + m[2 * pair + 2], m[2 * pair + 1] - m[2 * pair + 2]};
        BURNISH_UNROLL
        for (int j = 0; j < kCount; ++j) {
          const bool is_first = pair == 0 && j > 0 && j < kCount - 1;
          out[j] =
              is_first ? scaled(kPowers[pair][j], parts[j % 2]) : scaled_sum(kPowers[pair][j], parts[j % 2], out[j]);
        }
      }
    }
  }
};

/// The transforms of F(kOutputs, kTaps). An axis with one output has a filter of one tap.
template <int kOutputs, int kTaps>
struct AxisTransforms {
  static constexpr int kPoints = kOutputs + kTaps - 1;

  using Input = InputTransform<kPoints>;
  using Filter = Evaluation<kTaps, kPoints, true>;
  using Output = TransposedEvaluation<kOutputs, kPoints, false>;
  using OutputGrad = Evaluation<kOutputs, kPoints, false>;
  using FilterGrad = TransposedEvaluation<kTaps, kPoints, true>;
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
