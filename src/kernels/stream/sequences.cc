#include "kernels/stream/sequences.h"

#include <cstring>
#include <utility>

#include "base/hash.h"
#include "kernels/stream/arithmetic.h"

namespace burnish::kernels {
namespace {

/// How many columns run side by side.
constexpr int64_t kBand = 64;

template <typename T>
void cumulate_band(Combine kind, const void* x, void* result, int64_t length, int64_t stride, int64_t columns) {
  using Total = std::conditional_t<std::is_floating_point_v<T> || std::is_same_v<T, Float16>, double, T>;
  Total totals[kBand];
  std::fill_n(totals, columns, static_cast<Total>(kind == Combine::Product));
  for (int64_t row = 0; row < length * stride; row += stride) {
    for (int64_t i = 0; i < columns; ++i) {
      const auto term = convert<Total>(static_cast<const T*>(x)[row + i]);
      totals[i] =
          kind == Combine::Sum ? combine<Combine::Sum>(totals[i], term) : combine<Combine::Product>(totals[i], term);
      static_cast<T*>(result)[row + i] = convert<T>(totals[i]);
    }
  }
}

/// A key and an index. Ascending pairs are in the order of the result.
using Ranked = std::pair<uint64_t, int64_t>;

template <typename T>
uint64_t ascending_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    const double number = convert<double>(value) + 0.0;  // -0 becomes 0
    const auto bits = std::bit_cast<uint64_t>(number);
    return std::isnan(number) ? UINT64_MAX : bits ^ (static_cast<uint64_t>(static_cast<int64_t>(bits) >> 63) | kSign);
  }
}

/// Fills `ranked`, unless only the first is wanted: then it finds that one.
template <typename T>
void rank_row(const void* row, const TopK& problem, Ranked* ranked) {
  const uint64_t flip = problem.largest ? UINT64_MAX : 0;
  const int64_t length = problem.length;
  const auto* x = static_cast<const T*>(row);
  if (problem.k > 1) {
    for (int64_t i = 0; i < length; ++i) ranked[i] = {ascending_key(x[i]) ^ flip, i};
    return;
  }
  Ranked best{UINT64_MAX, 0};
  for (int64_t i = 0; i < length; ++i) {
    const uint64_t key = ascending_key(x[i]) ^ flip;
    if (key < best.first) best = {key, i};
  }
  *ranked = best;
}

/// In entries; a multiple of a cache line.
int64_t worker_room(const TopK& problem) { return round_up(problem.k > 1 ? problem.length : 1, 4); }

}  // namespace

void cumulate(DType dtype, Combine combine, const void* x, AroundAxis shape, void* result, ThreadPool& pool) {
  const auto run_band = visit_dtype(dtype, []<typename T>(T) { return &cumulate_band<T>; });
  const int64_t bands = ceil_div(shape.inner, kBand);
  const int64_t grain = grain_for(shape.length * std::min(shape.inner, kBand));
  pool.run_ranges(shape.outer * bands, grain, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % bands * kBand;
      const size_t offset = (task / bands * shape.length * shape.inner + column) * size_of(dtype);
      run_band(combine, static_cast<const std::byte*>(x) + offset, static_cast<std::byte*>(result) + offset,
               shape.length, shape.inner, std::min(kBand, shape.inner - column));
    }
  });
}

size_t TopK::scratch_bytes(int threads) const {
  return std::min<int64_t>(rows, threads) * worker_room(*this) * sizeof(Ranked);
}

void TopK::run(const void* x, void* values, int64_t* indices, void* scratch, ThreadPool& pool) const {
  const auto rank = visit_dtype(dtype, []<typename T>(T) { return &rank_row<T>; });
  const size_t size = size_of(dtype);
  pool.run_ranges(rows, grain_for(length), [&](int64_t begin, int64_t end, int worker) {
    Ranked* ranked = static_cast<Ranked*>(scratch) + (rows < pool.size() ? begin : worker) * worker_room(*this);
    for (int64_t row = begin; row < end; ++row) {
      const std::byte* from = static_cast<const std::byte*>(x) + row * length * size;
      rank(from, *this, ranked);
      if (k > 1) {
        std::nth_element(ranked, ranked + k - 1, ranked + length);
        std::sort(ranked, ranked + k - 1);
      }
      for (int64_t i = 0; i < k; ++i) {
        indices[row * k + i] = ranked[i].second;
        std::memcpy(static_cast<std::byte*>(values) + (row * k + i) * size, from + ranked[i].second * size, size);
      }
    }
  });
}

void random_uniform(uint64_t key, float* result, int64_t count, ThreadPool& pool) {
  pool.run_ranges(count, kTaskElements, [=](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t bits = mix_bits(key + static_cast<uint64_t>(i) * 0x9e3779b97f4a7c15U);
      result[i] = static_cast<float>(static_cast<std::int32_t>(bits >> 40)) * 0x1p-24F;
    }
  });
}

}  // namespace burnish::kernels
