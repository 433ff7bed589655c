#include "kernels/stream/depthwise_tiles.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stream/depthwise_tiles.cc"
#include <hwy/foreach_target.h>

#include "kernels/stream/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

static_assert(kFilterBlock % kLanes == 0);

/// Hides where a pointer came from. The compiler would otherwise keep a counter for each address that is derived from
/// it, and run out of registers.
template <typename T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

HWY_INLINE int64_t filter_offset(const DepthwiseTile& tile, uint64_t channel) {
  return static_cast<int64_t>(channel / kFilterBlock * tile.block_size + channel % kFilterBlock);
}

/// Writes one pixel of a tile with non-temporal stores. It holds back half a cache line until the other half comes: a
/// processor has few write-combining buffers, and flushing a partial line costs as much as several whole ones.
class LineWriter {
 public:
  HWY_INLINE void write(Floats v, int64_t channel, float* to) {
    if constexpr (2 * kLanes == kLineFloats) {
      if ((channel & kLanes) == 0) return store(v, held_);
      stream(load(held_), to - kLanes);
    }
    stream(v, to);
  }

 private:
  float held_[kLanes];
};

template <int kPixels>
HWY_INLINE void start_sums(const TileOutput& output, int64_t channel, Lanes lanes, Floats (&sums)[kPixels]) {
  const Floats bias = output.bias != nullptr ? lanes.load(output.bias + channel) : zeros();
  BURNISH_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = bias;
}

template <int kPixels>
HWY_INLINE void load_pixels(const DepthwiseTile& tile, const float* from, Lanes lanes, Floats (&pixels)[kPixels]) {
  BURNISH_UNROLL for (int p = 0; p < kPixels; ++p, from = opaque(from + tile.pixel_stride)) {
    pixels[p] = HWY_LIKELY(p < tile.valid) ? lanes.load(from) : zeros();
  }
}

/// kWhole promises that all pixels exist and that there is no residual, and needs `lines`.
template <bool kWhole, int kPixels>
HWY_INLINE void store_sums(const DepthwiseTile& tile, const TileOutput& output, int64_t offset, int64_t channel,
                           Lanes lanes, Floats (&sums)[kPixels], LineWriter* lines = nullptr) {
  if (!kWhole && output.residual != nullptr) {
    Floats residuals[kPixels];
    load_pixels(tile, output.residual + offset + channel, lanes, residuals);
    BURNISH_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = sums[p] + residuals[p];
  }
  if (output.clamps) {
    BURNISH_UNROLL for (int p = 0; p < kPixels; ++p) sums[p] = clamp(sums[p], output.low, output.high);
  }
  float* to = output.result + offset + channel;
  if (kWhole && output.streams) {
    BURNISH_UNROLL for (int p = 0; p < kPixels; ++p, to = opaque(to + tile.pixel_stride)) {
      lines[p].write(sums[p], channel, to);
    }
    return;
  }
  BURNISH_UNROLL for (int p = 0; p < kPixels; ++p, to = opaque(to + tile.pixel_stride)) {
    if (!kWhole && p >= tile.valid) break;
    lanes.store(sums[p], to);
  }
}

// Any shape of tile, and any number of channels.

template <int kPixels>
HWY_NOINLINE void convolve_any(const DepthwiseTile& tile, const float* filters, const TileOutput& output) {
  const TileShape shape = tile.shape;
  for (int64_t c = tile.first_channel; c < tile.end_channel; c += kLanes) {
    const Lanes lanes(tile.end_channel - c);
    for (const TileRow& row : tile.rows) {
      Floats sums[kPixels];
      start_sums(output, c, lanes, sums);
      for (int64_t i = 0; i < row.filter_rows; ++i) {
        const float* weights = filters + filter_offset(tile, c) + row.filter_offsets[i];
        for (int64_t k = 0; k < shape.taps; ++k) {
          const Floats weight = load(weights + k * kFilterBlock);
          const float* const* source = row.sources + i * shape.sources() + k * shape.tap_step;
          BURNISH_UNROLL for (int p = 0; p < kPixels; ++p, source += shape.pixel_step) {
            sums[p] = hn::MulAdd(lanes.load(*source + tile.shift + c), weight, sums[p]);
          }
        }
      }
      store_sums<false>(tile, output, row.offset, c, lanes, sums);
    }
  }
}

