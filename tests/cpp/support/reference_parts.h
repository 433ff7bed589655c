// What the files of the reference interpreter share.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace burnish::testing::reference {

/// Floats are kept in `real`; integers and bools in `whole`, a uint64 as its bits.
struct Number {
  double real = 0;
  int64_t whole = 0;
};

/// A row-major array; absent if it has no storage at all.
struct Array {
  Array() = default;
  explicit Array(const Type& type) : type(type), sizes(type.shape), items(element_count(sizes)), present(true) {}

  explicit operator bool() const { return present; }
  const Shape& shape() const { return sizes; }
  int64_t size() const { return static_cast<int64_t>(items.size()); }
  /// The position of the element that broadcasts to `index`.
  int64_t position(const Shape& index) const;
  Number& at(const Shape& index) { return items[position(index)]; }
  const Number& at(const Shape& index) const { return items[position(index)]; }
  double& operator[](int64_t position) { return items[position].real; }
  double operator[](int64_t position) const { return items[position].real; }

  Type type;
  Shape sizes;
  std::vector<Number> items;
  bool present = false;
};

using Arrays = std::vector<Array>;

/// In row-major order.
void for_each_index(const Shape& shape, FunctionRef<void(const Shape& index)> visit);

// reference_scalars.cc
double activated(const Activation& activation, double x);
double derivative(const Activation& activation, double saved_activation);
/// `from` is the type of the last operand.
Number apply(const Formula::Instruction& instruction, DType from, Number a, Number b = {}, Number c = {});
Number combined(Combine combine, DType dtype, Number a, Number b);
Number identity_of(Combine combine, DType dtype);

// reference_layers.cc: the primitives from MatMul to AttentionGrad. `y` starts as zeros.
void run_layer(const Node& node, const Arrays& x, Arrays& y);

}  // namespace burnish::testing::reference
