#include "base/polynomial.h"

#include <algorithm>

namespace burnish {
namespace {

constexpr size_t kMostTerms = 64;
constexpr size_t kMostFactors = 16;

/// An order that multiplication keeps, which long division needs.
bool leads(const Polynomial::Term& a, const Polynomial::Term& b) {
  return a.variables.size() != b.variables.size() ? a.variables.size() > b.variables.size() : a.variables > b.variables;
}

}  // namespace

Polynomial Polynomial::constant(int64_t number) { return number == 0 ? Polynomial() : Polynomial{{{number, {}}}}; }

std::optional<Polynomial> add_multiple(const Polynomial& a, const Polynomial::Term& factor, const Polynomial& b) {
  Polynomial sum = a;
  for (const Polynomial::Term& term : b.terms) {
    Polynomial::Term product;
    std::ranges::merge(factor.variables, term.variables, std::back_inserter(product.variables), std::greater());
    if (__builtin_mul_overflow(factor.coefficient, term.coefficient, &product.coefficient)) return std::nullopt;
    if (product.variables.size() > kMostFactors || sum.terms.size() > kMostTerms) return std::nullopt;
    const auto place = std::ranges::lower_bound(sum.terms, product, leads);
    if (place == sum.terms.end() || place->variables != product.variables) {
      sum.terms.insert(place, std::move(product));
    } else if (__builtin_add_overflow(place->coefficient, product.coefficient, &place->coefficient)) {
      return std::nullopt;
    }
  }
  std::erase_if(sum.terms, [](const Polynomial::Term& term) { return term.coefficient == 0; });
  return sum;
}

std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b) {
  std::optional<Polynomial> product = Polynomial();
  for (const Polynomial::Term& term : a.terms) {
    if (product) product = add_multiple(*product, term, b);
  }
  return product;
}

std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b) {
  Polynomial quotient;
  while (!a.terms.empty()) {
    const Polynomial::Term& top = a.terms[0];
    if (b.terms.empty() || quotient.terms.size() > kMostTerms || top.coefficient == INT64_MIN) return std::nullopt;
    const Polynomial::Term& bottom = b.terms[0];
    if (top.coefficient % bottom.coefficient != 0 ||
        !std::ranges::includes(top.variables, bottom.variables, std::greater())) {
      return std::nullopt;
    }
    Polynomial::Term& term = quotient.terms.emplace_back(Polynomial::Term{top.coefficient / bottom.coefficient});
    std::ranges::set_difference(top.variables, bottom.variables, std::back_inserter(term.variables), std::greater());
    std::optional<Polynomial> rest = add_multiple(a, {-term.coefficient, term.variables}, b);
    if (!rest) return std::nullopt;
    a = std::move(*rest);
  }
  return quotient;
}

}  // namespace burnish
