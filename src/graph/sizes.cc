#include "graph/sizes.h"

#include <algorithm>

#include "base/numbers.h"

namespace burnish {
namespace {

bool holds_sizes(DType dtype) { return dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Bool; }

bool is_few(Value value) { return !value.shape().is_open() && value.size() <= kMostSizes; }

bool lists_sizes(Value value) { return value.is(Op::SizeTable) && !value.node().attrs<SizeTableAttrs>().make; }

/// Whether the type holds the number exactly.
bool fits(Dim number, DType dtype) {
  if (dtype == DType::Int64 || dtype == DType::Bool) return true;
  const int64_t bound = dtype == DType::Float32 ? 1 << 24 : INT32_MAX;
  return number >= -bound && number <= bound;
}

/// Runs the node on the positions of the elements, which shows where each one goes.
std::optional<Dims> move_sizes(const Node& node, const std::vector<Dims>& operands) {
  Dims elements;
  std::vector<Tensor> tensors;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const bool is_index = slot == 1 && (node.op == Op::Gather || node.op == Op::Scatter);
    if (is_index && operands[slot].is_open()) return std::nullopt;
    const int64_t first = std::ssize(elements);
    elements.insert(elements.end(), operands[slot].begin(), operands[slot].end());
    tensors.emplace_back(node.inputs[slot].shape(),
                         is_index ? Shape(operands[slot]) : axis_range(first, std::ssize(elements)));
  }
  const Tensor positions = node.outputs[0].graph().folder()(node, tensors)[0];
  Dims result;
  for (const int64_t position : positions.values<int64_t>()) result.push_back(elements[position]);
  return result;
}

std::optional<Dim> apply_to_sizes(Fn fn, DType dtype, const Dims& in) {
  switch (fn) {
    case Fn::Cast: return dtype == DType::Bool ? Dim(in[0] != 0) : in[0];
    case Fn::Neg: return -in[0];
    case Fn::Abs: return in[0] < 0 ? -in[0] : in[0];
    case Fn::Add: return in[0] + in[1];
    case Fn::Sub: return in[0] - in[1];
    case Fn::Mul: return in[0] * in[1];
    case Fn::Div: return in[1] > 0 ? std::optional(in[0] / in[1]) : std::nullopt;
    case Fn::Rem: return in[1] > 0 ? std::optional(in[0] % in[1]) : std::nullopt;
    case Fn::Min: return std::min(in[0], in[1]);
    case Fn::Max: return std::max(in[0], in[1]);
    case Fn::Equal: return in[0] == in[1];
    case Fn::Less: return in[0] < in[1];
    case Fn::LessEqual: return in[0] <= in[1];
    case Fn::Select: return in[0] != 0 ? in[1] : in[2];
    case Fn::Not: return dtype == DType::Bool ? std::optional<Dim>(in[0] == 0) : std::nullopt;
    case Fn::And: return dtype == DType::Bool ? std::optional<Dim>(in[0] != 0 && in[1] != 0) : std::nullopt;
    case Fn::Or: return dtype == DType::Bool ? std::optional<Dim>(in[0] != 0 || in[1] != 0) : std::nullopt;
    case Fn::Xor: return dtype == DType::Bool ? std::optional<Dim>(in[0] != in[1]) : std::nullopt;
    default: return std::nullopt;
  }
}

/// Where element `index` of a tensor of shape `whole` comes from, in one of shape `part` that broadcasts to it.
int64_t broadcast_source(int64_t index, const Shape& whole, const Shape& part) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t from_end = 1; from_end <= part.size(); ++from_end) {
    source += index % part[part.size() - from_end] * stride;
    stride *= part[part.size() - from_end];
    index /= whole[whole.size() - from_end];
  }
  return source;
}

std::optional<Dims> map_sizes(const Node& node, const std::vector<Dims>& operands) {
  const Value result = node.outputs[0];
  Dims elements;
  for (int64_t index = 0; index < result.size(); ++index) {
    Dims in;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      in.push_back(operands[slot][broadcast_source(index, result.shape(), node.inputs[slot].shape())]);
    }
    const std::optional<Dim> element = apply_to_sizes(node.attrs<MapAttrs>().fn, result.dtype(), in);
    if (!element || !fits(*element, result.dtype())) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::optional<Dims> reduce_sizes(const Node& node, const Dims& operand) {
  if (node.outputs[0].size() != 1 || operand.empty() || node.outputs[0].dtype() != DType::Int64) return std::nullopt;
  Dim total = operand[0];
  for (const Dim element : std::span(operand).subspan(1)) {
    switch (node.attrs<CombineAttrs>().combine) {
      case Combine::Sum: total += element; break;
      case Combine::Product: total *= element; break;
      case Combine::Min: total = std::min(total, element); break;
      case Combine::Max: total = std::max(total, element); break;
      default: return std::nullopt;
    }
  }
  return Dims{total};
}

}  // namespace

Value sizes_tensor(Graph& graph, DType dtype, const Shape& shape, Dims elements) {
  return size_table(graph, {dtype, shape}, std::move(elements), 0, nullptr);
}

Value size_table(Graph& graph, Type type, Dims arguments, uint64_t key, SizeTableAttrs::Function make) {
  const bool is_open = arguments.is_open() || type.shape.is_open();
  SizeTableAttrs table{std::move(type), std::move(arguments), key, std::move(make)};
  return is_open ? graph.add(Op::SizeTable, std::move(table), {})[0] : graph.constant(contents_of(table));
}

Tensor contents_of(const SizeTableAttrs& table) {
  const Shape arguments = table.arguments;
  return (table.make ? table.make(arguments).reshaped(table.type.shape) : Tensor(table.type.shape, arguments))
      .as(table.type.dtype);
}

std::optional<Dims> known_sizes(Value value) {
  if (lists_sizes(value)) return value.node().attrs<SizeTableAttrs>().arguments;
  if (value.tensor() == nullptr || !holds_sizes(value.dtype()) || !is_few(value)) return std::nullopt;
  const Tensor wide = value.tensor()->as(DType::Int64);
  return Dims(wide.values<int64_t>().begin(), wide.values<int64_t>().end());
}

bool is_shape_arithmetic(const Node& node) {
  const Value result = node.outputs[0];
  // Sizes pass through floats on their way to a Range, or to a division that is meant for the data.
  const bool is_cast = result.is(Fn::Cast) && lists_sizes(node.inputs[0]);
  if (is_cast)
    return holds_sizes(result.dtype()) || result.dtype() == DType::Float32 || result.dtype() == DType::Float64;
  const auto is_sizes = [](Value value) { return value && holds_sizes(value.dtype()) && is_few(value); };
  if (!is_sizes(result) || !std::ranges::all_of(node.inputs, is_sizes) || has_open_sizes(node.attributes)) return false;
  switch (node.op) {
    case Op::Reshape:
    case Op::Broadcast:
    case Op::Transpose:
    case Op::Slice:
    case Op::Pad:
    case Op::Concat:
    case Op::Gather:
    case Op::Map:
    case Op::Reduce: return true;
    case Op::Scatter: return node.attrs<CombineAttrs>().combine == Combine::Replace;
    default: return false;
  }
}

std::optional<Dims> fold_sizes(const Node& node, const std::vector<Dims>& operands) {
  if (node.op == Op::Reshape) return operands[0];
  if (node.op == Op::Map) return map_sizes(node, operands);
  return node.op == Op::Reduce ? reduce_sizes(node, operands[0]) : move_sizes(node, operands);
}

}  // namespace burnish
