// Builds graphs as one would write the mathematics. Axes may count from the end. Whatever would change nothing (a
// reshape to the same shape, a product with 1) adds no node. Operands that do not fit throw Error.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace burnish {

// Constants.
Value scalar(Graph& graph, DType dtype, double value);
/// A scalar of the type of `like`, in its graph.
Value scalar_like(Value like, double value);
/// The same for a size, which may be open.
Value size_like(Value like, Dim size);
Value full(Graph& graph, DType dtype, const Dims& shape, double value);
Value zeros_like(Value like);
/// An int64 vector.
Value integers(Graph& graph, const std::vector<int64_t>& values);
/// The int64 vector 0, 1, ..., count - 1.
Value iota(Graph& graph, Dim count);
Value random_uniform(Value seed, Dims shape, uint64_t stream);

// Movement.
/// One size may be -1.
Value reshape(Value x, Dims shape);
Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, int64_t axis);
Value broadcast_to(Value x, const Dims& shape);
Value transpose(Value x, Axes order);
/// Swaps the last two axes.
Value transposed(Value x);
Value move_axis(Value x, int64_t from, int64_t to);
Value slice(Value x, SliceAttrs part);
/// `count` entries along one axis, from `start` >= 0.
Value slice(Value x, int64_t axis, Dim start, Dim count, int64_t step = 1);
Value flip(Value x, int64_t axis);
/// Places x at `where` in a tensor of `where.shape` that holds `fill` elsewhere.
Value embed(Value x, Value fill, SliceAttrs where);
/// Negative amounts crop.
Value pad(Value x, const Dims& before, const Dims& after, Value fill);
Value concat(const Values& parts, int64_t axis);
/// Indices may be of any integer type.
Value gather(Value x, Value indices, int64_t axis);
Value scatter(Value x, Value indices, Value updates, int64_t axis, Combine combine);

// Elements.
Value map(Fn fn, const Values& operands);
Value cast(Value x, DType dtype);
Value bit_cast(Value x, DType dtype);
Value activate(Value x, Activation activation);
/// dy times the activation's derivative. Activation::derivative_uses_result says which value is the saved activation.
Value activate_grad(Value dy, Value saved_activation, Activation activation);

/// A Value, or a number that takes the type of the Value beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(double number) : number_(number) {}
  template <std::same_as<Dim> Size>
  Operand(Size size) : size_(size) {}
  Value value() const { return value_; }
  Value beside(Value other) const {
    return value_ ? value_ : size_ ? size_like(other, *size_) : scalar_like(other, number_);
  }

 private:
  Value value_;
  double number_ = 0;
  std::optional<Dim> size_;
};

Value operator-(Value x);
Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value minimum(Operand a, Operand b);
Value maximum(Operand a, Operand b);
Value power(Operand a, Operand b);
Value equal(Operand a, Operand b);
Value less(Operand a, Operand b);
Value less_equal(Operand a, Operand b);
inline Value greater(Operand a, Operand b) { return less(b, a); }
inline Value greater_equal(Operand a, Operand b) { return less_equal(b, a); }
/// At least one of `a` and `b` is a Value.
Value select(Value condition, Operand a, Operand b);
inline Value logical_not(Value x) { return map(Fn::Not, {x}); }
inline Value logical_and(Value a, Value b) { return map(Fn::And, {a, b}); }
inline Value logical_or(Value a, Value b) { return map(Fn::Or, {a, b}); }
inline Value abs(Value x) { return map(Fn::Abs, {x}); }
inline Value floor(Value x) { return map(Fn::Floor, {x}); }
inline Value sqrt(Value x) { return map(Fn::Sqrt, {x}); }
inline Value exp(Value x) { return map(Fn::Exp, {x}); }
inline Value log(Value x) { return map(Fn::Log, {x}); }
inline Value sigmoid(Value x) { return activate(x, {Activation::Kind::Sigmoid}); }
inline Value tanh(Value x) { return activate(x, {Activation::Kind::Tanh}); }
/// For any type of number; either bound may be infinite.
Value clamp(Value x, double low, double high);
Value relu(Value x);

// Reductions. The axes stay, with size 1; no axes means no reduction.
Value reduce(Value x, Combine combine, Axes axes);
inline Value sum(Value x, Axes axes) { return reduce(x, Combine::Sum, std::move(axes)); }
Value mean(Value x, const Axes& axes);
/// Sums over the axes along which `shape` broadcasts to the shape of x.
Value sum_to(Value x, const Dims& shape);
Value cumulate(Value x, Combine combine, int64_t axis);
/// Values and indices.
Values top_k(Value x, Dim k, int64_t axis, bool largest);

// Layers. All take float32; softmax and layer_norm spell themselves out for float64, and matmul takes any number.
/// Both have two axes or more.
Value matmul(Value a, Value b);
Value conv(Value x, Value filters, ConvAttrs attrs);
Value conv_input_grad(Value dy, Value filters, ConvAttrs attrs);
Value conv_filter_grad(Value x, Value dy, ConvAttrs attrs);
Value pool(Value x, PoolAttrs attrs);
/// The result, the batch's mean and its biased variance.
Values batch_norm(Value x, Value scale, Value bias, float epsilon);
/// `scale` and `bias` may be absent.
Value layer_norm(Value x, Value scale, Value bias, float epsilon, bool centered = true);
/// Of float32 [N, pixels..., C]. Its `scale` and `bias` may be absent too.
Value group_norm(Value x, Value scale, Value bias, float epsilon, int64_t groups);
Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);

/// See Op::Scan. `body` gets the graph to build in and its inputs, and returns its outputs; it may use no other
/// value of the outer graph. Constant invariants reach it as constants, so that their packed form is kept.
using ScanBody =
    std::function<Values(Graph& body, const Values& carries, const Values& entries, const Values& invariants)>;
Values scan(Graph& graph, Dim length, const Values& carries, const Values& sequences, const Values& invariants,
            bool reverse, const ScanBody& body);

/// Adds a copy of `node` with new inputs. It goes through the builders above, so their simplifications apply.
Values rebuild(Graph& graph, const Node& node, Values inputs);

}  // namespace burnish
