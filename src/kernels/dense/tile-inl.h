// The register tile's loops, for any arithmetic. Compiled once for each instruction set.
#if defined(BURNISH_KERNELS_DENSE_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_KERNELS_DENSE_TILE_INL_H
#undef BURNISH_KERNELS_DENSE_TILE_INL_H
#else
#define BURNISH_KERNELS_DENSE_TILE_INL_H
#endif

#include "kernels/dense/tile.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {

using namespace kernels::HWY_NAMESPACE;

/// AVX2 has 16 registers, the others 32. The fallback takes the larger tile, so that tests reach it on any machine.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

constexpr int most_tile_rows(int vectors) { return vectors > kTileVectors ? 4 : TileShape::kRows; }

struct FloatProduct {
  static HWY_INLINE Floats add(Floats sum, Floats a, Floats b) { return hn::MulAdd(a, b, sum); }
};

HWY_INLINE int64_t row_in_memory(const Output& output, int64_t row) {
  return output.row_index != nullptr ? output.row_index[row] : row;
}

/// The way out for any number of columns. Row 0 of `products` is row `rows.begin` of the output.
inline HWY_NOINLINE void store_rows(Matrix products, Range rows, int64_t columns, const Output& output) {
  const Output out = output;
  const bool clamps = out.clamps();
  for (int64_t i = 0; i < rows.size(); ++i) {
    const int64_t row = row_in_memory(out, rows.begin + i);
    for_each_vector(columns, [&](int64_t j, int64_t count) BURNISH_INLINE_LAMBDA {
      Floats z = load_up_to(products.data + i * products.row_stride + j, count);
      if (out.bias != nullptr) z += load_up_to(out.bias + j, count);
      if (out.residual != nullptr) z += load_up_to(out.residual + row * out.residual_stride + j, count);
      if (clamps) z = clamp(z, out.activation.alpha, out.activation.beta);
      store_up_to(z, out.sum_target() + row * out.stride + j, count);
    });
  }
}

/// kRows × kVectors sums, all in registers.
template <int kRows, int kVectors>
struct Sums {
  Floats at[kRows][kVectors];

  template <typename Body>
  HWY_INLINE void for_each(const Body& body) {
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      BURNISH_UNROLL
      for (int j = 0; j < kVectors; ++j) body(at[i][j], i, j * kLanes);
    }
  }

  HWY_INLINE void clear() {
    for_each([](Floats& sum, int, int) BURNISH_INLINE_LAMBDA { sum = zeros(); });
  }

  /// Adds the products of column `k` of the rows `a` with the row `b`.
  template <typename Product>
  HWY_INLINE void add_step(const float* const (&a)[kRows], int64_t k, const float* b) {
    Floats right[kVectors];
    BURNISH_UNROLL
    for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes);
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Floats left = splat(a[i][k]);
      BURNISH_UNROLL
      for (int j = 0; j < kVectors; ++j) at[i][j] = Product::add(at[i][j], left, right[j]);
    }
  }

  HWY_INLINE void write(const Output& output, int64_t first_row, int64_t columns) {
    if (HWY_UNLIKELY(columns < kVectors * kLanes)) {
      float spilled[kRows][kVectors * kLanes];
      for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { store(sum, &spilled[i][j]); });
      return store_rows({spilled[0], kVectors * kLanes}, {first_row, first_row + kRows}, columns, output);
    }
    int64_t rows[kRows];
    BURNISH_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i] = row_in_memory(output, first_row + i);
    if (const float* bias = output.bias) {
      for_each([&](Floats& sum, int, int j) BURNISH_INLINE_LAMBDA { sum += load(bias + j); });
    }
    if (const float* residual = output.residual) {
      const int64_t stride = output.residual_stride;
      for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { sum += load(residual + rows[i] * stride + j); });
    }
    if (output.clamps()) {
      const Activation bounds = output.activation;
      for_each([&](Floats& sum, int, int) BURNISH_INLINE_LAMBDA { sum = clamp(sum, bounds.alpha, bounds.beta); });
    }
    float* const target = output.sum_target();
    const int64_t stride = output.stride;
    for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { store(sum, target + rows[i] * stride + j); });
  }
};