template <int kPixels>
HWY_NOINLINE void correlate_any(const DepthwiseTile& tile, const float* pixels, float* filters) {
  const TileShape shape = tile.shape;
  for (int64_t c = tile.first_channel; c < tile.end_channel; c += kLanes) {
    const Lanes lanes(tile.end_channel - c);
    for (const TileRow& row : tile.rows) {
      Floats own[kPixels];
      load_pixels(tile, pixels + row.offset + c, lanes, own);
      for (int64_t i = 0; i < row.filter_rows; ++i) {
        float* totals = filters + filter_offset(tile, c) + row.filter_offsets[i];
        for (int64_t k = 0; k < shape.taps; ++k) {
          const float* const* source = row.sources + i * shape.sources() + k * shape.tap_step;
          Floats sum = zeros();
          BURNISH_UNROLL for (int p = 0; p < kPixels; ++p, source += shape.pixel_step) {
            sum = hn::MulAdd(lanes.load(*source + tile.shift + c), own[p], sum);
          }
          store(sum + load(totals + k * kFilterBlock), totals + k * kFilterBlock);
        }
      }
    }
  }
}

// Tiles whose shape is known when compiling. Where masks cost something, they leave a partial vector to the above.

HWY_INLINE int64_t unrolled_end(const DepthwiseTile& tile) {
  return kMasksAreFree ? tile.end_channel : tile.end_channel / kLanes * kLanes;
}

HWY_INLINE DepthwiseTile from_channel(DepthwiseTile tile, int64_t channel) {
  tile.first_channel = channel;
  return tile;
}

/// Prefetches as many floats as kPixels pixels have in one vector of channels.
template <int kPixels>
HWY_INLINE void prefetch_share(const float* ahead, int64_t channel) {
  if (ahead == nullptr) return;
  BURNISH_UNROLL for (int i = 0; i < kPixels * kLanes; i += kLineFloats) prefetch(ahead + channel * kPixels + i);
}

/// Calls `product(source, pixel, tap)` for every pair, loading each source once.
template <int kPixels, int kTaps, int kStride, typename Product>
HWY_INLINE void for_each_product(const float* const* sources, int64_t offset, Lanes lanes, const Product& product) {
  BURNISH_UNROLL for (int j = 0; j < (kPixels - 1) * kStride + kTaps; ++j) {
    const Floats source = lanes.load(sources[j] + offset);
    BURNISH_UNROLL for (int k = j % kStride; k < kTaps; k += kStride) {
      if (k <= j && (j - k) / kStride < kPixels) product(source, (j - k) / kStride, k);
    }
  }
}

template <int kPixels, int kTaps, int kStride>
void convolve(const DepthwiseTile& shared_tile, const float* filters, const TileOutput& shared_output) {
  // Local copies, so that the compiler need not reload them after each store.
  const DepthwiseTile tile = shared_tile;
  TileOutput output = shared_output;
  output.streams = output.streams && can_stream(output.result, tile.end_channel);
  LineWriter lines[kPixels];
  const bool is_whole = tile.valid == kPixels && output.residual == nullptr;
  const int64_t end = unrolled_end(tile);
  for (int64_t c = tile.first_channel; c < end; c += kLanes) {
    const Lanes lanes(kMasksAreFree ? end - c : kLanes);
    const float* block = filters + filter_offset(tile, c);
    for (const TileRow& row : tile.rows) {
      const float* const* sources = row.sources;
      prefetch_share<kPixels * kStride * kStride>(row.source_ahead, c);
      prefetch_share<kPixels>(row.target_ahead, c);
      Floats sums[kPixels];
      start_sums(output, c, lanes, sums);
      const auto add_filter_row = [&](int64_t i) BURNISH_INLINE_LAMBDA {
        const float* filter_row = opaque(block + row.filter_offsets[i]);
        Floats weights[kTaps];
        BURNISH_UNROLL for (int k = 0; k < kTaps; ++k) weights[k] = load(filter_row + k * kFilterBlock);
        for_each_product<kPixels, kTaps, kStride>(sources, tile.shift + c, lanes,
                                                  [&](Floats source, int p, int k) BURNISH_INLINE_LAMBDA {
                                                    sums[p] = hn::MulAdd(source, weights[k], sums[p]);
                                                  });
        sources += (kPixels - 1) * kStride + kTaps;
      };
      if (kTaps == 3 && row.filter_rows == 3) {
        BURNISH_UNROLL for (int i = 0; i < 3; ++i) add_filter_row(i);
      } else {
        for (int64_t i = 0; i < row.filter_rows; ++i) add_filter_row(i);
      }
      if (HWY_LIKELY(is_whole)) {
        store_sums<true>(tile, output, row.offset, c, lanes, sums, lines);
      } else {
        store_sums<false>(shared_tile, shared_output, row.offset, c, lanes, sums);
      }
    }
  }
  if (end < tile.end_channel) convolve_any<kPixels>(from_channel(shared_tile, end), filters, shared_output);
}

