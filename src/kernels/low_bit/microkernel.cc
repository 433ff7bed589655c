#include "kernels/low_bit/microkernel.h"

#include <type_traits>

#include "kernels/instruction_set.h"
#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_bit/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/int8/dot_products-inl.h"
#include "kernels/low_bit/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

using low_bit::bit_of;
using low_bit::Format;
using low_bit::ZeroPoints;

/// AVX2 has half as many registers as the others.
constexpr int kMostRows = HWY_TARGET == HWY_AVX2 ? 4 : 6;
/// One row runs at the speed of memory, and the hardware does not fetch past the end of a page.
constexpr int kBytesAhead = 2048;
constexpr int kBlocksAhead = 8;

/// The part of a row over which products are summed before the scales apply: a block, or a part of one.
struct Group {
  /// What the row's numbers have been divided by.
  float scale;
  /// Of those numbers, to take the zero point out.
  float total;
  /// What the sums start from, which does that for zero points in the middle. A float's bits, if the sums are floats.
  int32_t start;
};

// Three ways to multiply. Each has `add`, which takes a vector of words and their part of the tile.

/// Four levels at a time, in VNNI's and NEON's dot products.
template <int kLevelBits>
struct ByteProducts {
  using Number = int8_t;
  using Sum = Sums;
  static constexpr int kBits = kLevelBits;
  static constexpr int64_t kLongestGroup = 256;
  static constexpr int kFields = 8 / kBits;

  static HWY_INLINE Sums start(const Group& group) { return repeat_sum(group.start); }
  static HWY_INLINE Sums unpack(Sums words, int field) {
    return words >> field * kBits & ((1U << kBits) - 1) * 0x01010101U;
  }
  static HWY_INLINE Sums repeat(const int8_t* word, int field) { return repeat_sum(read<int32_t>(word + 4 * field)); }
  static HWY_INLINE void add(Sums& sum, Sums levels, Sums numbers) { DotBytes::add(sum, levels, numbers); }
  static HWY_INLINE Floats finish(Sums sum, const Group& /*group*/) { return to_floats(sum); }
};

#if HWY_TARGET <= HWY_AVX2
/// Without VNNI. A word holds 16 products of a byte with four bits, so a group of 32 is widened only at its end.
template <int kBits>
struct WordProducts : ByteProducts<kBits> {
  static constexpr int64_t kLongestGroup = 32;

  static HWY_INLINE Sums start(const Group& /*group*/) { return Sums{}; }
  static HWY_INLINE void add(Sums& sum, Sums levels, Sums numbers) {
    Sums products;
    asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(levels), "v"(numbers));
  }
  static HWY_INLINE Floats finish(Sums sum, const Group& group) {
    Sums wide = repeat_sum(group.start);
    MultiplyWords::add(wide, sum, as<Sums>(repeat_word(1)));
    return to_floats(wide);
  }
};
#endif

/// A level is masked where it lies in its word, and the tile's number makes up for that power of two.
template <int kLevelBits>
struct FloatProducts {
  using Number = float;
  using Sum = Floats;
  static constexpr int kBits = kLevelBits;
  /// The zero point's share of a longer sum would cost digits.
  static constexpr int64_t kLongestGroup = 32;
  static constexpr int kFields = 32 / kBits;

  /// The last level would reach into the sign.
  static constexpr int shift_of(int field) { return field + 1 == kFields ? 0 : bit_of(field, kBits); }

  static HWY_INLINE Floats start(const Group& group) { return splat(as<float>(group.start)); }
  static HWY_INLINE Floats unpack(Sums words, int field) {
    return to_floats(field + 1 == kFields ? words >> (32 - kBits) : words & ((1U << kBits) - 1) << shift_of(field));
  }
  static HWY_INLINE Floats repeat(const float* word, int field) { return splat(word[field]); }
  static HWY_INLINE void add(Floats& sum, Floats levels, Floats numbers) {
    sum = hn::MulAdd(levels, numbers, sum);
#if HWY_TARGET <= HWY_AVX2
    asm volatile("" : "+v"(sum.raw));  // or GCC unpacks all levels first, and spills them
#endif
  }
  static HWY_INLINE Floats finish(Floats sum, const Group& /*group*/) { return sum; }
};

/// A tile holds its numbers as [word, row, level in the word], and then its groups as [group, row].
template <typename Products>
struct TileLayout {
  using Number = typename Products::Number;
  static constexpr bool kRounds = std::is_same_v<Number, int8_t>;
  static constexpr int kPerWord = 32 / Products::kBits;

  explicit TileLayout(const Format& format)
      : group(std::min(format.block, Products::kLongestGroup)),
        groups(format.blocks() * (format.block / group)),
        number_bytes(groups * group * static_cast<int64_t>(sizeof(Number))) {}

