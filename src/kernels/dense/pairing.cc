// Balances the operands of paired products.
#include "kernels/dense/pairing.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/pairing.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

using namespace kernels::HWY_NAMESPACE;

using BitsTag = hn::RebindToUnsigned<FloatTag>;
using Bits = hn::Vec<BitsTag>;

constexpr int kMaxVectors = 5;
constexpr uint32_t kExponentOne = 1U << 23;
// A row of B that is so many powers of two below the largest is dead, and is not made any larger than that.
constexpr int kDeadExponent = 40;
// What A has at a row of zeros must vanish, however large it is.
constexpr int kZerosExponent = 120;
// A number with this share of its row's sum would drown the others in its rounding error.
constexpr float kDominantShare = 0.875F;
// How far a column's scale may exceed the size of the terms that it is likely to be made of.
constexpr float kMostInflation = 8;

HWY_INLINE Bits bits(uint32_t value) { return hn::Set(BitsTag(), value); }
HWY_INLINE Bits bits_of(Floats v) { return hn::BitCast(BitsTag(), v); }

/// The largest and the sum of some magnitudes.
struct Magnitudes {
  Floats largest;
  Floats sum;

  HWY_INLINE void clear() { largest = sum = zeros(); }
  HWY_INLINE void add(Floats v) {
    const Floats magnitude = hn::Abs(v);
    largest = hn::Max(largest, magnitude);
    sum += magnitude;
  }
  HWY_INLINE Magnitudes of_all_lanes() const {
    return {hn::MaxOfLanes(FloatTag(), largest), hn::SumOfLanes(FloatTag(), sum)};
  }

  /// The power of two that is nearest to the geometric mean of the largest and the average. Dividing by the largest
  /// would leave little of the others beside an outlier; dividing by the average, a pair of outliers would be huge.
  HWY_INLINE Floats scale(float per_count) const {
    const Floats average = hn::Min(sum * splat(per_count), largest);
    const Bits mean = hn::ShiftRight<1>(bits_of(largest) + bits_of(average)) + bits(kExponentOne / 2);
    const Bits power = hn::And(mean, bits(255 * kExponentOne));
    return hn::BitCast(FloatTag(), hn::Min(hn::Max(power, bits(kExponentOne)), bits(253 * kExponentOne)));
  }
  /// Zeros get the factor 0, so that their products are exact.
  HWY_INLINE Floats factor(Floats scale) const { return hn::IfThenZeroElse(largest == zeros(), scale); }
};

HWY_INLINE Floats reciprocal_of_power(Floats power) {
  return hn::BitCast(FloatTag(), bits(254 * kExponentOne) - bits_of(power));
}

/// 1 at the first of each pair, from position 0, 1 or 2 on.
constexpr auto kPairStarts = [] {
  std::array<float, kLanes + 2> result{};
  for (size_t k = 0; k < result.size(); k += 3) result[k] = 1;
  return result;
}();

/// Copies floats times their factors. Zeros fill up the last vector.
HWY_INLINE void copy_run(const float* source, int64_t size, const float* factors, float* target, Magnitudes& seen) {
  for_each_vector(size, [&](int64_t k, int64_t count) BURNISH_INLINE_LAMBDA {
    const Floats v = load_up_to(source + k, count) * load(factors + k);
    seen.add(v);
    store(v, target + k);
  });
}

HWY_INLINE Magnitudes copy_row(const OperandA& a, int64_t row, Range part, Range taps, const float* factors,
                               float* target) {
  Magnitudes seen;
  seen.clear();
  store(zeros(), target + round_up(part.size(), kLanes) - kLanes);
  if (a.indirection == nullptr) {
    copy_run(a.matrix.at(row, part.begin).data, part.size(), factors, target, seen);
  } else {
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const Range run{std::max(part.begin, tap * a.depth), std::min(part.end, (tap + 1) * a.depth)};
      copy_run(a.indirection[tap * a.rows + row] + a.indirection_offset + run.begin - tap * a.depth, run.size(),
               factors + run.begin - part.begin, target + run.begin - part.begin, seen);
    }
  }
  target[round_up(part.size(), kLanes)] = 0;
  return seen;
}

