#include "base/dim.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/symbols.h"

namespace burnish {
namespace {

Symbols& symbols_of(Dim a, Dim b) { return *(a.is_open() ? a : b).expression()->symbols; }

/// Wraps around, as ONNX's integers do.
int64_t compute_fixed(Dim::Arithmetic arithmetic, int64_t a, int64_t b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  switch (arithmetic) {
    case Dim::Arithmetic::Add: return static_cast<int64_t>(left + right);
    case Dim::Arithmetic::Subtract: return static_cast<int64_t>(left - right);
    case Dim::Arithmetic::Multiply: return static_cast<int64_t>(left * right);
    case Dim::Arithmetic::Divide: break;
  }
  require(b != 0, "a size is divided by 0");
  return b == -1 ? static_cast<int64_t>(-left) : a / b;
}

}  // namespace

Dim::Dim(const Expression& expression) : example_(expression.example), expression_(&expression) {}

uint64_t Dim::key() const { return is_open() ? expression_->key : example_; }

int64_t Dim::pin() const {
  open_is_equal(*this, example_);
  return example_;
}

Dim Dim::compute(Arithmetic arithmetic, Dim a, Dim b) {
  if (a.is_open() || b.is_open()) {
    if (const std::optional<Dim> result = symbols_of(a, b).compute(arithmetic, a, b)) return *result;
  }
  return compute_fixed(arithmetic, a, b);
}

bool Dim::open_is_equal(Dim a, Dim b) {
  const bool outcome = a.example_ == b.example_;
  symbols_of(a, b).guard(a, outcome ? Relation::Equal : Relation::Unequal, b);
  return outcome;
}

bool Dim::open_is_less(Dim a, Dim b) {
  const bool outcome = a.example_ < b.example_;
  symbols_of(a, b).guard(a, outcome ? Relation::Less : Relation::AtLeast, b);
  return outcome;
}

Dim scaled(Dim size, float scale) {
  // Float32 holds these products exactly.
  if (scale == std::floor(scale) && scale <= 1 << 12 && size * static_cast<int64_t>(scale) <= 1 << 24) {
    return size * static_cast<int64_t>(scale);
  }
  return size.is_open() ? size.expression()->symbols->scaled(size, scale) : Dim(scaled_number(size, scale));
}

bool Dims::is_open() const { return std::ranges::any_of(*this, &Dim::is_open); }

Shape Dims::example() const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), &Dim::example);
  return shape;
}

bool operator==(const Dims& a, const Dims& b) {
  if (a.size() != b.size()) return false;
  // A difference between fixed sizes settles it without any guard.
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (!a[axis].is_open() && !b[axis].is_open() && a[axis] != b[axis]) return false;
  }
  return std::equal(a.begin(), a.end(), b.begin());
}

bool is_surely_equal(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, {}, &Dim::is_open, &Dim::is_open) && a == b;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const bool a_is_longer = a.size() >= b.size();
  Dims result = a_is_longer ? a : b;
  const Dims& shorter = a_is_longer ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim& size = result[result.size() - shorter.size() + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != 1) {
      if (shorter[axis] != size) fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
      if (!shorter[axis].is_open()) size = shorter[axis];
    }
  }
  return result;
}

Dim checked_product(const Dims& shape) {
  Dim count = 1;
  int64_t extent = 1;
  bool is_usual = shape.size() <= kMaxRank;
  for (const Dim size : shape) {
    is_usual = is_usual && size >= 0 && !__builtin_mul_overflow(extent, std::max<int64_t>(size.example(), 1), &extent);
    count *= size;
  }
  // The check of a Shape has the messages.
  if (!is_usual || extent > kMaxElements || count > kMaxElements) return element_count(Shape(shape));
  return count;
}

}  // namespace burnish