  int64_t group;
  int64_t groups;
  /// Of one row.
  int64_t number_bytes;
};

HWY_INLINE Floats load_padded(const float* row, int64_t first, int64_t depth) {
  return first < depth ? load_up_to(row + first, depth - first) : zeros();
}

HWY_INLINE float largest_magnitude(const float* row, int64_t first, int64_t count, int64_t depth) {
  Floats largest = zeros();
  for (int64_t k = first; k < first + count; k += kLanes)
    largest = hn::Max(largest, hn::Abs(load_padded(row, k, depth)));
  return hn::GetLane(hn::MaxOfLanes(FloatTag(), largest));
}

template <typename Products>
struct PlaceFactors {
  constexpr PlaceFactors() {
    for (int i = 0; i < 16; ++i) values[i] = 1.0F / static_cast<float>(1U << Products::shift_of(i % Products::kFields));
  }
  float values[16]{};
};

/// Writes the numbers for positions `first` and on of one row, which start at `numbers` in a tile of `rows`.
template <typename Products>
HWY_INLINE void put_numbers(Floats x, int64_t first, int64_t rows, typename Products::Number* numbers) {
  using Layout = TileLayout<Products>;
  typename Products::Number lanes[kLanes];
  if constexpr (Layout::kRounds) {
    const hn::Rebind<int8_t, FloatTag> tag;
    hn::StoreU(hn::DemoteTo(tag, hn::NearestInt(x)), tag, lanes);
  } else {
    static constexpr PlaceFactors<Products> kFactors;
    store(x * load(kFactors.values + first % 16), lanes);
  }
  constexpr int kRun = std::min(kLanes, Layout::kPerWord);
  BURNISH_UNROLL for (int lane = 0; lane < kLanes; lane += kRun) {
    const uint64_t k = first + lane;
    std::memcpy(numbers + k / Layout::kPerWord * rows * Layout::kPerWord + k % Layout::kPerWord, lanes + lane,
                kRun * sizeof lanes[0]);
  }
}

template <typename Products>
void make_tile(const Format& format, const float* rows, int64_t count, std::byte* tile) {
  using Layout = TileLayout<Products>;
  // The inverse of a smaller number could overflow.
  constexpr float kSmallest = 1e-36F;
  const Layout layout(format);
  const float middle = format.zero_points == ZeroPoints::Middle ? static_cast<float>(format.middle()) : 0;
  for (int64_t row = 0; row < count; ++row) {
    const float* const x = rows + row * format.depth;
    auto* const numbers = reinterpret_cast<typename Layout::Number*>(tile) + row * Layout::kPerWord;
    auto* group = reinterpret_cast<Group*>(tile + count * layout.number_bytes) + row;
    float largest = 0;
    for (int64_t first = 0; first < layout.groups * layout.group; first += layout.group, group += count) {
      if (Layout::kRounds && (first & (format.block - 1)) == 0)
        largest = largest_magnitude(x, first, format.block, format.depth);
      const Floats inverse = splat(largest > kSmallest ? 127 / largest : 0);
      Floats totals = zeros();
      for (int64_t k = first; k < first + layout.group; k += kLanes) {
        const Floats given = load_padded(x, k, format.depth);
        const Floats part = Layout::kRounds ? hn::Round(given * inverse) : given;
        put_numbers<Products>(part, k, count, numbers);
        totals = totals + part;
      }
      const float total = sum_of_lanes(totals);
      if constexpr (Layout::kRounds) {
        // Bytes cannot hold infinity or NaN, so the scale passes that on.
        *group = total == total ? Group{largest / 127, total, static_cast<int32_t>(-middle * total)} : Group{total};
      } else {
        *group = {1, total, as<int32_t>(-middle * total)};
      }
    }
  }
}

template <int kRows>
HWY_INLINE void store_tile(const Floats (&totals)[kRows][2], int64_t first, int64_t columns,
                           const dense::Output& output) {
  BURNISH_UNROLL for (int half = 0; half < 2; ++half) {
    const int64_t column = first + half * kLanes;
    const int64_t count = columns - column;
    if (count <= 0) break;
    const Floats bias = output.bias != nullptr ? load_up_to(output.bias + column, count) : zeros();
    BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
      Floats z = totals[row][half] + bias;
      if (output.residual != nullptr)
        z = z + load_up_to(output.residual + row * output.residual_stride + column, count);
      store_up_to(z, output.sum_target() + row * output.stride + column, count);
    }
  }
}

