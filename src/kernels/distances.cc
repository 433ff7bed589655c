#include "kernels/distances.h"

#include <algorithm>

#include "base/shape.h"
#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/distances.cc"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

/// From `kRows` rows to one vector of points, of which `left` exist.
template <int kRows>
HWY_INLINE void distance_tile(const float* x, int64_t features, const float* points, int64_t count, int64_t left,
                              float* distances) {
  Floats sums[kRows];
  for (Floats& sum : sums) sum = zeros();
  for (int64_t feature = 0; feature < features; ++feature) {
    const Floats coordinates = load_up_to(points + feature * count, left);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Floats difference = coordinates - splat(x[row * features + feature]);
      sums[row] = hn::MulAdd(difference, difference, sums[row]);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) store_up_to(sums[row], distances + row * count, left);
}

void distances_of_rows(const float* x, int64_t rows, int64_t features, const float* points, int64_t count,
                       float* distances) {
  constexpr int kTileRows = 8;
  for (int64_t first = 0; first < count; first += kLanes) {
    int64_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) {
      distance_tile<kTileRows>(x + row * features, features, points + first, count, count - first,
                               distances + row * count + first);
    }
    for (; row < rows; ++row)
      distance_tile<1>(x + row * features, features, points + first, count, count - first,
                       distances + row * count + first);
  }
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(distances_of_rows);

void squared_distances(const Tensor& x, const Tensor& points, Tensor& distances, ThreadPool& pool) {
  constexpr int64_t kRowsOfTask = 64;
  const int64_t rows = x.shape()[0], features = x.shape()[1], count = points.shape()[1];
  pool.run(ceil_div(rows, kRowsOfTask), [&](int64_t task, int /*worker*/) {
    const int64_t first = task * kRowsOfTask;
    const auto compute = HWY_DYNAMIC_DISPATCH(distances_of_rows);
    compute(&x.values<float>()[first * features], std::min(kRowsOfTask, rows - first), features,
            points.values<float>().data(), count, &distances.values<float>()[first * count]);
  });
}

}  // namespace burnish::kernels
#endif
