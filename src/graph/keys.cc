#include "graph/keys.h"

#include <bit>

#include "base/chain.h"
#include "base/hash.h"

namespace burnish {
namespace {

class Hasher {
 public:
  uint64_t hash() const { return hash_; }

  template <typename... Fields>
  void add(const Fields&... fields) {
    (add_one(fields), ...);
  }

 private:
  template <typename T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
  void add_one(T value) { hash_ = hash_combine(hash_, static_cast<uint64_t>(value)); }
  template <typename T>
  void add_one(const std::vector<T>& list) {
    add(list.size());
    for (const T& item : list) add(item);
  }
  template <typename T>
  void add_one(const std::optional<T>& item) {
    add(item.has_value(), item.value_or(T()));
  }
  void add_one(Dim size) { add(size.key()); }
  void add_one(const Type& type) { add(type.dtype, type.shape); }
  void add_one(const Dims& sizes) { add_one<Dim>(sizes); }
  void add_one(double value) { add(std::bit_cast<uint64_t>(value)); }
  void add_one(Value value) { add(value ? value.key() : 0); }
  void add_one(const Attributes& attributes) {
    std::visit([this](const auto& attrs) { add(attrs); }, attributes);
  }

  void add_one(const Activation& a) { add(a.kind, a.alpha, a.beta); }
  void add_one(const Quantization& q) { add(q.scale, q.zero); }
  void add_one(const IntegerEpilogue& e) { add(e.rounding, e.residual, e.activation, e.result); }
  void add_one(const Window& w) { add(w.size, w.stride, w.dilation, w.pad_before, w.pad_after, w.overhang); }
  void add_one(const Formula::Instruction& i) {
    add(i.fn, i.dtype, i.operands[0], i.operands[1], i.operands[2], i.activation, i.literal);
  }

  void add_one(std::monostate) {}
  void add_one(const InputAttrs& a) { add(hash_text(a.name), a.dtype, a.shape); }
  void add_one(const ConstantAttrs& a) {
    const Tensor& tensor = a.tensor;
    const bool small = tensor.bytes() <= kSmallConstantBytes;
    add(tensor.dtype(), tensor.shape(),
        small ? hash_bytes(tensor.data(), tensor.bytes()) : reinterpret_cast<uintptr_t>(tensor.data()));
  }
  void add_one(const SizeTableAttrs& a) { add(a.type, a.arguments, a.function_key); }
  void add_one(const RandomAttrs& a) { add(a.shape, a.stream); }
  void add_one(const ShapeAttrs& a) { add(a.shape); }
  void add_one(const AxisAttrs& a) { add(a.axis); }
  void add_one(const AxesAttrs& a) { add(a.axes); }
  void add_one(const SliceAttrs& a) { add(a.starts, a.steps, a.shape); }
  void add_one(const CombineAttrs& a) { add(a.combine, a.axes); }
  void add_one(const MapAttrs& a) { add(a.fn, a.dtype, a.activation); }
  void add_one(const PointwiseAttrs& a) {
    add(a.shape, a.formula.instructions, a.formula.results, a.summed_results, a.sum_begin, a.sum_end);
  }
  void add_one(const TopKAttrs& a) { add(a.k, a.largest); }
  void add_one(const Epilogue& a) { add(a.activation, a.backward_activation, a.saves_preactivation); }
  void add_one(const ConvAttrs& a) { add(a.rows, a.columns, a.groups, a.height, a.width, a.epilogue); }
  void add_one(const PoolAttrs& a) { add(a.kind, a.rows, a.columns, a.height, a.width); }
  void add_one(const NormAttrs& a) { add(a.epsilon, a.centered, a.activation, a.groups); }
  void add_one(const SoftmaxAttrs& a) { add(a.log); }
  void add_one(const AttentionAttrs& a) { add(a.scale); }
  void add_one(const IntegerAttrs& a) { add(a.rows, a.columns, a.groups, a.epilogue); }
  void add_one(const ByteArithmeticAttrs& a) { add(a.a, a.b, a.result, a.activation, a.multiplies); }
  void add_one(const LowBitAttrs& a) { add(a.bits, a.block, a.may_round_input, a.epilogue); }
  void add_one(const HostCallAttrs& a) { add(hash_text(a.name), a.results); }
  void add_one(const ChainStep& s) {
    add(s.kind, s.operands, s.results, s.activation, s.backward_activation, s.epsilon, s.rows, s.columns, s.groups);
  }
  void add_one(const ChainAttrs& a) { add(a.chain->values, a.chain->outputs, a.chain->steps, a.chain->band_floats); }
  void add_one(const ScanAttrs& a) {
    add(a.body->key(), a.length, a.carries, a.sequences, a.reverse, a.shares, a.splits_invariants);
  }

  uint64_t hash_ = 0;
};

}  // namespace

uint64_t node_key(Op op, const Attributes& attributes, const Values& inputs) {
  Hasher hasher;
  hasher.add(op, attributes, inputs);
  return hasher.hash();
}

std::vector<Tensor> large_constants(const Graph& graph) {
  std::vector<Tensor> tensors;
  for (const Node& node : graph.nodes()) {
    const Tensor* tensor = node.op == Op::Constant ? &node.attrs<ConstantAttrs>().tensor : nullptr;
    if (tensor != nullptr && tensor->bytes() > kSmallConstantBytes) tensors.push_back(*tensor);
    if (node.op != Op::Scan) continue;
    const std::vector<Tensor> inner = large_constants(*node.attrs<ScanAttrs>().body);
    tensors.insert(tensors.end(), inner.begin(), inner.end());
  }
  return tensors;
}

uint64_t Graph::key() const {
  Hasher hasher;
  hasher.add(inputs_, outputs_);
  return hasher.hash();
}

}  // namespace burnish
