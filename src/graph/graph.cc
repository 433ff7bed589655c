#include "graph/graph.h"

#include <algorithm>

#include "base/deferred.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "graph/keys.h"
#include "graph/sizes.h"
#include "graph/type_rules.h"

namespace burnish {
namespace {

// Larger constant expressions wait until a program is compiled, which computes each once for all input shapes.
constexpr int64_t kMaxFoldedElements = 2048;
static_assert(kMaxFoldedElements * sizeof(double) <= kSmallConstantBytes);

// One operator, or one loop, can ask for any number of nodes.
void check_growth(size_t nodes) {
  constexpr size_t kBytesForNode = 1024;
  if (nodes % 1024 == 0) check_memory(nodes * kBytesForNode);
  if (nodes % 65536 == 0) poll_interrupt();
}

bool folds_at_once(const Node& node) {
  const Value result = node.outputs[0];
  if (!node.is_constant || node.op == Op::Constant || node.op == Op::Scan) return false;
  // A broadcast number stays recognizable as one.
  if (node.op == Op::Broadcast && is_float(result.dtype())) return false;
  // So do the bytes of a small layer's weights.
  if (result.is(Fn::Dequantize) && node.inputs[0].size() > 1) return false;
  const auto is_small_tensor = [](Value v) { return !v || (v.tensor() && v.size() <= kMaxFoldedElements); };
  return std::ranges::all_of(node.inputs, is_small_tensor) && result.size() <= kMaxFoldedElements;
}

/// Shape arithmetic on open sizes; absent for any other node.
Value folded_sizes(const Node& node) {
  if (node.is_constant || node.inputs.empty() || !is_shape_arithmetic(node)) return {};
  std::vector<Dims> operands;
  for (const Value input : node.inputs) {
    std::optional<Dims> elements = known_sizes(input);
    if (!elements) return {};
    operands.push_back(std::move(*elements));
  }
  const Value result = node.outputs[0];
  const std::optional<Dims> elements = fold_sizes(node, operands);
  return elements ? sizes_tensor(result.graph(), result.dtype(), result.shape(), *elements) : Value();
}

}  // namespace

// A deferred tensor is like an expression over constants, whose elements only `evaluate_constant` gives.
const Tensor* Value::tensor() const {
  static_assert(kSmallestDeferredBytes > kSmallConstantBytes);
  const Tensor* stored = is(Op::Constant) ? &node().attrs<ConstantAttrs>().tensor : nullptr;
  return stored != nullptr && !is_deferred(*stored) ? stored : nullptr;
}

std::optional<double> Value::uniform() const {
  if (is(Op::Broadcast)) return operand(0).uniform();
  if (tensor() == nullptr || size() != 1) return std::nullopt;
  double number = 0;
  convert_elements(tensor()->data(), dtype(), &number, DType::Float64, 1);
  // Past 2^53 a double would stand for several integers.
  if (!is_float(dtype()) && std::abs(number) >= 0x1p53) return std::nullopt;
  return number;
}

Graph::Graph(ConstantFolder folder) : folder_(folder), origin_(std::make_shared<const std::string>()) {}

Value Graph::input(std::string name, DType dtype, Dims shape) {
  const Type type{dtype, shape};
  Attributes attributes = InputAttrs{std::move(name), dtype, std::move(shape)};
  const uint64_t key = hash_combine(node_key(Op::Input, attributes, {}), inputs_.size());
  return inputs_.emplace_back(append(Op::Input, std::move(attributes), {}, {type}, key).outputs[0]);
}

Value Graph::constant(Tensor tensor) { return add(Op::Constant, ConstantAttrs{std::move(tensor)}, {})[0]; }

const Values& Graph::add(Op op, Attributes attributes, Values inputs) {
  if (inputs.size() < operand_slots(op)) inputs.resize(operand_slots(op));
  for (const Value input : inputs) {
    if (input && &input.graph() != this) fail("{} was given a value of another graph", name_of(op));
  }
  const uint64_t key = node_key(op, attributes, inputs);
  if (const Values* found = known_.find(key)) return *found;

  std::vector<Type> types = infer_types(op, attributes, inputs);
  const Node& node = append(op, std::move(attributes), std::move(inputs), std::move(types), key);
  const Values* results = &node.outputs;
  if (folder_ != nullptr && folds_at_once(node)) {
    std::vector<Tensor> operands;
    for (const Value input : node.inputs) operands.push_back(input ? *input.tensor() : Tensor());
    Values constants;
    for (const Tensor& tensor : folder_(node, operands)) constants.push_back(constant(tensor));
    results = &folded_.emplace_back(std::move(constants));
  } else if (const Value sizes = folder_ != nullptr && has_open_sizes_ ? folded_sizes(node) : Value()) {
    results = &folded_.emplace_back(Values{sizes});
  }
  known_.assign(key, results);
  return *results;
}

const Node& Graph::append(Op op, Attributes attributes, Values inputs, std::vector<Type> types, uint64_t key) {
  // These may throw, so they come before anything changes.
  const Dim first_size = element_count(types.at(0).shape);
  for (size_t i = 1; i < types.size(); ++i) element_count(types[i].shape);
  check_growth(nodes_.size() + 1);
  const bool is_open = burnish::has_open_sizes(attributes);
  has_open_sizes_ = has_open_sizes_ || is_open;
  const bool is_constant =
      op != Op::Input && !is_open && std::ranges::all_of(inputs, [](Value v) { return !v || v.is_constant(); });
  const bool depends_on_input =
      op == Op::Input || std::ranges::any_of(inputs, [](Value v) { return v && v.node().depends_on_input; });
  const int id = static_cast<int>(nodes_.size());
  Node& node = nodes_.emplace_back(
      Node{op, std::move(attributes), std::move(inputs), {}, id, is_constant, depends_on_input, origin_});
  for (Type& type : types) {
    const int index = static_cast<int>(node.outputs.size());
    const Dim size = index == 0 ? first_size : element_count(type.shape);
    values_.push_back(
        {this, &node, index, static_cast<int>(values_.size()), std::move(type), size, hash_combine(key, index)});
    node.outputs.emplace_back(&values_.back());
  }
  return node;
}

std::vector<bool> needed_nodes(const Graph& graph, const Values& roots) {
  std::vector<bool> needed(graph.nodes().size());
  const auto mark = [&needed](const Values& values) {
    for (const Value value : values) {
      if (value) needed[value.node().id] = true;
    }
  };
  mark(roots);
  for (size_t id = needed.size(); id-- > 0;) {
    if (needed[id]) mark(graph.nodes()[id].inputs);
  }
  return needed;
}

}  // namespace burnish