/// Multiplies a row, and returns the lanes of −Σ a₁a₂.
HWY_INLINE Floats scale_row(float* row, int64_t depth, Floats factor) {
  Floats sums[3];
  Floats at_starts[3];
  BURNISH_UNROLL
  for (int i = 0; i < 3; ++i) {
    sums[i] = zeros();
    at_starts[i] = load(kPairStarts.data() + i * kLanes % 3) * factor;
  }
  for (const float* const end = row + depth; row < end;) {
    BURNISH_UNROLL
    for (int i = 0; i < 3; ++i, row += kLanes) {
      if (i > 0 && row >= end) break;
      const Floats v = load(row) * factor;
      sums[i] = hn::NegMulAdd(v, load(row + 1) * at_starts[i], sums[i]);
      store(v, row);
    }
  }
  return sums[0] + sums[1] + sums[2];
}

// Each stage runs over several rows before the next begins, so that none waits for a sum across the lanes.
bool balance_rows_here(const OperandA& operand, Range part, const float* depth_factors, float* target, int64_t stride) {
  constexpr int64_t kTogether = 6;
  const OperandA a = operand;
  const Range taps{part.begin / a.depth, ceil_div(part.end, a.depth)};
  const float per_count = 1.F / static_cast<float>(part.size());
  const int64_t factors = row_factors_offset(part.size());
  bool all_pair = true;
  for (int64_t first = 0; first < a.rows; first += kTogether, target += kTogether * stride) {
    const int64_t rows = std::min(kTogether, a.rows - first);
    Magnitudes seen[kTogether];
    Floats lanes[kTogether];
    for (int64_t i = 0; i < rows; ++i) seen[i] = copy_row(a, first + i, part, taps, depth_factors, target + i * stride);
    for (int64_t i = 0; i < rows; ++i) {
      const Magnitudes all = seen[i].of_all_lanes();
      const Floats scale = all.scale(per_count);
      target[i * stride + factors] = hn::GetLane(all.factor(scale));
      // Infinity and NaN fail the first comparison.
      const float sum = hn::GetLane(all.sum);
      const bool pairs =
          sum < std::numeric_limits<float>::infinity() && hn::GetLane(all.largest) <= kDominantShare * sum;
      target[i * stride + factors + 2] = pairs ? 0 : 1;
      all_pair &= pairs;
      lanes[i] = reciprocal_of_power(scale);
    }
    for (int64_t i = 0; i < rows; ++i) lanes[i] = scale_row(target + i * stride, part.size(), lanes[i]);
    for (int64_t i = 0; i < rows; ++i) target[i * stride + factors + 1] = sum_of_lanes(lanes[i]);
  }
  return all_pair;
}

/// The mean biased exponent of a row's numbers, zeros aside; 0 if there are no others. Unlike their largest, it depends
/// little on any single column.
HWY_INLINE float mean_exponent(const float* const* panels, const int64_t* widths, int64_t count, int64_t row) {
  constexpr uint32_t kOneNumber = 1U << 20;
  Bits sums = bits(0);
  for (int64_t panel = 0; panel < count; ++panel) {
    for (int64_t j = 0; j < widths[panel]; j += kLanes) {
      const Bits exponents =
          hn::ShiftRight<24>(hn::ShiftLeft<1>(bits_of(load(panels[panel] + row * widths[panel] + j))));
      sums += hn::IfThenZeroElse(exponents == bits(0), exponents + bits(kOneNumber));
    }
  }
  const uint32_t sum = hn::GetLane(hn::SumOfLanes(BitsTag(), sums));
  const uint32_t numbers = sum / kOneNumber;
  return numbers == 0 ? 0 : static_cast<float>(sum % kOneNumber) / static_cast<float>(numbers);
}

