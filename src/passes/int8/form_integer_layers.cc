// QDQ spells a quantized model as a float one whose values pass through bytes. This finds the bytes behind a layer's
// operands, and moves each Quantize up to the node that computes its numbers, so that whatever only moves or selects
// elements does so on bytes.
#include <unordered_map>

#include "graph/ops.h"
#include "graph/quantized.h"
#include "graph/rewriter.h"
#include "passes/int8/quantization.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

constexpr int kMostMoves = 16;
/// More products than this could overflow an int32, which the float sum that QDQ defines does not.
constexpr int64_t kMostTerms = INT32_MAX / (255 * 255);
constexpr int64_t kMostAveraged = 256;

/// (bytes - zero)·scale. Each of the two is a scalar, or a vector along `axis`.
struct Dequantized {
  explicit operator bool() const { return static_cast<bool>(bytes); }
  bool is_per_tensor() const { return bytes && axis < 0; }

  Value bytes;
  Value scale;
  Value zero;
  int64_t axis = -1;
};

/// `factor` as a scalar or a vector, if it varies along no other axis of `of` than its `axis`, which this may set.
Value along_own_axis(Value factor, Dequantized& of) {
  if (factor.size() == 1) return reshape(factor, {});
  const auto place = std::find(factor.shape().begin(), factor.shape().end(), factor.size());
  const int64_t axis = of.bytes.rank() - (factor.shape().end() - place);
  if (place == factor.shape().end() || (of.axis >= 0 && of.axis != axis)) return {};
  of.axis = axis;
  return reshape(factor, {factor.size()});
}

bool keeps_order(const Dequantized& found) {
  return found.is_per_tensor() && found.scale.uniform().value_or(0) > 0 && found.bytes.dtype() == DType::UInt8;
}

bool is_max_pool(Value value) { return value.is(Op::Pool) && value.node().attrs<PoolAttrs>().kind == PoolKind::Max; }

/// Whether each element of the result is one of the first operand's.
bool only_moves(Value value) {
  return value.is(Op::Reshape) || value.is(Op::Transpose) || value.is(Op::Broadcast) || value.is(Op::Slice) ||
         value.is(Op::Gather);
}

Value with_first_operand(Value value, Value first) {
  Values operands = value.node().inputs;
  operands[0] = first;
  return rebuild(value.graph(), value.node(), std::move(operands))[0];
}

/// Where an axis of the operand is in the result, or -1.
int64_t moved_axis(Value value, int64_t axis) {
  if (value.is(Op::Transpose)) return inverse_permutation(value.node().attrs<AxesAttrs>().axes)[axis];
  const Dims& before = value.operand(0).shape();
  if (value.is(Op::Slice))
    return value.dim(axis) == before[axis] && value.node().attrs<SliceAttrs>().steps[axis] == 1 ? axis : -1;
  for (int64_t place = 0; value.is(Op::Reshape) && place < value.rank(); ++place) {
    if (value.dim(place) == before[axis] && element_count(value.shape(), 0, place) == element_count(before, 0, axis)) {
      return place;
    }
  }
  return -1;
}

class ByteFinder {
 public:
  /// The same value as the Dequantize of some bytes, if it is that.
  Dequantized find(Value value, int depth = 0) {
    if (depth > kMostMoves || value.size() == 0 || value.dtype() != DType::Float32) return {};
    if (const auto known = found_.find(value.id()); known != found_.end()) return known->second;
    const Dequantized result = derive(value, depth + 1);
    return found_[value.id()] = result;
  }

  /// The same value, with a Dequantize as its last step where it has one further back.
  Value dequantized_last(Value value) {
    if (value.is_constant() || value.is(Op::Map)) return value;
    const Dequantized found = find(value);
    return found.is_per_tensor() ? dequantize(found.bytes, found.scale, found.zero) : value;
  }

 private:
  Dequantized derive(Value value, int depth) {
    if (value.is(Fn::Dequantize) && value.operand(0).shape() == value.shape()) {
      Dequantized result{value.operand(0)};
      result.scale = along_own_axis(value.operand(1), result);
      result.zero = along_own_axis(value.operand(2), result);
      return result.scale && result.zero ? result : Dequantized();
    }
    // A batch norm's scale that has been folded into the weights.
    if (value.is(Fn::Mul) && value.is_constant() && value.operand(0).shape() == value.shape()) {
      Dequantized result = find(value.operand(0), depth);
      const Value factor = result ? along_own_axis(value.operand(1), result) : Value();
      return factor ? Dequantized{result.bytes, result.scale * factor, result.zero, result.axis} : Dequantized();
    }
    if (value.is(Fn::Activate) &&
        value.node().attrs<MapAttrs>().activation == Activation{Activation::Kind::Clamp, 0, INFINITY}) {
      const Dequantized result = find(value.operand(0), depth);
      return keeps_order(result) ? Dequantized{maximum(result.bytes, result.zero), result.scale, result.zero}
                                 : Dequantized();
    }
    if (value.is(Op::Concat)) return join(value.node(), depth);
    if (!only_moves(value) && !value.is(Op::Pad) && !is_max_pool(value)) return {};

    Dequantized result = find(value.operand(0), depth);
    if (!result || (result.axis >= 0 && (result.axis = moved_axis(value, result.axis)) < 0)) return {};
    if (value.is(Op::Pad)) {
      if (value.operand(1).uniform() != 0.0) return {};
      result.bytes = embed(result.bytes, result.zero, value.node().attrs<SliceAttrs>());
      return result;
    }
    if (is_max_pool(value) && !keeps_order(result)) return {};
    result.bytes = with_first_operand(value, result.bytes);
    return result;
  }

