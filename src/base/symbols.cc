#include "base/symbols.h"

#include <bit>

#include "base/hash.h"
#include "base/numbers.h"

namespace burnish {
namespace {

using Kind = Expression::Kind;

uint64_t key_of_pair(uint64_t tag, Dim a, Dim b) {
  return hash_combine(hash_combine(4 * tag + 2 * a.is_open() + b.is_open(), a.key()), b.key());
}

Polynomial polynomial_of(Dim size) {
  return size.is_open() ? size.expression()->polynomial : Polynomial::constant(size.example());
}

std::optional<int64_t> least_of(Dim size) { return size.is_open() ? size.expression()->least : size.example(); }

/// Nothing if it overflows.
template <typename ValueOf>
std::optional<int64_t> value_at(const Polynomial& polynomial, const ValueOf& value_of) {
  int64_t sum = 0;
  for (const Polynomial::Term& term : polynomial.terms) {
    int64_t product = term.coefficient;
    for (const int variable : term.variables) {
      if (__builtin_mul_overflow(product, value_of(variable), &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
  }
  return sum;
}

std::optional<int64_t> value_at(const Expression& expression, std::span<const int64_t> symbols,
                                const std::vector<int64_t>& earlier) {
  const auto of = [&](Dim size) { return size.is_open() ? earlier[size.expression()->index] : size.example(); };
  const int64_t left = of(expression.left);
  const int64_t right = of(expression.right);
  switch (expression.kind) {
    case Kind::Symbol: return left < std::ssize(symbols) ? std::optional(symbols[left]) : std::nullopt;
    case Kind::Quotient: return right > 0 ? std::optional(left / right) : std::nullopt;
    case Kind::Scaled: return scaled_number(left, expression.scale);
    case Kind::Polynomial: break;
  }
  return value_at(expression.polynomial, [&](int variable) { return earlier[variable]; });
}

bool holds(int64_t left, Relation relation, int64_t right) {
  if (relation == Relation::Equal || relation == Relation::Unequal)
    return (left == right) == (relation == Relation::Equal);
  return (left < right) == (relation == Relation::Less);
}

}  // namespace

int64_t scaled_number(int64_t size, float scale) { return convert<int64_t>(static_cast<float>(size) * scale); }

Shape Sizes::operator()(const Dims& sizes) const {
  Shape shape(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) shape[axis] = (*this)(sizes[axis]);
  return shape;
}

std::optional<Sizes> Conditions::check(std::span<const int64_t> symbols) const {
  std::vector<int64_t> values;
  values.reserve(expressions_.size());
  for (const Expression* expression : expressions_) {
    const std::optional<int64_t> value = value_at(*expression, symbols, values);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  Sizes sizes(std::move(values));
  for (const Guard& guard : guards_) {
    if (!holds(sizes(guard.left), guard.relation, sizes(guard.right))) return std::nullopt;
  }
  return sizes;
}

std::string Conditions::describe() const {
  static constexpr const char* kSigns[] = {"==", "!=", "<", ">="};
  std::string text;
  for (const auto& [left, relation, right] : guards_) {
    text += fmt::format("{} {} {}\n", formula_of(left), kSigns[static_cast<int>(relation)], formula_of(right));
  }
  return text;
}

Dim Symbols::add(int64_t example, uint64_t source) {
  const size_t number = examples_.size();
  examples_.push_back(example);
  return intern(
      {.kind = Kind::Symbol, .left = number, .least = 2, .example = example, .key = hash_combine(source, number)});
}

Conditions Symbols::take_conditions() {
  Conditions conditions;
  conditions.owner_ = shared_from_this();
  for (const Expression& expression : expressions_) conditions.expressions_.push_back(&expression);
  conditions.guards_ = std::exchange(guards_, {});
  guarded_.clear();
  return conditions;
}

std::optional<Dim> Symbols::compute(Dim::Arithmetic arithmetic, Dim a, Dim b) {
  if (arithmetic == Dim::Arithmetic::Divide && b <= 0) return std::nullopt;
  const uint64_t key = key_of_pair(static_cast<uint64_t>(arithmetic), a, b);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const std::optional<Dim> result = derive(arithmetic, a, b);
  if (result) known_.emplace(key, *result);
  return result;
}

std::optional<Dim> Symbols::derive(Dim::Arithmetic arithmetic, Dim a, Dim b) {
  switch (arithmetic) {
    case Dim::Arithmetic::Add: return from_polynomial(add_multiple(polynomial_of(a), {1}, polynomial_of(b)));
    case Dim::Arithmetic::Subtract: return from_polynomial(add_multiple(polynomial_of(a), {-1}, polynomial_of(b)));
    case Dim::Arithmetic::Multiply: return from_polynomial(multiply(polynomial_of(a), polynomial_of(b)));
    case Dim::Arithmetic::Divide: break;
  }
  if (const auto exact = from_polynomial(divide_exactly(polynomial_of(a), polynomial_of(b)))) return exact;
  const std::optional<int64_t> least = least_of(a);
  return intern({.kind = Kind::Quotient,
                 .left = a,
                 .right = b,
                 .least = least < 0 ? std::nullopt : std::optional(b.is_open() ? 0 : *least / b.example()),
                 .example = a.example() / b.example(),
                 .key = key_of_pair(4, a, b)});
}

Dim Symbols::scaled(Dim size, float scale) {
  return intern({.kind = Kind::Scaled,
                 .left = size,
                 .scale = scale,
                 .example = scaled_number(size.example(), scale),
                 .key = key_of_pair(5, size, std::bit_cast<uint32_t>(scale))});
}

std::optional<Dim> Symbols::from_polynomial(std::optional<Polynomial> polynomial) {
  const auto example = polynomial
                           ? value_at(*polynomial, [this](int variable) { return expressions_[variable].example; })
                           : std::nullopt;
  if (!example) return std::nullopt;
  const std::vector<Polynomial::Term>& terms = polynomial->terms;
  if (terms.empty() || terms[0].variables.empty()) return *example;
  if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].variables.size() == 1) {
    return Dim(expressions_[terms[0].variables[0]]);
  }

  // Sums, because another lowering may number the same variables in another order.
  uint64_t key = 0;
  bool only_grows = true;
  for (const auto& [coefficient, variables] : terms) {
    uint64_t factors = 0;
    for (const int variable : variables) {
      factors += expressions_[variable].key;
      only_grows = only_grows && coefficient > 0 && expressions_[variable].least >= 0;
    }
    key += hash_combine(factors, coefficient);
  }
  const auto least =
      only_grows ? value_at(*polynomial, [this](int variable) { return *expressions_[variable].least; }) : std::nullopt;
  return intern({.polynomial = std::move(*polynomial), .least = least, .example = *example, .key = key});
}

Dim Symbols::intern(Expression expression) {
  if (const auto found = known_.find(expression.key); found != known_.end()) return found->second;
  expression.index = static_cast<int>(expressions_.size());
  expression.symbols = this;
  if (expression.kind != Kind::Polynomial) expression.polynomial = Polynomial::variable(expression.index);
  const Expression& added = expressions_.emplace_back(std::move(expression));
  return known_[added.key] = Dim(added);
}

void Symbols::guard(Dim left, Relation relation, Dim right) {
  // Most comparisons are with 0 or 1, and their outcome is the same for any symbols.
  if (!right.is_open() && least_of(left) > right.example()) return;
  if (!left.is_open() && least_of(right) > left.example()) return;
  if (guarded_.insert(key_of_pair(static_cast<uint64_t>(relation), left, right)).second) {
    guards_.push_back({left, relation, right});
  }
}

std::string formula_of(Dim size) {
  if (!size.is_open()) return std::to_string(size.example());
  const Expression& expression = *size.expression();
  switch (expression.kind) {
    case Kind::Symbol: return "s" + formula_of(expression.left);
    case Kind::Quotient: return fmt::format("[{} / {}]", formula_of(expression.left), formula_of(expression.right));
    case Kind::Scaled: return fmt::format("[{} x {}]", formula_of(expression.left), expression.scale);
    case Kind::Polynomial: break;
  }
  std::string text;
  for (const auto& [coefficient, variables] : expression.polynomial.terms) {
    text += fmt::format("{:+}", coefficient);
    for (const int variable : variables) text += "*" + formula_of(expression.symbols->numbered(variable));
  }
  return "(" + text.substr(text[0] == '+' ? 1 : 0) + ")";
}

}  // namespace burnish
