// What an operator's lowering sees of its node, and how it is registered. See docs/contributing/adding-an-operator.md.
#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "graph/ops.h"
#include "onnx/model.h"

namespace burnish::lower {

using onnx::ElementType;

struct OperatorCall;
class Walker;

/// What flows along an edge: a tensor, a sequence of tensors, or neither, which is an empty optional.
struct Item {
  Value tensor;
  std::shared_ptr<const Values> sequence;

  Item() = default;
  Item(Value value) : tensor(value) {}
  explicit Item(Values values) : sequence(std::make_shared<const Values>(std::move(values))) {}
  explicit operator bool() const { return tensor || sequence; }
};

using Items = std::vector<Item>;

/// What is known about a node before there are shapes. An attribute that is asked for without a fallback is required.
class NodeInfo {
 public:
  explicit NodeInfo(const OperatorCall& call) : call_(call) {}

  int64_t opset() const;
  size_t input_count() const;
  bool has_input(size_t index) const;
  /// The type that the model gives an input, where lowering sees float32 for float16 and int8 for int4.
  ElementType input_type(size_t index) const;
  size_t output_count() const;

  bool has(std::string_view attribute) const;
  bool flag(std::string_view attribute, bool fallback = false) const { return integer(attribute, fallback) != 0; }
  int64_t integer(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, int64_t fallback) const;
  /// An integer in [1, 2^31), so that a product of two cannot overflow.
  int64_t count(std::string_view attribute) const;
  int64_t count(std::string_view attribute, int64_t fallback) const;
  float real(std::string_view attribute) const;
  float real(std::string_view attribute, float fallback) const;
  std::string text(std::string_view attribute, std::string_view fallback) const;
  /// The position of the attribute's text among `options`, of which the first is the default.
  size_t choice(std::string_view attribute, std::initializer_list<std::string_view> options) const;
  /// Lists are empty if the attribute is absent.
  const std::vector<int64_t>& integers(std::string_view attribute) const;
  const std::vector<float>& reals(std::string_view attribute) const;
  const std::vector<std::string>& texts(std::string_view attribute) const;
  const onnx::StoredTensor& tensor(std::string_view attribute) const;

  const OperatorCall& call() const { return call_; }

 private:
  const OperatorCall& call_;
};

/// A node that is being lowered. Whatever is missing or of the wrong kind throws Error, and every Error gains the
/// node's name and input shapes on its way out. No Value here is float16.
class Context : public NodeInfo {
 public:
  Context(const OperatorCall& call, Walker& walker) : NodeInfo(call), walker_(walker) {}

  Graph& graph() const;
  Value input(size_t index) const;
  /// Also checks the number of axes.
  Value input(size_t index, int64_t rank) const;
  /// An absent Value if the input is omitted.
  Value optional_input(size_t index) const;
  Values inputs() const;
  Item item(size_t index) const;
  const Values& sequence(size_t index) const;
  /// Whether anything reads this output. One that nothing reads may be left out, or absent.
  bool wants(size_t output) const;

  /// The contents of a value. Unless it is a constant this runs the graph so far, so ask about the smallest thing.
  Tensor host(Value value) const;
  /// The contents of an input; empty if it is omitted.
  std::vector<int64_t> host_integers(size_t index) const;
  std::vector<double> host_reals(size_t index) const;
  /// The contents of an input that has one element.
  int64_t host_integer(size_t index) const;
  double host_real(size_t index) const;
  /// A list that old opsets give as an attribute and new ones as an input.
  std::vector<int64_t> integers_from(std::string_view attribute, size_t index) const;
  /// The same for integers that are sizes or offsets. These stay open, where the others make each new number cost a
  /// compilation.
  Dims host_sizes(size_t index) const;
  Dim host_size(size_t index) const;
  Dim host_size(Value count) const;
  Dims sizes_from(std::string_view attribute, size_t index) const;

  Walker& walker() const { return walker_; }

