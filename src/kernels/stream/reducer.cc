#include "kernels/stream/reducer.h"

#include <cstring>

#include "kernels/stream/arithmetic.h"
#include "kernels/stream/copy.h"

namespace burnish::kernels {
namespace {

template <Combine kCombine, typename T>
void fold_elements(const void* data, AroundAxis shape, void* accumulators) {
  const auto* x = static_cast<const T*>(data);
  auto* totals = static_cast<T*>(accumulators);
  for (int64_t group = 0; group < shape.outer; ++group, totals += shape.inner) {
    if (shape.inner == 1) {
      T total = *totals;
      for (int64_t row = 0; row < shape.length; ++row) total = combine<kCombine>(total, *x++);
      *totals = total;
      continue;
    }
    for (int64_t row = 0; row < shape.length; ++row) {
      for (int64_t i = 0; i < shape.inner; ++i) totals[i] = combine<kCombine>(totals[i], *x++);
    }
  }
}

template <typename T>
T identity_of(Combine combine) {
  using Limits = std::numeric_limits<T>;
  if (combine == Combine::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (combine == Combine::Max) return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  return static_cast<T>(combine == Combine::Product);
}

}  // namespace

FoldLoop plain_fold(Combine combine, DType dtype) {
  return visit_dtype(dtype, [combine]<typename T>(T) -> FoldLoop {
    switch (combine) {
      case Combine::Sum: return fold_elements<Combine::Sum, T>;
      case Combine::Product: return fold_elements<Combine::Product, T>;
      case Combine::Min: return fold_elements<Combine::Min, T>;
      default: return fold_elements<Combine::Max, T>;
    }
  });
}

Reducer::Reducer(Combine combine, DType dtype)
    : result_type(dtype),
      accumulator_type(dtype == DType::Float32 && combine == Combine::Sum ? DType::Float64 : dtype),
      fold(dtype == DType::Float32 && combine != Combine::Product ? vector_fold(combine) : plain_fold(combine, dtype)),
      merge(plain_fold(combine, accumulator_type)) {
  visit_dtype(accumulator_type, [&]<typename T>(T) {
    const T element = convert<T>(identity_of<std::conditional_t<std::is_same_v<T, Float16>, float, T>>(combine));
    std::memcpy(&identity, &element, sizeof(T));
  });
}

void Reducer::clear(void* accumulators, int64_t count) const {
  fill_elements(size_of(accumulator_type), &identity, accumulators, count);
}

void Reducer::finish(const void* accumulators, void* results, int64_t count) const {
  convert_elements(accumulators, accumulator_type, results, result_type, count);
}

}  // namespace burnish::kernels
