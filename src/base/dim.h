// Sizes that may be left open, so that one graph serves many input shapes. See docs/contributing/open-sizes.md.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <vector>

#include "base/shape.h"

namespace burnish {

struct Expression;

/// A size, an offset or a count: a fixed number, or an expression in the sizes that a call leaves open. An open one
/// also carries an example, which is its value in the call that is being lowered.
///
/// Code may treat it as a number, and is then right for every call that the result is used for. A comparison goes by
/// the examples and records its outcome as a guard. A conversion to int64_t *pins* the Dim, by a guard that it equals
/// its example. So an int64_t where a Dim could stand costs a compilation for each size, and never a wrong result.
class Dim {
 public:
  Dim() = default;
  template <std::integral Integer>
  Dim(Integer number) : example_(static_cast<int64_t>(number)) {}
  explicit Dim(const Expression& expression);

  operator int64_t() const { return is_open() ? pin() : example_; }

  bool is_open() const { return expression_ != nullptr; }
  /// Null for a fixed number.
  const Expression* expression() const { return expression_; }
  /// Records nothing, so no result may depend on it. It is for messages.
  int64_t example() const { return example_; }
  /// A hash of the number or the expression, which is the same in every lowering.
  uint64_t key() const;

  enum class Arithmetic { Add, Subtract, Multiply, Divide };
  static Dim compute(Arithmetic arithmetic, Dim a, Dim b);
  static bool is_equal(Dim a, Dim b) {
    return a.expression_ == b.expression_ ? a.example_ == b.example_ : open_is_equal(a, b);
  }
  static bool is_less(Dim a, Dim b) {
    return a.expression_ == b.expression_ ? a.example_ < b.example_ : open_is_less(a, b);
  }

  Dim operator-() const { return compute(Arithmetic::Subtract, 0, *this); }
  Dim& operator+=(Dim other) { return *this = compute(Arithmetic::Add, *this, other); }
  Dim& operator-=(Dim other) { return *this = compute(Arithmetic::Subtract, *this, other); }
  Dim& operator*=(Dim other) { return *this = compute(Arithmetic::Multiply, *this, other); }
  Dim& operator/=(Dim other) { return *this = compute(Arithmetic::Divide, *this, other); }

 private:
  int64_t pin() const;
  static bool open_is_equal(Dim a, Dim b);
  static bool open_is_less(Dim a, Dim b);

  int64_t example_ = 0;
  const Expression* expression_ = nullptr;
};

/// The operators take a Dim beside a Dim or an integer. Beside a float, a Dim is converted, and so pinned.
template <typename A, typename B>
concept DimOperands = (std::same_as<A, Dim> && (std::same_as<B, Dim> || std::integral<B>)) ||
                      (std::integral<A> && std::same_as<B, Dim>);

// clang-format off
template <typename A, DimOperands<A> B> Dim operator+(A a, B b) { return Dim(a) += b; }
template <typename A, DimOperands<A> B> Dim operator-(A a, B b) { return Dim(a) -= b; }
template <typename A, DimOperands<A> B> Dim operator*(A a, B b) { return Dim(a) *= b; }
template <typename A, DimOperands<A> B> Dim operator/(A a, B b) { return Dim(a) /= b; }
template <typename A, DimOperands<A> B> Dim operator%(A a, B b) { return a - a / b * b; }
template <typename A, DimOperands<A> B> bool operator==(A a, B b) { return Dim::is_equal(a, b); }
template <typename A, DimOperands<A> B> bool operator!=(A a, B b) { return !Dim::is_equal(a, b); }
template <typename A, DimOperands<A> B> bool operator<(A a, B b) { return Dim::is_less(a, b); }
template <typename A, DimOperands<A> B> bool operator>(A a, B b) { return Dim::is_less(b, a); }
template <typename A, DimOperands<A> B> bool operator<=(A a, B b) { return !Dim::is_less(b, a); }
template <typename A, DimOperands<A> B> bool operator>=(A a, B b) { return !Dim::is_less(a, b); }
template <typename A, DimOperands<A> B> Dim ceil_div(A a, B b) { return (a + b - 1) / b; }
template <typename A, DimOperands<A> B> Dim round_up(A a, B multiple) { return ceil_div(a, multiple) * multiple; }
// clang-format on

/// The product in float32, rounded towards zero: how ONNX scales an axis.
Dim scaled(Dim size, float scale);

/// For choices that only make a program quicker. These two say no where yes would be an accident of the example, which
/// as a guard would give that one size a compilation of its own.
inline bool is_surely_equal(Dim a, Dim b) { return a.is_open() == b.is_open() && a == b; }
inline bool is_surely_multiple(Dim a, Dim b) { return (a.is_open() || !b.is_open()) && a % b == 0; }

/// The shape of a value in a graph.
struct Dims : std::vector<Dim> {
  using vector::vector;
  Dims(const Shape& shape) : vector(shape.begin(), shape.end()) {}
  /// Pins them.
  operator Shape() const { return {begin(), end()}; }

  bool is_open() const;
  /// See Dim::example.
  Shape example() const;
};

bool operator==(const Dims& a, const Dims& b);
bool is_surely_equal(const Dims& a, const Dims& b);

/// NumPy's rule.
Dims broadcast_shapes(const Dims& a, const Dims& b);
Dim checked_product(const Dims& shape);

// As for a Shape. They are templates so that a list in braces still means a Shape.
template <std::same_as<Dims> Sizes>
Dim element_count(const Sizes& shape) {
  return checked_product(shape);
}

template <std::same_as<Dims> Sizes>
Dim element_count(const Sizes& shape, size_t first, size_t last) {
  Dim count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
  return count;
}

template <std::same_as<Dims> Sizes>
Dims dense_strides(const Sizes& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

template <std::same_as<Dims> Sizes>
Dims permuted(const Sizes& values, const Axes& order) {
  Dims result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[i] = values[order[i]];
  return result;
}

template <std::same_as<Dims> Sizes>
std::string to_string(const Sizes& shape) {
  return to_string(shape.example());
}

}  // namespace burnish

template <>
struct fmt::formatter<burnish::Dim> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(burnish::Dim size, format_context& context) {
    // fmt::format_to would not link with <fmt/core.h> alone.
    auto out = context.out();
    for (const char digit : std::to_string(size.example())) *out++ = digit;
    return out;
  }
};
