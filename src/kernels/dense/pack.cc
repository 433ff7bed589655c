#include "kernels/dense/pack.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/pack.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

using namespace kernels::HWY_NAMESPACE;

// The rows of a matrix are too short for the hardware prefetcher, so we prefetch this many ahead.
constexpr int64_t kRowsAhead = 8;

void copy_elements(Matrix source, int64_t rows, int64_t columns, float* target, int64_t target_stride) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) target[i * target_stride + j] = *source.at(i, j).data;
  }
}

#if HWY_TARGET == HWY_SCALAR
constexpr auto copy_transposing = copy_elements;
#else
/// Four floats from each of the columns 0, 4, 8, ... of a source.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_fours(Tag d, const float* source, int64_t source_stride) {
  if constexpr (hn::MaxLanes(d) == 4) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, load_fours(half, source + hn::MaxLanes(half) * source_stride, source_stride),
                       load_fours(half, source, source_stride));
  }
}

/// Makes four rows, each one vector long.
template <typename Tag>
HWY_INLINE void transpose_four(Tag d, const float* source, int64_t source_stride, float* target,
                               int64_t target_stride) {
  const auto c0 = load_fours(d, source, source_stride);
  const auto c1 = load_fours(d, source + source_stride, source_stride);
  const auto c2 = load_fours(d, source + 2 * source_stride, source_stride);
  const auto c3 = load_fours(d, source + 3 * source_stride, source_stride);
  const auto low02 = hn::InterleaveLower(d, c0, c2);
  const auto low13 = hn::InterleaveLower(d, c1, c3);
  const auto high02 = hn::InterleaveUpper(d, c0, c2);
  const auto high13 = hn::InterleaveUpper(d, c1, c3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, target);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, target + target_stride);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, target + 2 * target_stride);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, target + 3 * target_stride);
}

/// The last piece in each direction overlaps the one before it.
template <typename Tag>
HWY_INLINE void transpose_pieces(Tag d, Matrix source, int64_t rows, int64_t columns, float* target,
                                 int64_t target_stride) {
  constexpr int64_t kWidth = hn::MaxLanes(d);
  constexpr int64_t kAhead = std::max(kRowsAhead, kWidth);
  constexpr int64_t kBand = 256;  // rows whose target lines stay in the cache until they are full
  for (int64_t band = 0; band < rows; band += kBand) {
    const int64_t band_end = std::min(rows, band + kBand);
    for (int64_t column = 0; column < columns; column += kWidth) {
      const int64_t j = std::min(column, columns - kWidth);
      for (int64_t row = band; row < band_end; row += 4) {
        const int64_t i = std::min(row, rows - 4);
        // Four consecutive pieces together prefetch one cache line in each of kWidth later columns.
        BURNISH_UNROLL
        for (int64_t later = 0; later < kWidth; later += 4) {
          prefetch(source.data + (j + kAhead + later + (row >> 2 & 3)) * source.column_stride + (row & ~15));
        }
        transpose_four(d, source.data + j * source.column_stride + i, source.column_stride,
                       target + i * target_stride + j, target_stride);
      }
    }
  }
}

/// For a source with contiguous columns.
void copy_transposing(Matrix source, int64_t rows, int64_t columns, float* target, int64_t target_stride) {
  if (rows < 4 || columns < 4) return copy_elements(source, rows, columns, target, target_stride);
  if (columns >= kLanes) return transpose_pieces(FloatTag(), source, rows, columns, target, target_stride);
  transpose_pieces(hn::Full128<float>(), source, rows, columns, target, target_stride);
}
#endif

void copy_here(Matrix source, int64_t rows, int64_t columns, float* target, int64_t target_stride, bool pad) {
  if (source.column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* from = source.data + i * source.row_stride;
      float* to = target + i * target_stride;
      for_each_vector(columns, [&](int64_t j, int64_t count) BURNISH_INLINE_LAMBDA {
        prefetch(from + kRowsAhead * source.row_stride + j);
        store_up_to(load_up_to(from + j, count), to + j, pad ? kLanes : count);
      });
    }
    return;
  }
  if (pad && columns % kLanes != 0) {
    for (int64_t i = 0; i < rows; ++i) store(zeros(), target + i * target_stride + columns / kLanes * kLanes);
  }
  (source.row_stride == 1 ? copy_transposing : copy_elements)(source, rows, columns, target, target_stride);
}

void gather_here(const float* const* sources, int64_t offset, int64_t rows, int64_t columns, float* target,
                 int64_t target_stride) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* const from = sources[i] + offset;
    const float* const later = sources[std::min(i + kRowsAhead, rows - 1)] + offset;
    for_each_vector(columns, [&](int64_t j, int64_t count) BURNISH_INLINE_LAMBDA {
      prefetch(later + j);
      store_up_to(load_up_to(from + j, count), target + i * target_stride + j, count);
    });
  }
}

/// Each panel of the target has `packed_rows`, of which `rows` are written.
void pack_here(Matrix source, Range rows, int64_t packed_rows, const Panels& panels, Range range, float* target) {
  // A few rows at a time are read across all panels, so that the hardware prefetcher sees a few long streams.
  const int64_t band = source.column_stride == 1 ? 8 : rows.size();
  for (int64_t row = rows.begin; row < rows.end; row += band) {
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      const Range columns = panels.columns(panel);
      const int64_t width = panels.width(panel);
      copy_here(source.at(row, columns.begin), std::min(band, rows.end - row), columns.size(),
                target + (columns.begin - panels.first(range.begin)) * packed_rows + row * width, width, true);
    }
  }
}

void add_parts_here(float* first, int64_t size, int64_t parts, int64_t stride) {
  for_each_vector(size, [&](int64_t i, int64_t count) BURNISH_INLINE_LAMBDA {
    Floats sum = load_up_to(first + i, count);
    for (int64_t part = 1; part < parts; ++part) sum += load_up_to(first + part * stride + i, count);
    store_up_to(sum, first + i, count);
  });
}

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(copy_here);
HWY_EXPORT(gather_here);
HWY_EXPORT(pack_here);
HWY_EXPORT(add_parts_here);

void copy_matrix(Matrix source, int64_t rows, int64_t columns, float* target, int64_t target_stride, bool pad) {
  HWY_DYNAMIC_DISPATCH(copy_here)(source, rows, columns, target, target_stride, pad);
}

void gather_rows(const float* const* sources, int64_t offset, int64_t rows, int64_t columns, float* target,
                 int64_t target_stride) {
  HWY_DYNAMIC_DISPATCH(gather_here)(sources, offset, rows, columns, target, target_stride);
}

void pack_panels(Matrix source, int64_t rows, const Panels& panels, Range range, float* target) {
  HWY_DYNAMIC_DISPATCH(pack_here)(source, {0, rows}, rows, panels, range, target);
}

void pack_panels(Matrix source, Range rows, Range panels, const OperandB& target) {
  HWY_DYNAMIC_DISPATCH(pack_here)
  (source, rows, target.packed_rows, target.panels, panels, const_cast<float*>(target.at(0, panels.begin)));
}

void add_parts(float* first, int64_t size, int64_t parts, int64_t stride) {
  if (parts > 1) HWY_DYNAMIC_DISPATCH(add_parts_here)(first, size, parts, stride);
}

}  // namespace burnish::kernels::dense
#endif