void choose_depth_factors_here(const OperandB& b, const Balance& balance, int64_t piece, Zeros allowed,
                               float* factors) {
  const Range rows = balance.rows(piece);
  const int64_t count = balance.sample().size();
  const float* panels[32];
  int64_t widths[32];
  for (int64_t panel = 0; panel < count; ++panel) {
    panels[panel] = b.at(rows.begin, panel);
    widths[panel] = b.panels.width(panel);
  }
  float* const for_a = factors + balance.depth_factors(piece);
  float* const for_b = factors + balance.reciprocals(piece);
  float largest = 0;
  for (int64_t k = 0; k < rows.size(); ++k) {
    for_a[k] = allowed == Zeros::InRuns ? 1 : mean_exponent(panels, widths, count, k);
    largest = std::max(largest, for_a[k]);
  }
  uint32_t signs = 0x96696996;  // the Thue–Morse sequence
  for (int64_t k = 0; k < rows.size(); ++k) {
    const auto below =
        static_cast<uint32_t>(for_a[k] == 0 ? kZerosExponent : std::min<float>(largest - for_a[k], kDeadExponent));
    // With operands of one sign, as after a ReLU, the terms a₁a₂ would add up to far more than the result. Changing the
    // sign of both a₁ and b₁ in half of the pairs makes them cancel.
    if (k % 3 == 0) signs = std::rotl(signs, 1);
    const uint32_t sign = k % 3 == 0 ? signs << 31 : 0;
    for_a[k] = std::bit_cast<float>(sign | (127 - below) * kExponentOne);
    for_b[k] = std::bit_cast<float>(sign | (127 + below) * kExponentOne);
  }
  std::fill(for_a + rows.size(), for_b, 0.F);
}

/// One piece of a packed panel, and what multiplies each of its rows.
template <int kVectors>
class PanelPiece {
 public:
  HWY_INLINE PanelPiece(float* data, int64_t rows, const float* row_factors)
      : data_(data), rows_(rows), row_factors_(row_factors) {
    for_each([&](int j) BURNISH_INLINE_LAMBDA { seen_[j].clear(); });
    for (int64_t k = 0; k < rows_; ++k) for_each([&](int j) BURNISH_INLINE_LAMBDA { seen_[j].add(at(k, j)); });
    for_each([&](int j) BURNISH_INLINE_LAMBDA { scales_[j] = seen_[j].scale(1.F / static_cast<float>(rows)); });
  }

  HWY_INLINE bool can_pair(Zeros allowed) const {
    bool is_finite = true;
    for_each([&](int j)
                 BURNISH_INLINE_LAMBDA { is_finite &= hn::AllTrue(FloatTag(), seen_[j].sum < splat(0x1p100F)); });
    return is_finite && !has_only_whole_numbers() && (allowed != Zeros::None || is_dense()) && is_even();
  }

  HWY_INLINE void balance(float* column_factors) {
    Floats reciprocals[kVectors];
    Floats sums[kVectors];
    for_each([&](int j) BURNISH_INLINE_LAMBDA {
      store(seen_[j].factor(scales_[j]), column_factors + j * kLanes);
      reciprocals[j] = reciprocal_of_power(scales_[j]);
      sums[j] = zeros();
    });
    const auto rewrite = [&](int64_t k, int j) BURNISH_INLINE_LAMBDA {
      if (k >= rows_) return zeros();
      const Floats v = at(k, j) * reciprocals[j];
      store(v, data_ + (k * kVectors + j) * kLanes);
      return v;
    };
    for (int64_t k = 0; k < rows_; k += 3) {
      for_each([&](int j) BURNISH_INLINE_LAMBDA {
        sums[j] = hn::NegMulAdd(rewrite(k, j), rewrite(k + 1, j), sums[j]);
        rewrite(k + 2, j);
      });
    }
    for_each([&](int j) BURNISH_INLINE_LAMBDA { store(sums[j], column_factors + (kVectors + j) * kLanes); });
  }

