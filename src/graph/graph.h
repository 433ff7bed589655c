#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/key_map.h"
#include "graph/primitives.h"

namespace burnish {

struct Node;

/// A handle to one result of a node, valid while its Graph lives. The default handle is an absent operand.
class Value {
 public:
  struct Record {
    Graph* graph;
    const Node* node;
    int index;
    int id;
    Type type;
    Dim size;
    uint64_t key;
  };

  Value() = default;
  explicit Value(const Record* record) : record_(record) {}

  explicit operator bool() const { return record_ != nullptr; }
  bool operator==(const Value&) const = default;

  Graph& graph() const { return *record_->graph; }
  const Node& node() const { return *record_->node; }
  /// Which of its node's results this is.
  int index() const { return record_->index; }
  /// Numbers the graph's values from 0, so that a pass can keep a vector with an entry for each.
  int id() const { return record_->id; }
  /// A hash of how the value is computed. Equal keys mean equal values, in any graph with the same inputs.
  uint64_t key() const { return record_->key; }

  const Type& type() const { return record_->type; }
  DType dtype() const { return record_->type.dtype; }
  const Dims& shape() const { return record_->type.shape; }
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  /// The size of an axis, which may count from the end.
  Dim dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }
  /// The number of elements.
  Dim size() const { return record_->size; }

  bool is(Op op) const;
  bool is(Fn fn) const;
  /// An operand of the node that made this value.
  Value operand(size_t slot) const;
  /// Whether it depends on no Input and no open size. Such values are computed once, when a program is compiled.
  bool is_constant() const;
  /// The tensor of a Constant node, else null.
  const Tensor* tensor() const;
  /// The number in every element, for a one-element Constant or a broadcast of one.
  std::optional<double> uniform() const;

 private:
  const Record* record_ = nullptr;
};

using Values = std::vector<Value>;

struct Node {
  Op op;
  Attributes attributes;
  Values inputs;
  Values outputs;
  /// The node's position in its graph.
  int id = 0;
  bool is_constant = false;
  /// If not, it follows from constants and open sizes.
  bool depends_on_input = false;
  /// The ONNX node that it came from, for messages and profiles. Never null.
  std::shared_ptr<const std::string> origin;

  template <typename Attrs>
  const Attrs& attrs() const {
    return std::get<Attrs>(attributes);
  }
};

/// Computes one node on the host from the tensors of its operands.
using ConstantFolder = std::vector<Tensor> (*)(const Node& node, const std::vector<Tensor>& operands);

/// A static program over primitives. Nodes are only ever appended, so they are in an order that can run; passes build
/// a new graph. graph/ops.h is the comfortable way to add nodes.
class Graph {
 public:
  /// With a constant folder, a small result of constants becomes a constant as it is added, so shape arithmetic leaves
  /// no nodes behind.
  explicit Graph(ConstantFolder folder = nullptr);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value input(std::string name, DType dtype, Dims shape);
  /// The tensor must never change afterwards.
  Value constant(Tensor tensor);
  /// Checks the operands and infers the results' types, throwing Error where they do not fit. A node that is already
  /// there is not added again. Absent operands at the end may be left out.
  const Values& add(Op op, Attributes attributes, Values inputs);

  const std::deque<Node>& nodes() const { return nodes_; }
  size_t value_count() const { return values_.size(); }
  /// In the order of their creation.
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  void set_outputs(Values outputs) { outputs_ = std::move(outputs); }
  /// A hash of the whole computation, its inputs and outputs included.
  uint64_t key() const;

  bool has_open_sizes() const { return has_open_sizes_; }

  ConstantFolder folder() const { return folder_; }
  /// The origin of the nodes that are added from now on.
  void set_origin(std::shared_ptr<const std::string> origin) { origin_ = std::move(origin); }
  const std::shared_ptr<const std::string>& origin() const { return origin_; }

 private:
  const Node& append(Op op, Attributes attributes, Values inputs, std::vector<Type> types, uint64_t key);

  ConstantFolder folder_;
  std::deque<Node> nodes_;
  std::deque<Value::Record> values_;
  /// By key: a node's results, or what they were folded to.
  KeyMap<const Values*> known_;
  std::deque<Values> folded_;
  Values inputs_;
  Values outputs_;
  std::shared_ptr<const std::string> origin_;
  bool has_open_sizes_ = false;
};

using GraphPtr = std::shared_ptr<Graph>;

/// For each node, by id, whether `roots` depend on it.
std::vector<bool> needed_nodes(const Graph& graph, const Values& roots);

/// One line for each node that the outputs need.
std::string to_string(const Graph& graph);

inline bool Value::is(Op op) const { return record_ != nullptr && node().op == op; }
inline bool Value::is(Fn fn) const { return is(Op::Map) && node().attrs<MapAttrs>().fn == fn; }
inline Value Value::operand(size_t slot) const { return node().inputs[slot]; }
inline bool Value::is_constant() const { return node().is_constant; }

}  // namespace burnish
