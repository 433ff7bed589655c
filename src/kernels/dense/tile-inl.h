// The register tile's loops, for float32 and bfloat16. Compiled once for each instruction set.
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

/// Keeps the compiler from trading one counter for several, for which there are no registers.
template <typename T>
HWY_INLINE void keep_as_one(T& counter) {
  asm("" : "+r"(counter));
}

struct FloatProduct {
  static constexpr bool kIsWorthUnrolling = kLanes > 1;

  static HWY_INLINE void add(Floats& sum, Floats a, Floats b) { sum = hn::MulAdd(a, b, sum); }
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
      for (int j = 0; j < kVectors; ++j) Product::add(at[i][j], left, right[j]);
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

/// The lines that a tile will end on are asked for when it starts.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_sums(const Output& output, int64_t first_row) {
  const float* const target = output.sum_target();
  const bool has_own_residual = output.residual != nullptr && output.residual != target;
  for (int i = 0; i < kRows; ++i) {
    const int64_t row = row_in_memory(output, first_row + i);
    BURNISH_UNROLL
    for (int j = 0; j < kVectors * kLanes; j += 16) {
      __builtin_prefetch(target + row * output.stride + j);
      if (has_own_residual) __builtin_prefetch(output.residual + row * output.residual_stride + j);
      if (output.witness != nullptr) prefetch(output.witness + row * output.stride + j);
    }
  }
}

/// Walks over upcoming memory.
struct Fetcher {
  /// With AVX-512, a step of the tile is twice as many instructions.
  static constexpr int kStepsPerFetch = kLanes == 16 ? 1 : 2;

  uintptr_t address;
  uintptr_t stride;

  HWY_INLINE void before_step(int step) {
    if (step % kStepsPerFetch != 0) return;
    prefetch(reinterpret_cast<const void*>(address));
    address += stride;
    keep_as_one(address);
  }
};

/// Adds the products of one tap, and moves `b` past it.
template <typename Product, int kRows, int kVectors>
HWY_INLINE void add_tap(Sums<kRows, kVectors>& sums, const float* const (&a)[kRows], const float*& b,
                        const Sweep& sweep, Fetcher& fetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t a_step = sweep.left.matrix.column_stride;
  const int64_t b_step = sweep.panel_step;
  const int64_t depth = sweep.left.depth;
  const float* const end = b + depth * b_step;
  int64_t k = 0;
  const auto step = [&](Sums<kRows, kVectors>& into) BURNISH_INLINE_LAMBDA {
    into.template add_step<Product>(a, k, b);
    k += a_step;
    b += b_step;
    keep_as_one(k);
    keep_as_one(b);
  };
  // The usual case takes fewer instructions with its strides known, which counts where two threads share a core.
  if (Product::kIsWorthUnrolling && kRows >= 4 && a_step == 1 && b_step == kWidth) {
    for (const float* const stop = b + (depth & ~3) * kWidth; b != stop;) {
      BURNISH_UNROLL
      for (int i = 0; i < 4; ++i) {
        fetcher.before_step(i);
        sums.template add_step<Product>(a, k + i, b + i * kWidth);
      }
      k += 4;
      b += 4 * kWidth;
      keep_as_one(k);
      keep_as_one(b);
    }
  }
  // Few sums would each wait for their last addition, so odd steps get a set of their own.
  constexpr bool kTwoSets = kRows * kVectors <= 4;
  Sums<kRows, kVectors> odd_sums;
  if constexpr (kTwoSets) odd_sums.clear();
  if (depth & 1) step(sums);
  while (b != end) {
    fetcher.before_step(0);
    step(sums);
    fetcher.before_step(1);
    step(kTwoSets ? odd_sums : sums);
  }
  if constexpr (kTwoSets) {
    sums.for_each([&](Floats& sum, int i, int j) BURNISH_INLINE_LAMBDA { sum += odd_sums.at[i][j / kLanes]; });
  }
}

/// Computes `rows`, a multiple of kRows, and returns where the fetcher has got to.
template <typename Product, int kRows, int kVectors>
HWY_NOINLINE uintptr_t sweep_tiles(const Sweep& sweep, Range rows, Fetcher fetcher) {
  const Left& left = sweep.left;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    if (sweep.fetches_output) prefetch_sums<kRows, kVectors>(sweep.output, row);
    Sums<kRows, kVectors> sums;
    sums.clear();
    const float* b = sweep.panel;
    for (int64_t tap = 0; tap < left.taps; ++tap) {
      const float* a[kRows];
      if (left.table != nullptr) {
        BURNISH_UNROLL
        for (int i = 0; i < kRows; ++i) a[i] = left.table[tap * left.rows + row + i] + left.table_offset;
      } else {
        a[0] = left.matrix.data + row * left.matrix.row_stride;
        BURNISH_UNROLL
        for (int i = 1; i < kRows; ++i) a[i] = a[i - 1] + left.matrix.row_stride;
      }
      add_tap<Product>(sums, a, b, sweep, fetcher);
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
  const int64_t rows = sweep.left.rows;
  const int64_t tiles = ceil_div(rows, most_tile_rows(kVectors));
  const int64_t shorter = rows / tiles;
  const int64_t boundary = rows % tiles * (shorter + 1);
  constexpr int64_t kLine = 64;
  const int64_t fetches = std::max<int64_t>(tiles * sweep.left.taps * (sweep.left.depth / Fetcher::kStepsPerFetch), 1);
  const int64_t stride = std::min(kLine, ceil_div(sweep.upcoming.floats * sizeof(float), fetches));
  Fetcher fetcher{reinterpret_cast<uintptr_t>(sweep.upcoming.data), static_cast<uintptr_t>(stride)};
  if (boundary > 0) fetcher.address = sweep_tiles_of<Product, kVectors>(shorter + 1, sweep, {0, boundary}, fetcher);
  sweep_tiles_of<Product, kVectors>(shorter, sweep, {boundary, rows}, fetcher);
}

}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