/// Walks over memory that will be needed soon, asking for it to be brought into the second-level cache.
struct Fetcher {
  uintptr_t address;
  uintptr_t step;

  HWY_INLINE void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    address += step;
  }
};

/// Computes `rows`, a multiple of kRows, and returns where the fetcher has got to.
template <typename Product, int kRows, int kVectors>
HWY_NOINLINE uintptr_t sweep_tiles(const Sweep& sweep, Range rows, Fetcher fetcher) {
  // Few sums would each wait for their last addition, so odd steps get a set of their own.
  constexpr bool kTwoSets = kRows * kVectors <= 4;
  const Left& left = sweep.left;
  const int64_t a_step = left.matrix.column_stride;
  const int64_t b_step = sweep.panel_step;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Sums<kRows, kVectors> sums;
    Sums<kRows, kVectors> odd_sums;
    sums.clear();
    if constexpr (kTwoSets) odd_sums.clear();
    const float* b = sweep.panel;
    for (int64_t tap = 0; tap < left.taps; ++tap) {
      const float* a[kRows];
      if (left.table != nullptr) {
        BURNISH_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = left.table[tap * left.rows + row + i] + left.table_offset;
      } else {
        BURNISH_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = left.matrix.data + (row + i) * left.matrix.row_stride;
      }
      int64_t k = 0;
      for (int64_t pairs = left.depth >> 1; pairs > 0; --pairs) {
        fetcher.advance();
        sums.template add_step<Product>(a, k, b);
        k += a_step;
        b += b_step;
        if constexpr (kLanes == 16) fetcher.advance();
        (kTwoSets ? odd_sums : sums).template add_step<Product>(a, k, b);
        k += a_step;
        b += b_step;
      }
      if (left.depth & 1) {
        sums.template add_step<Product>(a, k, b);
        b += b_step;
      }
    }
    if constexpr (kTwoSets) {
      sums.for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { sum += odd_sums.at[i][j / kLanes]; });
    }
    sums.write(sweep.output, row, sweep.columns);
  }
  return fetcher.address;
}

template <typename Product, int kVectors, int kRows = most_tile_rows(kVectors)>
HWY_INLINE uintptr_t sweep_tiles_of(int64_t tile_rows, const Sweep& sweep, Range rows, Fetcher fetcher) {
  if constexpr (kRows > 1) {
    if (tile_rows < kRows) return sweep_tiles_of<Product, kVectors, kRows - 1>(tile_rows, sweep, rows, fetcher);
  }
  return sweep_tiles<Product, kRows, kVectors>(sweep, rows, fetcher);
}

template <typename Product, int kVectors = kTileVectors + 1>
HWY_INLINE void sweep_panel(const Sweep& sweep) {
  if constexpr (kVectors > 1) {
    if (sweep.columns <= (kVectors - 1) * kLanes) return sweep_panel<Product, kVectors - 1>(sweep);
  }
  // Rows are dealt out evenly, since a last tile of one row would take nearly as long as a full one.
  const auto rows = static_cast<uint32_t>(sweep.left.rows);
  const uint32_t tiles = (rows + most_tile_rows(kVectors) - 1) / most_tile_rows(kVectors);
  const uint32_t shorter = rows / tiles;
  const uint32_t boundary = rows % tiles * (shorter + 1);
  constexpr uint32_t kBytesPerFetch = kVectors * kLanes * sizeof(float) * (kLanes == 16 ? 1 : 2);
  Fetcher fetcher{reinterpret_cast<uintptr_t>(sweep.upcoming), std::min(64U, (kBytesPerFetch + tiles - 1) / tiles)};
  if (boundary > 0) fetcher.address = sweep_tiles_of<Product, kVectors>(shorter + 1, sweep, {0, boundary}, fetcher);
  sweep_tiles_of<Product, kVectors>(shorter, sweep, {boundary, rows}, fetcher);
}

}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