 private:
  template <typename Body>
  static HWY_INLINE void for_each(const Body& body) {
    BURNISH_UNROLL
    for (int j = 0; j < kVectors; ++j) body(j);
  }
  HWY_INLINE Floats at(int64_t k, int j) const {
    return load(data_ + (k * kVectors + j) * kLanes) * splat(row_factors_[k]);
  }

  HWY_INLINE bool is_dead(int64_t k) const {
    return std::fabs(row_factors_[k]) >= static_cast<float>(int64_t{1} << kDeadExponent);
  }

  /// Plain products of whole numbers are exact up to 2²⁴, which integer layers and their users rely on.
  HWY_INLINE bool has_only_whole_numbers() const {
    for (int64_t i = 0; i < rows_ * kVectors; ++i) {
      const Floats v = load(data_ + i * kLanes);
      if (!hn::AllTrue(FloatTag(), v == hn::Round(v))) return false;
    }
    return true;
  }

  /// Whether it has no zeros but whole rows and columns, few tiny numbers, and no row of small ones.
  HWY_INLINE bool is_dense() const {
    Floats tiny[kVectors];
    Floats small[kVectors];
    Floats least[kVectors];
    for_each([&](int j) BURNISH_INLINE_LAMBDA {
      tiny[j] = scales_[j] * splat(0x1p-9F);
      small[j] = scales_[j] * splat(0x1p-5F);
      least[j] = seen_[j].largest;
    });
    int64_t live_rows = 0;
    Floats counts = zeros();
    bool has_small_row = false;
    for (int64_t k = 0; k < rows_; ++k) {
      if (is_dead(k)) continue;
      ++live_rows;
      Floats count = zeros();
      Floats excess = zeros();
      for_each([&](int j) BURNISH_INLINE_LAMBDA {
        const Floats magnitude = hn::Abs(at(k, j));
        count = hn::IfThenElse(magnitude > tiny[j], count + splat(1), count);
        excess = hn::Max(excess, magnitude - small[j]);
        least[j] = hn::Min(least[j], magnitude);
      });
      counts += count;
      has_small_row |= hn::AllFalse(FloatTag(), excess > zeros());
    }
    int64_t full_columns = 0;
    for_each([&](int j) BURNISH_INLINE_LAMBDA { full_columns += hn::CountTrue(FloatTag(), least[j] > zeros()); });
    return full_columns == live_columns() && !has_small_row &&
           8 * sum_of_lanes(counts) >= static_cast<float>(7 * live_rows * full_columns);
  }

  /// A column's rounding error goes with its scale. The factors of the depth suit most columns, but one that has a
  /// large number in a row of tiny ones gets a scale far above its results. So in each column most numbers must be near
  /// the scale, or else the scale must fit the terms that come of inputs which are all of one size.
  HWY_INLINE bool is_even() const {
    Floats reciprocals[kVectors];
    Floats counts[kVectors];
    Floats squares[kVectors];
    for_each([&](int j) BURNISH_INLINE_LAMBDA {
      reciprocals[j] = reciprocal_of_power(scales_[j]);
      counts[j] = squares[j] = zeros();
    });
    float live_rows = 0;
    float input_squares = 0;
    for (int64_t k = 0; k < rows_; ++k) {
      if (is_dead(k)) continue;
      const float input = 1 / row_factors_[k];
      live_rows += 1;
      input_squares += input * input;
      const Floats near = splat(std::fabs(input) / 16);
      for_each([&](int j) BURNISH_INLINE_LAMBDA {
        const Floats term = load(data_ + (k * kVectors + j) * kLanes) * reciprocals[j];
        counts[j] = hn::IfThenElse(hn::Abs(term) > near, counts[j] + splat(1), counts[j]);
        squares[j] = hn::MulAdd(term, term, squares[j]);
      });
    }
    int64_t even_columns = 0;
    float near_numbers = 0;
    for_each([&](int j) BURNISH_INLINE_LAMBDA {
      const auto fits = squares[j] > splat(input_squares / (kMostInflation * kMostInflation));
      even_columns += hn::CountTrue(FloatTag(), hn::Or(fits, counts[j] > splat(0.75F * live_rows)));
      near_numbers += sum_of_lanes(counts[j]);
    });
    return even_columns == live_columns() && 8 * near_numbers > live_rows * static_cast<float>(even_columns);
  }