  Dequantized join(const Node& node, int depth) {
    const Dequantized first = find(node.inputs[0], depth);
    Values parts;
    for (const Value part : node.inputs) {
      const Dequantized found = find(part, depth);
      if (!found.is_per_tensor() || found.scale != first.scale || found.zero != first.zero) return {};
      parts.push_back(found.bytes);
    }
    return {concat(parts, node.attrs<AxisAttrs>().axis), first.scale, first.zero};
  }

  std::unordered_map<int, Dequantized> found_;
};

class LayerFormer {
 public:
  /// A better form of a freshly built value, or nothing.
  Value improve(Value value) {
    if (value.is_constant() || value.size() == 0) return {};
    if (value.is(Op::Conv) || value.is(Op::MatMul)) return layer(value);
    if (value.is(Op::Pool) && !is_max_pool(value)) return average_pool(value);
    if (value.is(Op::Gather) && value.operand(0).is_constant()) return embedding(value);
    if (quantization_of(value, Fn::Quantize)) {
      return quantized_early(value.operand(0), reshape(value.operand(1), {}), reshape(value.operand(2), {}), 0);
    }
    if (!value.is(Op::Map) && !value.is(Op::Reduce)) return {};
    Values operands = value.node().inputs;
    for (Value& operand : operands) operand = bytes_.dequantized_last(operand);
    return rebuild(value.graph(), value.node(), std::move(operands))[0];
  }

 private:
  Value layer(Value value) {
    const bool is_conv = value.is(Op::Conv);
    Value weights = value.operand(1);
    if (!is_conv && weights.size() == weights.dim(-2) * weights.dim(-1))
      weights = reshape(weights, {weights.dim(-2), weights.dim(-1)});
    if (!weights.is_constant() || (!is_conv && weights.rank() != 2) || weights.size() / value.dim(-1) > kMostTerms)
      return {};
    const Dequantized x = bytes_.find(value.operand(0));
    const Dequantized w = x.is_per_tensor() ? bytes_.find(weights) : Dequantized();
    if (!w || (w.axis >= 0 && w.axis != (is_conv ? 0 : 1))) return {};
    const Value sums = is_conv ? integer_conv(x.bytes, x.zero, w.bytes, w.zero, value.node().attrs<ConvAttrs>())
                               : integer_matmul(x.bytes, x.zero, w.bytes, w.zero);
    return reshape(cast(sums, DType::Float32) * (x.scale * w.scale), value.shape());
  }

  /// Where every window counts the same, it is a depthwise convolution with ones.
  Value average_pool(Value value) {
    const auto& attrs = value.node().attrs<PoolAttrs>();
    const auto is_even = [&](const Window& window) {
      return window.overhang == 0 &&
             (attrs.kind == PoolKind::AverageWithPadding || window.pad_before + window.pad_after == 0);
    };
    const int64_t taps = attrs.rows.size * attrs.columns.size;
    const Dequantized x = bytes_.find(value.operand(0));
    if (!x.is_per_tensor() || !is_even(attrs.rows) || !is_even(attrs.columns) || taps > kMostAveraged) return {};
    const int64_t channels = value.dim(3);
    const Value ones = full(value.graph(), DType::Int8, {channels, 1, attrs.rows.size, attrs.columns.size}, 1);
    const Value sums = integer_conv(x.bytes, x.zero, ones, scalar_like(ones, 0), {attrs.rows, attrs.columns, channels});
    return cast(sums, DType::Float32) * (x.scale / static_cast<double>(taps));
  }

  /// Dequantizes only the rows that are looked up, so that the table stays bytes.
  Value embedding(Value value) {
    const Dequantized table = bytes_.find(value.operand(0));
    if (!table || table.bytes.rank() != 2 || value.node().attrs<AxisAttrs>().axis != 0) return {};
    const auto of_rows = [&](Value factor) {
      return table.axis == 0 && factor.rank() > 0 ? unsqueeze(with_first_operand(value, factor), -1) : factor;
    };
    return dequantize(with_first_operand(value, table.bytes), of_rows(table.scale), of_rows(table.zero));
  }

  Value quantized_early(Value x, Value scale, Value zero, int depth) {
    const Dequantized found = bytes_.find(x);
    if (found.is_per_tensor() && found.scale == scale && found.zero == zero) return found.bytes;
    const bool selects_few = only_moves(x) && x.size() < x.operand(0).size();
    if (depth == kMostMoves || x.is_constant() || selects_few) return quantize(bytes_.dequantized_last(x), scale, zero);
    const auto earlier = [&](Value part) { return quantized_early(part, scale, zero, depth + 1); };
    if (only_moves(x) || is_max_pool(x)) return with_first_operand(x, earlier(x.operand(0)));
    if (!x.is(Op::Concat) && !x.is(Op::Pad)) return quantize(x, scale, zero);
    // Concats of concats may share their parts, so they could otherwise be visited any number of times.
    Values parts;
    for (const Value part : x.node().inputs)
      parts.push_back(quantized_early(part, scale, zero, (depth + kMostMoves + 1) / 2));
    return rebuild(x.graph(), x.node(), std::move(parts))[0];
  }

  ByteFinder bytes_;
};

}  // namespace

GraphPtr form_integer_layers(const Graph& graph) {
  LayerFormer former;
  return rewrite(graph, [&](Graph& target, const Node& node, const Values& operands) {
    Values results = rebuild(target, node, operands);
    if (const Value better = results.size() == 1 ? former.improve(results[0]) : Value()) results[0] = better;
    return results;
  });
}

}  // namespace burnish::passes
