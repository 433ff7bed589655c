#include "kernels/low_bit/weights.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_bit/weights.cc"
#include <hwy/foreach_target.h>

#include "kernels/low_bit/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

using low_bit::bit_of;
using low_bit::Format;

/// From [columns, count] to [count, kPanel], with zeros for the columns that a last panel lacks.
template <typename Item>
void interleave_columns(const std::byte* source, int64_t columns, int64_t count, std::byte* panel) {
  // A cache line of each column at a time, since whole columns may all map to one set of the cache.
  constexpr int64_t kRun = 64 / sizeof(Item);
  if (columns < kPanel) std::memset(panel, 0, count * kPanel * sizeof(Item));
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t end = std::min(first + kRun, count);
    for (int64_t column = 0; column < columns; ++column) {
      _Pragma("GCC unroll 4") for (int64_t i = first; i < end; ++i) {
        write(read<Item>(source + (column * count + i) * sizeof(Item)), panel + (i * kPanel + column) * sizeof(Item));
      }
    }
  }
}

template <int kBits>
void reorder_levels(std::byte* words, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += kVectorBytes) {
    const auto stored = read<Sums>(words + offset);
    Sums packed{};
    BURNISH_UNROLL for (int i = 0; i < 32 / kBits; ++i) {
      packed |= (stored >> i * kBits & ((1U << kBits) - 1)) << bit_of(i, kBits);
    }
    write(packed, words + offset);
  }
}

void pack_levels_here(const Format& format, const std::byte* levels, std::byte* packed) {
  const int64_t words = format.words();
  for (int64_t first = 0; first < format.columns; first += kPanel) {
    std::byte* const panel = packed + first * words * 4;
    interleave_columns<uint32_t>(levels + first * words * 4, std::min<int64_t>(format.columns - first, kPanel), words,
                                 panel);
    if (format.bits == 2) reorder_levels<2>(panel, words * kStepBytes);
    if (format.bits == 4) reorder_levels<4>(panel, words * kStepBytes);
  }
}

void pack_by_block_here(const Format& format, const std::byte* items, size_t item_bytes, std::byte* packed) {
  const auto interleave = item_bytes == 1   ? interleave_columns<uint8_t>
                          : item_bytes == 2 ? interleave_columns<uint16_t>
                                            : interleave_columns<uint32_t>;
  for (int64_t first = 0; first < format.columns; first += kPanel) {
    const size_t offset = first * format.blocks() * item_bytes;
    interleave(items + offset, std::min<int64_t>(format.columns - first, kPanel), format.blocks(), packed + offset);
  }
}

template <int kBits>
void dequantize_levels(const LowBitPanel& panel, int64_t block, int64_t first, int64_t count, float* rows,
                       int64_t stride) {
  constexpr int kPerWord = 32 / kBits;
  const int block_shift = __builtin_ctzll(block);
  for (int64_t k = first; k < first + count; k += kPerWord) {
    for (int half = 0; half < 2; ++half) {
      const Floats scale = panel.scales(k >> block_shift, half);
      const Floats zero = panel.zero_points(k >> block_shift, half);
      const auto word = read<Sums>(panel.levels() + k / kPerWord * kStepBytes + half * kVectorBytes);
      BURNISH_UNROLL for (int i = 0; i < kPerWord; ++i) {
        const Floats level = to_floats(word >> bit_of(i, kBits) & ((1U << kBits) - 1));
        store((level - zero) * scale, rows + (k - first + i) * stride + half * kLanes);
      }
    }
  }
}

void dequantize_panel_here(const Format& format, const low_bit::Weights& weights, int64_t panel, int64_t first,
                           int64_t count, float* rows, int64_t stride) {
  const auto dequantize = format.bits == 2   ? dequantize_levels<2>
                          : format.bits == 4 ? dequantize_levels<4>
                                             : dequantize_levels<8>;
  dequantize({format, weights, panel}, format.block, first, count, rows, stride);
}

int64_t panel_width_here() { return kPanel; }

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(panel_width_here);
HWY_EXPORT(pack_levels_here);
HWY_EXPORT(pack_by_block_here);
HWY_EXPORT(dequantize_panel_here);

int64_t low_bit::panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width_here)(); }

void low_bit::pack_levels(const Format& format, const std::byte* levels, std::byte* packed) {
  HWY_DYNAMIC_DISPATCH(pack_levels_here)(format, levels, packed);
}

void low_bit::pack_by_block(const Format& format, const std::byte* items, size_t item_bytes, std::byte* packed) {
  HWY_DYNAMIC_DISPATCH(pack_by_block_here)(format, items, item_bytes, packed);
}

void low_bit::dequantize_panel(const Format& format, const Weights& weights, int64_t panel, int64_t first,
                               int64_t count, float* rows, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(dequantize_panel_here)(format, weights, panel, first, count, rows, stride);
}

}  // namespace burnish::kernels
#endif
