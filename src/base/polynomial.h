#pragma once

#include <optional>
#include <vector>

#include "base/shape.h"

namespace burnish {

/// A polynomial with integer coefficients in numbered variables. Equal polynomials have equal terms.
struct Polynomial {
  struct Term {
    int64_t coefficient = 0;
    /// Descending, with a variable as often as its power says.
    std::vector<int> variables;
  };

  static Polynomial constant(int64_t number);
  static Polynomial variable(int number) { return {{{1, {number}}}}; }

  /// None has the coefficient 0. Higher degrees come first.
  std::vector<Term> terms;
};

// These give nothing if a coefficient overflows, or if the result has more terms or factors than any real shape has.

/// a + factor·b
std::optional<Polynomial> add_multiple(const Polynomial& a, const Polynomial::Term& factor, const Polynomial& b);
std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b);
/// Also nothing if there is a remainder.
std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b);

}  // namespace burnish
