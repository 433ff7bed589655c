#include "lower/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "base/function_ref.h"
#include "lower/arrays.h"

namespace burnish::lower {
namespace {

// Up to these lengths, one MatMul with the whole DFT matrix is faster than Cooley-Tukey or Bluestein's algorithm.
constexpr int64_t kLongestDirect = 128;
constexpr int64_t kLongestDirectPrime = 512;
constexpr int64_t kLargestFactor = 32;

// cos(2π·turn/period), exactly zero where it should be.
double cosine(int64_t turn, int64_t period) {
  return 4 * turn % period == 0 && 2 * turn % period != 0
             ? 0
             : std::cos(2 * std::numbers::pi * static_cast<double>(turn % period) / static_cast<double>(period));
}

// A constant that holds exp(sign·2πi·turn(row, column)/period).
Complex roots(Value like, const Shape& shape, int sign, int64_t period, FunctionRef<int64_t(int64_t, int64_t)> turn) {
  check_table_size(element_count(shape));
  std::vector<double> real;
  std::vector<double> imaginary;
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const int64_t angle = turn(row, column) % period;
      real.push_back(cosine(angle, period));
      imaginary.push_back(sign * cosine(4 * angle + 3 * period, 4 * period));
    }
  }
  return {table(like.graph(), like.dtype(), shape, real), table(like.graph(), like.dtype(), shape, imaginary)};
}

Complex fourier_matrix(Value like, const Shape& shape, int sign, int64_t period) {
  return roots(like, shape, sign, period, [](int64_t row, int64_t column) { return row * column; });
}

Complex each(Complex x, FunctionRef<Value(Value)> change) {
  return {change(x.real), x.imaginary ? change(x.imaginary) : Value()};
}

// `b` has both parts.
Complex product(Complex a, Complex b, Value (*multiply)(Value, Value)) {
  const Complex of_real{multiply(a.real, b.real), multiply(a.real, b.imaginary)};
  if (!a.imaginary) return of_real;
  return {of_real.real - multiply(a.imaginary, b.imaginary), of_real.imaginary + multiply(a.imaginary, b.real)};
}

Complex times(Complex a, Complex b) {
  return product(a, b, [](Value x, Value y) { return x * y; });
}

// Cooley and Tukey: with n = rest·a + b and k = c + factor·d, transform over a, turn by b·c, and transform over b.
Complex split_transform(Complex x, int sign, int64_t factor) {
  const int64_t length = x.real.dim(-1);
  const int64_t rest = length / factor;
  const Complex columns = each(x, [&](Value part) { return transposed(split_axis(part, -1, {factor, rest})); });
  const Complex first = fourier_transform(columns, sign, factor);
  const Complex turned = times(first, fourier_matrix(x.real, {rest, factor}, sign, length));
  const Complex second = fourier_transform(each(turned, &transposed), sign, rest);
  return each(second, [&](Value part) { return reshape(transposed(part), x.real.shape()); });
}

// Bluestein: kn = (k² + n² - (k - n)²)/2 makes the transform a convolution, which may have any length that suits.
Complex chirp_transform(Complex x, int sign) {
  const int64_t length = x.real.dim(-1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const Complex chirp = roots(x.real, {1, length}, sign, 2 * length, [](int64_t, int64_t n) { return n * n; });
  const Complex kernel = roots(x.real, {1, padded}, -sign, 2 * length, [&](int64_t, int64_t n) {
    const int64_t distance = std::min(n, padded - n);
    return distance * distance;
  });
  const Complex spectrum =
      times(fourier_transform(with_length(times(x, chirp), padded), -1, padded), fourier_transform(kernel, -1, padded));
  const Complex convolved = fourier_transform(spectrum, 1, length);
  return times(each(convolved, [&](Value part) { return part / static_cast<double>(padded); }), chirp);
}

}  // namespace

Complex with_length(Complex x, int64_t length) {
  return each(x, [&](Value part) { return pad_axis(part, -1, 0, length - part.dim(-1), 0); });
}

Complex fourier_transform(Complex x, int sign, int64_t bins) {
  const int64_t length = x.real.dim(-1);
  check_table_size(length);
  Dims shape = x.real.shape();
  const Complex rows = each(x, [&](Value part) { return merge_axes(part, 0, part.rank() - 1); });
  int64_t factor = kLargestFactor;
  while (length % factor != 0) --factor;
  const Complex y = length <= (factor > 1 ? kLongestDirect : kLongestDirectPrime)
                        ? product(rows, fourier_matrix(x.real, {length, bins}, sign, length), matmul)
                    : factor > 1 ? split_transform(rows, sign, factor)
                                 : chirp_transform(rows, sign);
  shape.back() = bins;
  return each(with_length(y, bins), [&](Value part) { return reshape(part, shape); });
}

}  // namespace burnish::lower
