// A model as lowering walks it: names are numbered slots, nodes are in an order that can run, functions are inlined.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lower/operator.h"

namespace burnish::lower {

/// Subgraphs and function calls together.
constexpr int kMaxNesting = 64;
/// After functions are inlined.
constexpr int64_t kMaxNodes = 1'000'000;

/// An omitted input or output.
constexpr int kNoSlot = -1;

/// One value of the model, which nodes refer to by its index in ResolvedModel::slots.
struct Slot {
  std::string name;
  ElementType type = ElementType::Undefined;
  /// The operator that computes it, if one does.
  std::string_view producer;
  /// For an initializer or a Constant node. A bfloat16, 4-bit or string one is already in its working type.
  Tensor stored;
  /// Whether it is stored under a name that finds it in the file: outside functions, and in one graph only.
  bool addressable = false;
  /// Whether Options::variable is asked about it.
  bool trainable = false;
};

struct Block;

/// A node with its operator looked up and its names replaced by slots.
struct OperatorCall {
  const onnx::Node* node = nullptr;
  /// Null if the operator is not supported.
  const Operator* op = nullptr;
  /// Of the operator's domain.
  int64_t opset = 0;
  /// Such as `Conv node "stem/conv"`.
  std::shared_ptr<const std::string> origin;
  /// With references to a function's attributes resolved.
  std::vector<std::pair<std::string_view, const onnx::Attribute*>> attributes;
  std::vector<int> inputs;
  std::vector<ElementType> input_types;
  std::vector<int> outputs;
  std::vector<Block> blocks;
  /// See Traits::prepare.
  std::shared_ptr<const void> prepared;
};

/// The main graph or a subgraph. A subgraph's inputs and outputs line up with the last ones of its node.
struct Block {
  /// The attribute that holds it.
  std::string_view name;
  const onnx::Graph* graph = nullptr;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<OperatorCall> calls;
  /// What it reads, at any depth, and does not compute: values of enclosing graphs, and stored tensors.
  std::vector<int> captures;
};

/// Points into the model, which must outlive it.
struct ResolvedModel {
  std::vector<Slot> slots;
  Block main;
  /// The values of the main graph.
  std::unordered_map<std::string_view, int> names;
  /// One line for each kind of part that cannot run.
  std::vector<std::string> unsupported;
};

/// Throws ModelError for a malformed graph.
ResolvedModel resolve_model(const onnx::Model& model);

/// Sets Slot::trainable.
void mark_trainable(ResolvedModel& resolved);

/// For each slot, whether lowering must know it to compute `roots`.
std::vector<bool> needed_slots(const ResolvedModel& resolved, const std::vector<int>& roots);
bool is_needed(const OperatorCall& call, const std::vector<bool>& needed);

}  // namespace burnish::lower
