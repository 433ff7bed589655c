// What stands behind open Dims: the expressions of one lowering, and the guards on them.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/dim.h"
#include "base/polynomial.h"

namespace burnish {

class Symbols;

/// Sizes of 0 and 1 change what broadcasts and what is empty, so they are never left open.
constexpr bool may_be_symbol(int64_t size) { return size >= 2 && size <= kMaxElements; }

/// It never changes, and reads only expressions with a lower index.
struct Expression {
  enum class Kind { Symbol, Quotient, Scaled, Polynomial };

  Kind kind = Kind::Polynomial;
  /// Quotient's two, Scaled's one, or for a Symbol its number.
  Dim left;
  Dim right;
  float scale = 1;
  /// Its variables are the indices of expressions of the other kinds. For those it is that one variable.
  Polynomial polynomial;
  /// A bound that holds for any symbols, if one is known. It spares most guards.
  std::optional<int64_t> least;

  int64_t example = 0;
  uint64_t key = 0;
  int index = 0;
  Symbols* symbols = nullptr;
};

enum class Relation { Equal, Unequal, Less, AtLeast };

struct Guard {
  Dim left;
  Relation relation = Relation::Equal;
  Dim right;
};

/// What Dims come to in one call. The default gives their examples.
class Sizes {
 public:
  Sizes() = default;
  explicit Sizes(std::vector<int64_t> by_expression) : values_(std::move(by_expression)) {}

  int64_t operator()(Dim size) const {
    return size.is_open() && !values_.empty() ? values_[size.expression()->index] : size.example();
  }
  Shape operator()(const Dims& sizes) const;

 private:
  std::vector<int64_t> values_;
};

/// The guards under which something was built. Safe from many threads, also while its Symbols still grows.
class Conditions {
 public:
  /// Nothing if a guard fails for these values of the symbols.
  std::optional<Sizes> check(std::span<const int64_t> symbols) const;
  /// A line for each guard.
  std::string describe() const;

 private:
  friend class Symbols;

  std::shared_ptr<const Symbols> owner_;
  std::vector<const Expression*> expressions_;
  std::vector<Guard> guards_;
};

/// The open sizes of one lowering. It must outlive their Dims, and only one thread may compute with them.
class Symbols : public std::enable_shared_from_this<Symbols> {
 public:
  /// `example` must be one that `may_be_symbol`. `source` is a hash of where each call finds its value.
  Dim add(int64_t example, uint64_t source);
  /// Of the symbols, in the order in which they were added.
  const std::vector<int64_t>& examples() const { return examples_; }
  /// The guards since this was last called.
  Conditions take_conditions();

  // For Dim.

  /// Nothing if the result is too large to be written down.
  std::optional<Dim> compute(Dim::Arithmetic arithmetic, Dim a, Dim b);
  Dim scaled(Dim size, float scale);
  Dim numbered(int index) const { return Dim(expressions_[index]); }
  void guard(Dim left, Relation relation, Dim right);

 private:
  std::optional<Dim> derive(Dim::Arithmetic arithmetic, Dim a, Dim b);
  std::optional<Dim> from_polynomial(std::optional<Polynomial> polynomial);
  /// It needs its key and its example.
  Dim intern(Expression expression);

  std::deque<Expression> expressions_;
  std::vector<int64_t> examples_;
  /// By the key of an expression, or of a computation. Passes repeat the same few many times.
  std::unordered_map<uint64_t, Dim> known_;
  std::vector<Guard> guards_;
  std::unordered_set<uint64_t> guarded_;
};

int64_t scaled_number(int64_t size, float scale);
/// Such as "2*s0 + 1".
std::string formula_of(Dim size);

}  // namespace burnish