  HWY_INLINE int64_t live_columns() const {
    int64_t count = 0;
    for_each([&](int j) BURNISH_INLINE_LAMBDA { count += hn::CountTrue(FloatTag(), seen_[j].largest > zeros()); });
    return count;
  }

  float* data_;
  int64_t rows_;
  const float* row_factors_;
  Magnitudes seen_[kVectors];
  Floats scales_[kVectors];
};

template <int kVectors = kMaxVectors>
HWY_INLINE void balance_panel_piece(float* data, int64_t rows, int64_t width, const float* row_factors, Zeros allowed,
                                    float* column_factors) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes)
      return balance_panel_piece<kVectors - 1>(data, rows, width, row_factors, allowed, column_factors);
  }
  PanelPiece<kVectors> piece(data, rows, row_factors);
  if (piece.can_pair(allowed)) return piece.balance(column_factors);
  column_factors[0] = -1;
}

void balance_panel_here(const OperandB& b, const Balance& balance, int64_t piece, int64_t panel, Zeros allowed,
                        float* factors) {
  const Range rows = balance.rows(piece);
  balance_panel_piece(const_cast<float*>(b.at(rows.begin, panel)), rows.size(), b.panels.width(panel),
                      factors + balance.reciprocals(piece), allowed, factors + balance.column_factors(piece, panel));
}

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(balance_rows_here);
HWY_EXPORT(choose_depth_factors_here);
HWY_EXPORT(balance_panel_here);

// Intel's processors add vectors of 512 bits on the same ports that multiply them. With AVX2, the tile that fits in 16
// registers needs more instructions in each cycle than a core can start.
double pairing_budget() {
#if defined(__x86_64__)
  // A core of its own would gain up to 0.6, but one that is shared with another thread then loses.
  if (tile_shape().lanes == 16 && __builtin_cpu_is("amd")) return 0.26;
#endif
  return 0;
}

double pairing_overhead(int64_t rows, int64_t columns, int64_t depth, bool constant_weights) {
  // The terms are balancing A, its sums across lanes, the longer epilogue, and balancing B.
  const auto n = static_cast<double>(columns);
  const auto k = static_cast<double>(depth);
  return 28 / n + 2800 / (n * k) + 12.5 / k + (constant_weights ? 0 : 45 / static_cast<double>(rows));
}

bool balance_rows(const OperandA& a, Range part, const float* depth_factors, float* target, int64_t target_stride) {
  return HWY_DYNAMIC_DISPATCH(balance_rows_here)(a, part, depth_factors, target, target_stride);
}

void choose_depth_factors(const OperandB& b, const Balance& balance, int64_t piece, Zeros zeros, float* factors) {
  HWY_DYNAMIC_DISPATCH(choose_depth_factors_here)(b, balance, piece, zeros, factors);
}

void balance_panel(const OperandB& b, const Balance& balance, int64_t piece, int64_t panel, Zeros zeros,
                   float* factors) {
  HWY_DYNAMIC_DISPATCH(balance_panel_here)(b, balance, piece, panel, zeros, factors);
}

void balance_piece(const OperandB& b, int64_t piece, Zeros zeros, float* factors) {
  const Balance balance(b.panels, b.packed_rows);
  choose_depth_factors(b, balance, piece, zeros, factors);
  for (int64_t panel = 0; panel < b.panels.count(); ++panel) balance_panel(b, balance, piece, panel, zeros, factors);
}

}  // namespace burnish::kernels::dense
#endif