template <typename Products, int kRows>
void multiply_rows(const Format& format, const low_bit::Weights& weights, int64_t index, const std::byte* tile,
                   const dense::Output& output) {
  using Layout = TileLayout<Products>;
  const Layout layout(format);
  const LowBitPanel panel(format, weights, index);
  const int64_t group_bytes = layout.group / Layout::kPerWord * kStepBytes;
  const int groups_shift = __builtin_ctzll(format.block) - __builtin_ctzll(layout.group);
  const bool has_zero_points = format.zero_points != ZeroPoints::Middle;
  const auto* numbers = reinterpret_cast<const typename Layout::Number*>(tile);
  const auto* groups = reinterpret_cast<const Group*>(tile + kRows * layout.number_bytes);
  const std::byte* levels = panel.levels();

  Floats totals[kRows][2];
  BURNISH_UNROLL for (int row = 0; row < kRows; ++row) totals[row][0] = totals[row][1] = zeros();
  for (int64_t group = 0; group < layout.groups; ++group, groups += kRows) {
    typename Products::Sum sums[kRows][2];
    BURNISH_UNROLL for (int row = 0; row < kRows; ++row) sums[row][0] = sums[row][1] = Products::start(groups[row]);
    const std::byte* const end = levels + group_bytes;
    do {
      BURNISH_UNROLL for (int line = 0; line < kStepBytes; line += 64) __builtin_prefetch(levels + kBytesAhead + line);
      const Sums words[2] = {read<Sums>(levels), read<Sums>(levels + kVectorBytes)};
      BURNISH_UNROLL for (int field = 0; field < Products::kFields; ++field) {
        const auto left = Products::unpack(words[0], field);
        const auto right = Products::unpack(words[1], field);
        BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
          const auto number = Products::repeat(numbers + row * Layout::kPerWord, field);
          Products::add(sums[row][0], left, number);
          Products::add(sums[row][1], right, number);
        }
      }
      numbers += kRows * Layout::kPerWord;
    } while ((levels += kStepBytes) != end);

    const int64_t block = group >> groups_shift;
    panel.prefetch_scales(block + kBlocksAhead);
    BURNISH_UNROLL for (int half = 0; half < 2; ++half) {
      Floats parts[kRows];
      BURNISH_UNROLL for (int row = 0; row < kRows; ++row) parts[row] = Products::finish(sums[row][half], groups[row]);
      if (has_zero_points) {
        const Floats zero = panel.zero_points(block, half);
        BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
          parts[row] = hn::NegMulAdd(zero, splat(groups[row].total), parts[row]);
        }
      }
      const Floats scale = panel.scales(block, half);
      BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
        const Floats factor = Layout::kRounds ? scale * splat(groups[row].scale) : scale;
        totals[row][half] = hn::MulAdd(parts[row], factor, totals[row][half]);
      }
    }
  }
  store_tile(totals, index * kPanel, format.columns, output);
}

template <typename Products, int kRows = kMostRows>
void multiply_tile(const Format& format, const low_bit::Weights& weights, int64_t panel, const std::byte* tile,
                   int64_t rows, const dense::Output& output) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_tile<Products, kRows - 1>(format, weights, panel, tile, rows, output);
  }
  multiply_rows<Products, kRows>(format, weights, panel, tile, output);
}

template <typename Products>
low_bit::Microkernel microkernel_of(const Format& format) {
  const TileLayout<Products> layout(format);
  return {layout.kRounds, kMostRows, layout.number_bytes + layout.groups * static_cast<int64_t>(sizeof(Group)),
          make_tile<Products>, multiply_tile<Products>};
}

template <int kBits>
low_bit::Microkernel microkernel_for(const Format& format, bool may_round_input) {
  constexpr bool kIsX86 = HWY_TARGET <= HWY_AVX2;
  // NEON's dot product takes signed bytes, which levels of 8 bits are not.
  if constexpr (kBits < 8 || HWY_TARGET != HWY_NEON) {
    // The fallback spells the instruction out, which lets any machine test the loops around it.
    const bool has_instruction = (!kIsX86 && HWY_TARGET != HWY_NEON) || has_integer_dot_product(HWY_TARGET);
    if (may_round_input && has_instruction) return microkernel_of<ByteProducts<kBits>>(format);
  }
#if HWY_TARGET <= HWY_AVX2
  if constexpr (kBits < 8) {
    if (may_round_input) return microkernel_of<WordProducts<kBits>>(format);
  }
#endif
  return microkernel_of<FloatProducts<kBits>>(format);
}

low_bit::Microkernel choose_microkernel_here(const Format& format, bool may_round_input) {
  if (format.bits == 2) return microkernel_for<2>(format, may_round_input);
  return format.bits == 4 ? microkernel_for<4>(format, may_round_input) : microkernel_for<8>(format, may_round_input);
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(choose_microkernel_here);

low_bit::Microkernel low_bit::choose_microkernel(const Format& format, bool may_round_input) {
  return HWY_DYNAMIC_DISPATCH(choose_microkernel_here)(format, may_round_input);
}

}  // namespace burnish::kernels
#endif