template <int kPixels, int kTaps, int kStride>
void correlate(const DepthwiseTile& shared_tile, const float* pixels, float* filters) {
  const DepthwiseTile tile = shared_tile;
  const int64_t end = unrolled_end(tile);
  for (int64_t c = tile.first_channel; c < end; c += kLanes) {
    const Lanes lanes(kMasksAreFree ? end - c : kLanes);
    float* block = filters + filter_offset(tile, c);
    for (const TileRow& row : tile.rows) {
      const float* const* sources = row.sources;
      prefetch_share<kPixels * kStride * kStride>(row.source_ahead, c);
      prefetch_share<kPixels>(row.target_ahead, c);
      Floats own[kPixels];
      load_pixels(tile, pixels + row.offset + c, lanes, own);
      for (int64_t i = 0; i < row.filter_rows; ++i, sources += (kPixels - 1) * kStride + kTaps) {
        Floats sums[kTaps];
        for_each_product<kPixels, kTaps, kStride>(
            sources, tile.shift + c, lanes, [&](Floats source, int p, int k) BURNISH_INLINE_LAMBDA {
              sums[k] = p == 0 ? source * own[p] : hn::MulAdd(source, own[p], sums[k]);
            });
        float* totals = opaque(block + row.filter_offsets[i]);
        BURNISH_UNROLL for (int k = 0; k < kTaps; ++k)
            store(sums[k] + load(totals + k * kFilterBlock), totals + k * kFilterBlock);
      }
    }
  }
  if (end < tile.end_channel) correlate_any<kPixels>(from_channel(shared_tile, end), pixels, filters);
}

template <int kPixels, int kTaps, int kStride>
constexpr TileLoops kUnrolled{convolve<kPixels, kTaps, kStride>, correlate<kPixels, kTaps, kStride>};

template <int kPixels>
TileLoops loops_of_width([[maybe_unused]] const TileShape& shape) {
#if HWY_TARGET != HWY_SCALAR
  if (shape.tap_step == 1 && shape.pixel_step == 1) {
    // The input gradient of a filter with a stride of 2 alternates between its even taps and its odd ones.
    if (shape.taps == 1) return {convolve<kPixels, 1, 1>, correlate_any<kPixels>};
    if (shape.taps == 2) return {convolve<kPixels, 2, 1>, correlate_any<kPixels>};
    if (shape.taps == 3) return kUnrolled<kPixels, 3, 1>;
    if (shape.taps == 5) return kUnrolled<kPixels, 5, 1>;
    if (shape.taps == 7) return kUnrolled<kPixels, 7, 1>;
  }
  if (shape.tap_step == 1 && shape.pixel_step == 2) {
    if (shape.taps == 3) return kUnrolled<kPixels, 3, 2>;
    if (shape.taps == 5) return kUnrolled<kPixels, 5, 2>;
    if (shape.taps == 7) return kUnrolled<kPixels, 7, 2>;
  }
#endif
  return {convolve_any<kPixels>, correlate_any<kPixels>};
}

TileLoops find_loops(const TileShape& shape) {
  return shape.pixels == 7 ? loops_of_width<7>(shape) : loops_of_width<8>(shape);
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(find_loops);

TileLoops tile_loops(const TileShape& shape) { return HWY_DYNAMIC_DISPATCH(find_loops)(shape); }

}  // namespace burnish::kernels
#endif
