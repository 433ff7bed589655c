#include <limits>

#include "kernels/stream/arithmetic.h"
#include "kernels/stream/reducer.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stream/vector_folds.cc"
#include <hwy/foreach_target.h>

#include "kernels/stream/doubles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

/// A float takes at most this many terms before it goes to the accumulator, which bounds the error of a sum.
constexpr int64_t kChain = 64;

struct Sum {
  using Total = double;
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats apply(Floats a, Floats b) { return a + b; }
  static HWY_INLINE void take(float term, double* total) { *total += term; }
  static HWY_INLINE void into_one(Floats v, double* total) { *total += sum_of_lanes(v); }
  static HWY_INLINE void into_each(Floats v, double* totals, int64_t count) { add_to_doubles(v, totals, count); }
};

template <Combine kCombine>
struct Extreme {
  using Total = float;
  static constexpr float kIdentity = std::numeric_limits<float>::infinity() * (kCombine == Combine::Min ? 1 : -1);
  static HWY_INLINE Floats apply(Floats a, Floats b) {
    return kCombine == Combine::Min ? minimum(a, b) : maximum(a, b);
  }
  static HWY_INLINE void take(float term, float* total) { *total = combine<kCombine>(*total, term); }
  static HWY_INLINE void into_one(Floats v, float* total) {
    const Floats best = kCombine == Combine::Min ? hn::MinOfLanes(FloatTag(), v) : hn::MaxOfLanes(FloatTag(), v);
    const bool has_nan = !hn::AllTrue(FloatTag(), v == v);
    *total = combine<kCombine>(*total, has_nan ? std::numeric_limits<float>::quiet_NaN() : hn::GetLane(best));
  }
  static HWY_INLINE void into_each(Floats v, float* totals, int64_t count) {
    store_up_to(apply(load_up_to(totals, count), v), totals, count);
  }
};

template <typename Op>
HWY_INLINE void fold_run(const float* x, int64_t length, typename Op::Total* total) {
  const Floats identity = splat(Op::kIdentity);
  for (int64_t i = 0; i < length;) {
    const int64_t end = std::min(length, i + 4 * kLanes * kChain);
    Floats parts[4] = {identity, identity, identity, identity};
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      BURNISH_UNROLL for (int k = 0; k < 4; ++k) parts[k] = Op::apply(parts[k], load(x + i + k * kLanes));
    }
    for (; i + kLanes <= end; i += kLanes) parts[0] = Op::apply(parts[0], load(x + i));
    if (i < end)
      parts[1] = Op::apply(parts[1], hn::IfThenElse(first_lanes(end - i), load_first(x + i, end - i), identity));
    Op::into_one(Op::apply(Op::apply(parts[0], parts[1]), Op::apply(parts[2], parts[3])), total);
    i = end;
  }
}

/// Folds kVectors vectors of columns; `count` is the number of columns in each vector.
template <typename Op, int kVectors>
HWY_INLINE void fold_columns(const float* x, int64_t rows, int64_t stride, int64_t count, typename Op::Total* totals) {
  Floats parts[kVectors];
  BURNISH_UNROLL for (int k = 0; k < kVectors; ++k) parts[k] = load_up_to(x + k * kLanes, count);
  for (int64_t row = 1; row < rows; ++row) {
    x += stride;
    BURNISH_UNROLL for (int k = 0; k < kVectors; ++k) parts[k] = Op::apply(parts[k], load_up_to(x + k * kLanes, count));
  }
  BURNISH_UNROLL for (int k = 0; k < kVectors; ++k) Op::into_each(parts[k], totals + k * kLanes, count);
}

template <typename Op>
void fold(const void* data, AroundAxis shape, void* accumulators) {
  const auto [groups, length, width] = shape;
  const auto* x = static_cast<const float*>(data);
  auto* totals = static_cast<typename Op::Total*>(accumulators);
  // Such as the two parts of complex numbers: crossing a vector's lanes would cost more than the terms.
  if (width == 1 && length <= 4) {
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t group = 0; group < groups; ++group) Op::take(x[group * length + i], totals + group);
    }
    return;
  }
  for (int64_t group = 0; group < groups; ++group, x += length * width, totals += width) {
    if (width == 1) {
      fold_run<Op>(x, length, totals);
      continue;
    }
    for (int64_t row = 0; row < length; row += kChain) {
      const int64_t rows = std::min(kChain, length - row);
      const float* block = x + row * width;
      int64_t i = 0;
      for (; i + 4 * kLanes <= width; i += 4 * kLanes) fold_columns<Op, 4>(block + i, rows, width, kLanes, totals + i);
      for (; i < width; i += kLanes) fold_columns<Op, 1>(block + i, rows, width, width - i, totals + i);
    }
  }
}

void add_run(const float* terms, float* totals, int64_t size) {
  for_each_vector(size, [&](int64_t i, int64_t count) BURNISH_INLINE_LAMBDA {
    store_up_to(load_up_to(totals + i, count) + load_up_to(terms + i, count), totals + i, count);
  });
}

FoldLoop find_fold(Combine combine) {
  if (combine == Combine::Sum) return fold<Sum>;
  return combine == Combine::Min ? fold<Extreme<Combine::Min>> : fold<Extreme<Combine::Max>>;
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(add_run);
HWY_EXPORT(find_fold);

void add_floats(const float* terms, float* totals, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_run)(terms, totals, count);
}

void add_parts(float* runs, int64_t parts, int64_t count, ThreadPool& pool) {
  if (parts == 1) return;
  pool.run_ranges(count, round_up(grain_for(parts), 16), [=](int64_t begin, int64_t end, int) {
    for (int64_t part = 1; part < parts; ++part) add_floats(runs + part * count + begin, runs + begin, end - begin);
  });
}

FoldLoop vector_fold(Combine combine) { return HWY_DYNAMIC_DISPATCH(find_fold)(combine); }

}  // namespace burnish::kernels
#endif
