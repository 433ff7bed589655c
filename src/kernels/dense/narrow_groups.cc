#include "kernels/dense/narrow_groups.h"

#include <array>

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/narrow_groups.cc"
#include <hwy/foreach_target.h>

#include "kernels/dense/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

/// Lane i of each group gets what lane i + kBy had.
template <int kSize, int kBy>
HWY_INLINE Floats rotated(Floats v) {
  static constexpr auto kSources = [] {
    std::array<int32_t, kLanes> lanes{};
    for (int i = 0; i < kLanes; ++i) lanes[i] = i / kSize * kSize + (i + kBy) % kSize;
    return lanes;
  }();
  return hn::TableLookupLanes(v, hn::SetTableIndices(FloatTag(), kSources.data()));
}

/// The sum of kCount diagonals' sums, each rotated by its index.
template <int kSize, int kCount = kSize>
HWY_INLINE Floats joined(const Floats* sums) {
  if constexpr (kCount == 1) {
    return sums[0];
  } else {
    return joined<kSize, kCount / 2>(sums) + rotated<kSize, kCount / 2>(joined<kSize, kCount / 2>(sums + kCount / 2));
  }
}

HWY_INLINE Floats load_channels(const float* from, int64_t count) {
  return kMasksAreFree ? load_first(from, count) : load_up_to(from, count);
}

/// Spreads both ranges over so many steps.
class ImagePrefetcher {
 public:
  HWY_INLINE ImagePrefetcher(const NarrowGroups& groups, int64_t steps)
      : input_(PrefetchSchedule(groups.input_ahead, 1, steps).prefetcher),
        output_(PrefetchSchedule(groups.output_ahead, 1, steps).prefetcher) {}

  HWY_INLINE void before_step() {
    input_.before_step(0);
    output_.before_step(0);
  }

 private:
  Prefetcher input_;
  Prefetcher output_;
};

template <int kSize, int kRows>
HWY_INLINE void convolve_tile(const OperandA& a, int64_t row, const float* filters, const Output& output,
                              ImagePrefetcher& prefetcher) {
  Accumulators<kRows, kSize> sums;
  sums.clear();
  const float* const* entries = a.indirection + row;
  for (int64_t tap = 0; tap < a.taps; ++tap, entries += a.rows, filters += kSize * kLanes) {
    prefetcher.before_step();
    Floats x[kRows];
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) x[i] = load_channels(entries[i] + a.indirection_offset, a.depth);
    BURNISH_UNROLL
    for (int k = 0; k < kSize; ++k) {
      const Floats diagonal = load(filters + k * kLanes);
      BURNISH_UNROLL
      for (int i = 0; i < kRows; ++i) PinnedFloatMultiplyAdd::add(sums.at[i][k], x[i], diagonal);
    }
  }
  Accumulators<kRows, 1> results;
  results.for_each([&](Floats& sum, int i, int) BURNISH_INLINE_LAMBDA { sum = joined<kSize>(sums.at[i]); });
  results.write(output, row, a.depth);
}

template <int kSize>
HWY_NOINLINE void convolve_rows(const NarrowGroups& groups, const float* filters, const Output& output) {
  constexpr int kRows = std::min<int>(TileShape::kMr * kTileVectors / kSize, TileShape::kMr);
  const OperandA a = groups.a;
  ImagePrefetcher prefetcher(groups, a.rows / kRows * a.taps);
  int64_t row = 0;
  for (; row + kRows <= a.rows; row += kRows) convolve_tile<kSize, kRows>(a, row, filters, output, prefetcher);
  for (; row < a.rows; ++row) convolve_tile<kSize, 1>(a, row, filters, output, prefetcher);
}

template <int kSize, int kTaps>
HWY_INLINE void add_grads_of_taps(const OperandA& a, int64_t first_tap, Matrix dy, float* gradient,
                                  ImagePrefetcher& prefetcher) {
  Accumulators<kTaps, kSize> sums;
  gradient += first_tap * kSize * kLanes;
  sums.for_each([&](Floats& sum, int i, int j)
                    BURNISH_INLINE_LAMBDA { sum = load(gradient + i * kSize * kLanes + j); });
  const float* const* entries = a.indirection + first_tap * a.rows;
  for (int64_t row = 0; row < a.rows; ++row) {
    prefetcher.before_step();
    Floats x[kTaps];
    BURNISH_UNROLL
    for (int i = 0; i < kTaps; ++i) x[i] = load_channels(entries[i * a.rows + row] + a.indirection_offset, a.depth);
    Floats factor = load_channels(dy.data + row * dy.row_stride, a.depth);
    BURNISH_UNROLL
    for (int k = 0; k < kSize; ++k) {
      if (k > 0) factor = rotated<kSize, 1>(factor);
      BURNISH_UNROLL
      for (int i = 0; i < kTaps; ++i) FloatMultiplyAdd::add(sums.at[i][k], x[i], factor);
    }
  }
  sums.for_each([&](Floats& sum, int i, int j)
                    BURNISH_INLINE_LAMBDA { store(sum, gradient + i * kSize * kLanes + j); });
}

template <int kSize>
HWY_NOINLINE void add_grads(const NarrowGroups& groups, Matrix dy, float* gradient) {
  constexpr int kTaps = 3;
  const OperandA a = groups.a;
  ImagePrefetcher prefetcher(groups, a.taps / kTaps * a.rows);
  int64_t tap = 0;
  for (; tap + kTaps <= a.taps; tap += kTaps) add_grads_of_taps<kSize, kTaps>(a, tap, dy, gradient, prefetcher);
  for (; tap < a.taps; ++tap) add_grads_of_taps<kSize, 1>(a, tap, dy, gradient, prefetcher);
}

/// Calls `body` with the size as a template argument.
template <int kSize = 2, typename Body>
HWY_INLINE void visit_group_size([[maybe_unused]] int64_t size, [[maybe_unused]] const Body& body) {
  if constexpr (kSize < kLanes) {
    if (size == kSize) return body.template operator()<kSize>();
    visit_group_size<2 * kSize>(size, body);
  }
}

void convolve_narrow_here(const NarrowGroups& groups, const float* filters, const Output& output) {
  visit_group_size(groups.group_size,
                   [&]<int kSize>() BURNISH_INLINE_LAMBDA { convolve_rows<kSize>(groups, filters, output); });
}

void narrow_filter_grads_here(const NarrowGroups& groups, Matrix dy, float* gradient) {
  visit_group_size(groups.group_size,
                   [&]<int kSize>() BURNISH_INLINE_LAMBDA { add_grads<kSize>(groups, dy, gradient); });
}

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(convolve_narrow_here);
HWY_EXPORT(narrow_filter_grads_here);

void convolve_narrow_groups(const NarrowGroups& groups, const float* filters, const Output& output) {
  HWY_DYNAMIC_DISPATCH(convolve_narrow_here)(groups, filters, output);
}

void add_narrow_filter_grads(const NarrowGroups& groups, Matrix dy, float* gradient) {
  HWY_DYNAMIC_DISPATCH(narrow_filter_grads_here)(groups, dy, gradient);
}

}  // namespace burnish::kernels::dense
#endif
