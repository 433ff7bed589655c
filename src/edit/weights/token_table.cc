#include "edit/weights/token_table.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/rows.h"
#include "base/text.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/scope.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

/// The stored tensors of a split table: the fixed copy; and for each token whether it learns, and in which row.
constexpr const char* kAllTokens = "burnish.tokens.all";
constexpr const char* kTokenLearns = "burnish.tokens.learns";
constexpr const char* kTokenRows = "burnish.tokens.rows";
/// Its values.
constexpr const char* kLearnedLookup = "burnish.tokens.learned";
constexpr const char* kFixedLookup = "burnish.tokens.fixed";

struct TokenLookup {
  /// Indices into the main graph's nodes and initializers.
  size_t node;
  size_t table;
};

/// Of the matrices that the ids index, the largest.
std::optional<TokenLookup> find_token_lookup(const onnx::Graph& graph, const std::string& ids) {
  std::set<std::string> holds_ids = {ids};
  std::optional<TokenLookup> found;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const onnx::Node& node = graph.nodes[i];
    if ((is_reshaping(node) || is(node, {"Cast", "Identity"})) && holds_ids.contains(input_of(node, 0)))
      holds_ids.insert(node.outputs[0]);
    if (!is(node, "Gather") || !holds_ids.contains(input_of(node, 1)) || integer_attribute(node, "axis", 0) != 0)
      continue;
    const auto table = std::ranges::find(graph.initializers, node.inputs[0], &onnx::StoredTensor::name);
    if (table == graph.initializers.end() || table->shape.size() != 2) continue;
    if (!found || table->data.size() > graph.initializers[found->table].data.size())
      found = {i, static_cast<size_t>(table - graph.initializers.begin())};
  }
  return found;
}

onnx::Node lookup_node(const std::string& table, const std::string& indices, const std::string& result) {
  return {.op_type = "Gather", .inputs = {table, indices}, .outputs = {result}};
}

}  // namespace

std::optional<int64_t> vocabulary_size(const onnx::Model& model, const std::string& ids) {
  const std::optional<TokenLookup> lookup = find_token_lookup(model.graph, ids);
  return lookup ? std::optional(model.graph.initializers[lookup->table].shape[0]) : std::nullopt;
}

int64_t embedding_width(const onnx::Model& model, const std::string& ids) {
  const std::optional<TokenLookup> lookup = find_token_lookup(model.graph, ids);
  return lookup ? model.graph.initializers[lookup->table].shape[1] : 0;
}

std::optional<int64_t> most_positions(const onnx::Model& model) {
  for (const onnx::StoredTensor& tensor : model.graph.initializers) {
    if (tensor.shape.size() != 2 || !contains(tensor.name, "position_embeddings.weight")) continue;
    // RoBERTa and its kin count positions from 2.
    return tensor.shape[0] % 8 == 2 ? tensor.shape[0] - 2 : tensor.shape[0];
  }
  return std::nullopt;
}

void split_token_table(onnx::Model& model, const std::string& ids, const std::vector<bool>& used) {
  constexpr int64_t kFirstOpsetWithWhere = 9;
  onnx::Graph& graph = model.graph;
  const std::optional<TokenLookup> lookup = find_token_lookup(graph, ids);
  if (!lookup || opset_of(model) < kFirstOpsetWithWhere) return;
  onnx::StoredTensor& table = graph.initializers[lookup->table];
  const std::string name = table.name;
  const int64_t tokens = table.shape[0];
  const bool is_input = std::ranges::count(graph.inputs, name, &onnx::ValueInfo::name) > 0;
  if (is_input || marked_role(table) != Role::Weight || !Scope(model).is_private(name)) return;

  std::vector<int64_t> kept;
  Tensor learns(DType::Bool, {tokens, 1}), rows(DType::Int64, {tokens});
  for (int64_t token = 0; token < std::min(tokens, std::ssize(used)); ++token) {
    if (!used[token]) continue;
    learns.values<bool>()[token] = true;
    rows.values<int64_t>()[token] = std::ssize(kept);
    kept.push_back(token);
  }
  onnx::StoredTensor all = make_stored(kAllTokens, table.data);
  mark_role(all, Role::Buffer);
  // The part that learns keeps the name, by which users freeze it or give it a rate.
  set_elements(table, take_rows(all.data, kept));
  graph.initializers.insert(graph.initializers.end(),
                            {all, make_stored(kTokenLearns, learns), make_stored(kTokenRows, rows)});
  std::erase_if(graph.value_info, [&](const onnx::ValueInfo& value) { return value.name == name; });

  onnx::Node& node = graph.nodes[lookup->node];
  const std::string indices = node.inputs[1], choice = name + ".learns", row = name + ".row";
  node.op_type = "Where";
  node.inputs = {choice, kLearnedLookup, kFixedLookup};
  node.attributes.clear();
  graph.nodes.insert(graph.nodes.begin() + static_cast<ptrdiff_t>(lookup->node),
                     {lookup_node(kTokenLearns, indices, choice), lookup_node(kTokenRows, indices, row),
                      lookup_node(name, row, kLearnedLookup), lookup_node(kAllTokens, indices, kFixedLookup)});
  finalize(model);
}

void join_token_table(onnx::Model& model) {
  onnx::Graph& graph = model.graph;
  const auto choice =
      std::ranges::find_if(graph.nodes, [](const onnx::Node& node) { return input_of(node, 2) == kFixedLookup; });
  if (choice == graph.nodes.end()) return;
  const auto require_whole = [](bool is_whole) {
    require<ModelError>(is_whole, "the model is a checkpoint whose table of tokens was altered; use the original");
  };
  const auto stored = [&](const std::string& name) -> onnx::StoredTensor& {
    const auto found = std::ranges::find(graph.initializers, name, &onnx::StoredTensor::name);
    require_whole(found != graph.initializers.end());
    return *found;
  };
  const Scope scope(model);
  const onnx::Node *learned = scope.producer(kLearnedLookup), *fixed = scope.producer(kFixedLookup);
  require_whole(learned != nullptr && fixed != nullptr);
  onnx::StoredTensor& table = stored(input_of(*learned, 0));
  Tensor all = stored(kAllTokens).data.clone();
  const Tensor learns = stored(kTokenLearns).data.as(DType::Bool);
  require_whole(all.shape().size() == 2 && learns.size() == all.shape()[0] && all.size() > 0);
  const size_t row_bytes = all.bytes() / learns.size();
  require_whole(std::ranges::count(learns.values<bool>(), true) * row_bytes == table.data.bytes());
  const char* next = static_cast<const char*>(table.data.data());
  for (int64_t token = 0; token < learns.size(); ++token) {
    if (!learns.values<bool>()[token]) continue;
    std::memcpy(static_cast<char*>(all.data()) + token * row_bytes, next, row_bytes);
    next += row_bytes;
  }
  set_elements(table, std::move(all));
  choice->op_type = "Gather";
  choice->inputs = {table.name, input_of(*fixed, 1)};
  remove_dead_code(model);
  finalize(model);
}

}  // namespace burnish::edit
