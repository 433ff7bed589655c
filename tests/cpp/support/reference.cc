#include "support/reference.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "support/reference_parts.h"

namespace burnish::testing {
namespace reference {

int64_t Array::position(const Shape& index) const {
  int64_t result = 0;
  const size_t skipped = index.size() - shape().size();
  for (size_t axis = 0; axis < shape().size(); ++axis) {
    result = result * shape()[axis] + (shape()[axis] == 1 ? 0 : index[skipped + axis]);
  }
  return result;
}

void for_each_index(const Shape& shape, FunctionRef<void(const Shape& index)> visit) {
  Shape index(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

namespace {

Arrays run_graph(const Graph& graph, const Arrays& inputs);

Array from_tensor(const Tensor& tensor, const Type& type) {
  require(tensor.shape() == type.shape, "the reference got {} for {}", to_string(tensor.shape()),
          to_string(type.shape));
  Array array(type);
  const Tensor wide = tensor.as(is_float(type.dtype) ? DType::Float64 : DType::Int64);
  for (int64_t i = 0; i < array.size(); ++i) {
    array.items[i] = is_float(type.dtype) ? Number{wide.values<double>()[i]} : Number{0, wide.values<int64_t>()[i]};
  }
  return array;
}

Tensor to_tensor(const Array& array) {
  const bool real = is_float(array.type.dtype);
  Tensor wide(real ? DType::Float64 : DType::Int64, array.shape());
  for (int64_t i = 0; i < array.size(); ++i) {
    if (real) wide.values<double>()[i] = array[i];
    if (!real) wide.values<int64_t>()[i] = array.items[i].whole;
  }
  return real ? wide : wide.as(array.type.dtype);
}

void run_random(const RandomAttrs& attrs, const Array& seed, Array& y) {
  const uint64_t start = hash_combine(seed.items[0].whole, attrs.stream);
  for (int64_t i = 0; i < y.size(); ++i)
    y[i] = static_cast<double>(mix_bits(start + i * 0x9e3779b97f4a7c15U) >> 40) * 0x1p-24;
}

Shape in_whole(const SliceAttrs& slice, Shape index) {
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = slice.starts[axis] + index[axis] * slice.steps[axis];
  return index;
}

void run_concat(int64_t axis, const Arrays& parts, Array& y) {
  int64_t start = 0;
  for (const Array& part : parts) {
    for_each_index(part.shape(), [&](const Shape& index) {
      Shape place = index;
      place[axis] += start;
      y.at(place) = part.at(index);
    });
    start += part.shape()[axis];
  }
}

/// The element of `whole` that element `index` of a Gather's result reads.
Shape gathered_index(const Array& whole, const Array& indices, int64_t axis, const Shape& index) {
  const auto first = index.begin() + axis;
  const auto last = first + indices.shape().size();
  const int64_t size = whole.shape()[axis];
  const int64_t chosen = indices.at(Shape(first, last)).whole;
  require(chosen >= -size && chosen < size, "index {} is out of range", chosen);
  Shape result(index.begin(), first);
  result.push_back(chosen < 0 ? chosen + size : chosen);
  result.insert(result.end(), last, index.end());
  return result;
}

void run_scatter(const CombineAttrs& attrs, const Arrays& x, Array& y) {
  y = x[0];
  for_each_index(x[2].shape(), [&](const Shape& index) {
    Number& target = y.at(gathered_index(y, x[1], attrs.axes[0], index));
    target = combined(attrs.combine, y.type.dtype, target, x[2].at(index));
  });
}

void run_pointwise(const PointwiseAttrs& attrs, const Arrays& x, Arrays& y) {
  std::vector<DType> types;
  for (const Array& input : x) types.push_back(input.type.dtype);
  for (const auto& instruction : attrs.formula.instructions) types.push_back(instruction.dtype);
  std::vector<Number> registers;
  for_each_index(attrs.shape, [&](const Shape& index) {
    registers.clear();
    for (const Array& input : x) registers.push_back(input.at(index));
    for (const auto& instruction : attrs.formula.instructions) {
      Number operands[3];
      DType from = instruction.dtype;
      for (int i = 0; i < arity(instruction.fn); ++i) {
        operands[i] = registers[instruction.operands[i]];
        from = types[instruction.operands[i]];
      }
      registers.push_back(apply(instruction, from, operands[0], operands[1], operands[2]));
    }
    for (size_t i = 0; i < y.size(); ++i) {
      const Number result = registers[attrs.formula.results[i]];
      y[i].at(index) = i + attrs.summed_results < y.size() ? result : Number{y[i].at(index).real + result.real};
    }
  });
}

void run_map(const MapAttrs& attrs, const Arrays& x, Arrays& y) {
  const Formula formula{{{attrs.fn, attrs.dtype, {0, 1, 2}, attrs.activation}}, {arity(attrs.fn)}};
  run_pointwise({y[0].shape(), formula}, x, y);
}

void run_reduce(Combine combine, const Array& x, Array& y) {
  std::fill(y.items.begin(), y.items.end(), identity_of(combine, y.type.dtype));
  for_each_index(x.shape(),
                 [&](const Shape& index) { y.at(index) = combined(combine, y.type.dtype, y.at(index), x.at(index)); });
}

void run_cumulate(const CombineAttrs& attrs, const Array& x, Array& y) {
  for_each_index(x.shape(), [&](const Shape& index) {
    Shape previous = index;
    const bool first = previous[attrs.axes[0]]-- == 0;
    y.at(index) = first ? x.at(index) : combined(attrs.combine, y.type.dtype, y.at(previous), x.at(index));
  });
}

void run_top_k(const TopKAttrs& attrs, const Array& x, Arrays& y) {
  const int64_t width = x.shape().back();
  const auto is_less = [&](Number a, Number b) {
    return std::isnan(b.real) ? !std::isnan(a.real) : apply({Fn::Less, DType::Bool}, x.type.dtype, a, b).whole != 0;
  };
  for (int64_t row = 0; row * width < x.size(); ++row) {
    const Number* items = &x.items[row * width];
    Axes order = axis_range(0, width);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return attrs.largest ? is_less(items[b], items[a]) : is_less(items[a], items[b]);
    });
    for (int64_t i = 0; i < attrs.k; ++i) {
      y[0].items[row * attrs.k + i] = items[order[i]];
      y[1].items[row * attrs.k + i].whole = order[i];
    }
  }
}

void run_scan(const ScanAttrs& attrs, const Arrays& x, Arrays& y) {
  Arrays arguments = x;
  for (int64_t step = 0; step < attrs.length; ++step) {
    const int64_t entry = attrs.reverse ? attrs.length - 1 - step : Dim(step);
    for (int slot = attrs.carries; slot < attrs.carries + attrs.sequences; ++slot) {
      Array& argument = arguments[slot] = Array(attrs.body->inputs()[slot].type());
      std::copy_n(x[slot].items.begin() + entry * argument.size(), argument.size(), argument.items.begin());
    }
    const Arrays results = run_graph(*attrs.body, arguments);
    std::copy_n(results.begin(), attrs.carries, arguments.begin());
    for (size_t i = attrs.carries; i < y.size(); ++i) {
      std::copy_n(results[i].items.begin(), results[i].size(), y[i].items.begin() + entry * results[i].size());
    }
  }
  std::copy_n(arguments.begin(), attrs.carries, y.begin());
}

void run_node(const Node& node, const Arrays& x, Arrays& y) {
  const auto read_at = [&](FunctionRef<Shape(const Shape&)> source) {
    for_each_index(y[0].shape(), [&](const Shape& index) { y[0].at(index) = x[0].at(source(index)); });
  };
  switch (node.op) {
    case Op::Constant: y[0] = from_tensor(node.attrs<ConstantAttrs>().tensor, y[0].type); return;
    case Op::Random: return run_random(node.attrs<RandomAttrs>(), x[0], y[0]);
    case Op::Copy:
    case Op::Reshape: y[0].items = x[0].items; return;
    case Op::Broadcast: return read_at([](const Shape& index) { return index; });
    case Op::Transpose:
      return read_at(
          [&](const Shape& index) { return permuted(index, inverse_permutation(node.attrs<AxesAttrs>().axes)); });
    case Op::Slice: return read_at([&](const Shape& index) { return in_whole(node.attrs<SliceAttrs>(), index); });
    case Op::Pad:
      std::fill(y[0].items.begin(), y[0].items.end(), x[1].items[0]);
      return for_each_index(x[0].shape(), [&](const Shape& index) {
        y[0].at(in_whole(node.attrs<SliceAttrs>(), index)) = x[0].at(index);
      });
    case Op::Concat: return run_concat(node.attrs<AxisAttrs>().axis, x, y[0]);
    case Op::Gather:
      return read_at(
          [&](const Shape& index) { return gathered_index(x[0], x[1], node.attrs<AxisAttrs>().axis, index); });
    case Op::Scatter: return run_scatter(node.attrs<CombineAttrs>(), x, y[0]);
    case Op::Map: return run_map(node.attrs<MapAttrs>(), x, y);
    case Op::Pointwise: return run_pointwise(node.attrs<PointwiseAttrs>(), x, y);
    case Op::Reduce: return run_reduce(node.attrs<CombineAttrs>().combine, x[0], y[0]);
    case Op::Cumulate: return run_cumulate(node.attrs<CombineAttrs>(), x[0], y[0]);
    case Op::TopK: return run_top_k(node.attrs<TopKAttrs>(), x[0], y);
    case Op::Scan: return run_scan(node.attrs<ScanAttrs>(), x, y);
    default: return run_layer(node, x, y);
  }
}

Arrays run_graph(const Graph& graph, const Arrays& inputs) {
  Arrays values(graph.value_count());
  const auto arrays_of = [&](const Values& wanted) {
    Arrays arrays;
    for (const Value value : wanted) arrays.push_back(value ? values[value.id()] : Array());
    return arrays;
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i].id()] = inputs[i];
  const std::vector<bool> needed = needed_nodes(graph, graph.outputs());
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Input || !needed[node.id]) continue;
    Arrays results;
    for (const Value result : node.outputs) results.emplace_back(result.type());
    run_node(node, arrays_of(node.inputs), results);
    for (const Value result : node.outputs) values[result.id()] = std::move(results[result.index()]);
  }
  return arrays_of(graph.outputs());
}

}  // namespace
}  // namespace reference

std::vector<Tensor> reference_run(const Graph& graph, const std::vector<Tensor>& inputs) {
  reference::Arrays arrays;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    arrays.push_back(reference::from_tensor(inputs.at(i), graph.inputs()[i].type()));
  }
  std::vector<Tensor> outputs;
  for (const auto& array : reference::run_graph(graph, arrays)) outputs.push_back(reference::to_tensor(array));
  return outputs;
}

}  // namespace burnish::testing