 private:
  Walker& walker_;
};

/// The type in which lowering holds values of `type`. Throws Error if there is none.
DType working_type(ElementType type);
/// ONNX's Cast: rounds to `type`, and returns the result in its working type.
Value cast_to(Value x, ElementType type);

/// The element type of an output (of a sequence's tensors), or Undefined if that is not known.
using TypeRule = ElementType (*)(const NodeInfo& node, size_t output);

template <size_t Index>
ElementType like_input(const NodeInfo& node, size_t /*output*/) {
  return node.input_type(Index);
}

template <ElementType Type>
ElementType always(const NodeInfo& /*node*/, size_t /*output*/) {
  return Type;
}

/// The first output is like the first input, and the others are of `Type`.
template <ElementType Type>
ElementType like_input_then(const NodeInfo& node, size_t output) {
  return output == 0 ? node.input_type(0) : Type;
}

/// The type that an integer attribute names.
ElementType type_attribute(const NodeInfo& node, std::string_view attribute, ElementType fallback);

/// A set of input positions.
template <typename... Indices>
constexpr uint32_t inputs_at(Indices... indices) {
  return ((uint32_t{1} << indices) | ...);
}

constexpr bool is_among(size_t input, uint32_t inputs) { return input < 32 && (inputs >> input & 1) != 0; }

/// An ONNX domain, such as "com.microsoft". A model imports a version of each domain that it uses: its opset.
struct Domain {
  /// "" for the default domain.
  std::string_view name;
  /// Later opsets are refused, since they may change what an operator means.
  int64_t newest_opset = 0;
};

constexpr int64_t kNewestOpset = 29;
constexpr Domain kDefaultDomain{"", kNewestOpset};

/// "ai.onnx" is another name for the default domain.
inline std::string_view canonical_domain(std::string_view name) { return name == "ai.onnx" ? "" : name; }

/// What is known about an operator without lowering it.
struct Traits {
  TypeRule types = like_input<0>;
  /// Inputs that configure the operator. The stored tensors that they are computed from are never weights.
  uint32_t settings = 0;
  /// Inputs of which only the shape or the type is read.
  uint32_t shape_only = 0;
  /// Whether a gradient flows from its float outputs to its other inputs.
  bool differentiable = true;
  /// Names the form of the node if that one cannot run, which is then refused at load; else gives "".
  std::string (*unsupported_form)(const NodeInfo& node) = nullptr;
  /// For docs/reference/operators.md.
  std::string_view note;
  /// The signature of an operator outside the default domain, in the notation of signatures.cc. That file has the
  /// signatures of the default domain.
  size_t max_inputs = 0;
  std::string_view attributes;
  /// Checks attributes that are too large to read at each lowering, and makes OperatorCall::prepared of them. It runs
  /// once for each Lowerer, and what it throws refuses the model.
  std::shared_ptr<const void> (*prepare)(const NodeInfo& node) = nullptr;
};

struct Operator {
  Operator(std::string_view name, Value (*lower)(const Context&), Traits traits = {})
      : name(name), traits(traits), to_value(lower) {}
  Operator(std::string_view name, Values (*lower)(const Context&), Traits traits = {})
      : name(name), traits(traits), to_values(lower) {}
  Operator(std::string_view name, Items (*lower)(const Context&), Traits traits = {})
      : name(name), traits(traits), to_items(lower) {}

  std::string_view name;
  Traits traits;
  std::string_view family;
  Domain domain;
  /// Exactly one is set.
  Value (*to_value)(const Context&) = nullptr;
  Values (*to_values)(const Context&) = nullptr;
  Items (*to_items)(const Context&) = nullptr;
};

/// Defining one at namespace scope adds its operators to the table.
struct Family {
  Family(std::string_view title, std::initializer_list<Operator> operators, Domain domain = kDefaultDomain);
};

/// The key is {domain, name}.
using OperatorTable = std::map<std::pair<std::string_view, std::string_view>, Operator>;
const OperatorTable& operators();

/// Null if the table does not have the node's operator.
const Operator* find_operator(const onnx::Node& node);

}  // namespace burnish::lower
