// Reads one panel of packed weights. Include this after <hwy/foreach_target.h>.
#if defined(BURNISH_KERNELS_LOW_BIT_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_LOW_BIT_PANEL_INL_H
#undef BURNISH_KERNELS_LOW_BIT_PANEL_INL_H
#else
#define BURNISH_KERNELS_LOW_BIT_PANEL_INL_H
#endif

#include "kernels/int8/integers-inl.h"
#include "kernels/low_bit/weights.h"
#include "kernels/stream/half-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {

/// A step is one word of each of a panel's columns.
constexpr int kStepBytes = 2 * kVectorBytes;

/// `half` is 0 or 1, and says which of the panel's two vectors is meant.
class LowBitPanel {
 public:
  HWY_INLINE LowBitPanel(const low_bit::Format& format, const low_bit::Weights& weights, int64_t panel)
      : format_(format),
        weights_(weights),
        first_item_(panel * format.blocks() * kPanel),
        levels_(weights.levels + panel * format.words() * kStepBytes) {}

  HWY_INLINE const std::byte* levels() const { return levels_; }

  HWY_INLINE Floats scales(int64_t block, int half) const {
    if (format_.has_half_scales) return load(item<Float16>(weights_.scales, block, half));
    return load(item<float>(weights_.scales, block, half));
  }

  HWY_INLINE Floats zero_points(int64_t block, int half) const {
    if (format_.zero_points == low_bit::ZeroPoints::Middle) return splat(static_cast<float>(format_.middle()));
    if (format_.zero_points == low_bit::ZeroPoints::Floats) return load(item<float>(weights_.zero_points, block, half));
    return to_floats(widen_to_sums(item<uint8_t>(weights_.zero_points, block, half)));
  }

  /// The block may lie in a later panel, or past the last.
  HWY_INLINE void prefetch_scales(int64_t block) const {
    const std::byte* const first = weights_.scales + (first_item_ + block * kPanel) * format_.scale_bytes();
    __builtin_prefetch(first);
    if (kPanel > 16) __builtin_prefetch(first + 64);
  }

 private:
  template <typename T>
  HWY_INLINE const T* item(const std::byte* items, int64_t block, int half) const {
    return reinterpret_cast<const T*>(items) + first_item_ + block * kPanel + half * kLanes;
  }

  low_bit::Format format_;
  low_bit::Weights weights_;
  int64_t first_item_;
  const std::byte* levels_;
};

}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
