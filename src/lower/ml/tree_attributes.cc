#include "lower/ml/tree_attributes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "lower/ml/scores.h"

namespace burnish::lower {
namespace {

using kernels::Trees;
using Integers = std::vector<int64_t>;

constexpr int64_t kMostEntries = std::numeric_limits<int32_t>::max();

int32_t checked_index(int64_t index, int64_t count, const char* what) {
  if (index < 0 || index >= count) fail("{} {} does not exist", what, index);
  return static_cast<int32_t>(index);
}

template <typename List>
List with_length(List&& list, size_t length, std::string_view name) {
  require(list.size() == length, "attribute {} has {} values, where {} are needed", name, list.size(), length);
  return std::forward<List>(list);
}

const Integers& integer_list(const NodeInfo& node, std::string_view name, size_t length) {
  return with_length(node.integers(name), length, name);
}

std::vector<double> tensor_reals(const NodeInfo& node, std::string_view name) {
  if (!node.has(name)) return {};
  require(node.tensor(name).type != ElementType::String, "attribute {} has the wrong type", name);
  return elements_of<double>(tensor_attribute(node, name));
}

/// Empty if it is absent.
const Integers& missing_flags(const NodeInfo& node, size_t count) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  return node.integers(kName).empty() ? node.integers(kName) : integer_list(node, kName, count);
}

Trees::Test test_named(std::string_view mode) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(kModes, mode);
  require(found != std::end(kModes), "a node of a tree cannot have the mode \"{}\"", mode);
  return static_cast<Trees::Test>(found - kModes);
}

/// Finds a node's place in the attributes by the numbers of its tree and of itself.
class NodeFinder {
 public:
  NodeFinder(const Integers& trees, const Integers& nodes) : trees_(trees), nodes_(nodes), order_(trees.size()) {
    const auto numbers = [this](int32_t place) { return std::pair(trees_[place], nodes_[place]); };
    std::iota(order_.begin(), order_.end(), 0);
    if (!std::ranges::is_sorted(order_, {}, numbers)) std::ranges::sort(order_, {}, numbers);
    const auto twice = std::ranges::adjacent_find(order_, {}, numbers);
    if (twice != order_.end()) fail("tree {} has node {} twice", trees_[*twice], nodes_[*twice]);
  }

  /// Questions come tree by tree, and most trees number their nodes from 0, so few need a search.
  int32_t find(int64_t tree, int64_t node) {
    if (current_.empty() || trees_[current_[0]] != tree)
      current_ = std::ranges::equal_range(order_, tree, {}, [this](int32_t place) { return trees_[place]; });
    if (node >= 0 && node < std::ssize(current_) && nodes_[current_[node]] == node) return current_[node];
    const auto found = std::ranges::lower_bound(current_, node, {}, [this](int32_t place) { return nodes_[place]; });
    if (found == current_.end() || nodes_[*found] != node) fail("tree {} has no node {}", tree, node);
    return *found;
  }

  /// Each tree's root is the first of its nodes in the file.
  std::vector<int32_t> roots() const {
    std::vector<int32_t> roots;
    for (const int32_t place : order_) {
      if (roots.empty() || trees_[roots.back()] != trees_[place]) roots.push_back(place);
      roots.back() = std::min(roots.back(), place);
    }
    std::ranges::sort(roots);
    return roots;
  }

 private:
  const Integers& trees_;
  const Integers& nodes_;
  std::vector<int32_t> order_;
  std::span<const int32_t> current_;
};

std::vector<std::vector<double>> member_sets(const NodeInfo& node) {
  std::vector<std::vector<double>> sets(1);
  for (const double member : tensor_reals(node, "membership_values")) {
    std::isnan(member) ? void(sets.emplace_back()) : sets.back().push_back(member);
  }
  if (sets.back().empty()) sets.pop_back();
  return sets;
}

}  // namespace

std::vector<double> reals_or_tensor(const NodeInfo& node, const std::string& name) {
  const std::vector<float>& floats = node.reals(name);
  if (floats.empty()) return tensor_reals(node, name + "_as_tensor");
  require(!node.has(name + "_as_tensor"), "attribute {} is also given as a tensor", name);
  return {floats.begin(), floats.end()};
}

Trees read_numbered_trees(const NodeInfo& node, const std::string& prefix, int64_t targets) {
  const std::vector<std::string>& modes = node.texts("nodes_modes");
  const size_t count = modes.size();
  const Integers& tree_ids = integer_list(node, "nodes_treeids", count);
  const Integers& features = integer_list(node, "nodes_featureids", count);
  const Integers& if_true = integer_list(node, "nodes_truenodeids", count);
  const Integers& if_false = integer_list(node, "nodes_falsenodeids", count);
  const Integers& passes_missing = missing_flags(node, count);
  const std::vector<double> thresholds = with_length(reals_or_tensor(node, "nodes_values"), count, "nodes_values");
  NodeFinder finder(tree_ids, integer_list(node, "nodes_nodeids", count));

  Trees trees{.targets = static_cast<int32_t>(targets)};
  std::vector<Trees::Link> links(count);
  int32_t branches = 0;
  for (size_t i = 0; i < count; ++i) links[i] = modes[i] == std::string_view("LEAF") ? ~trees.leaves++ : branches++;
  trees.branches.reserve(branches);
  for (size_t i = 0; i < count; ++i) {
    if (links[i] < 0) continue;
    trees.branches.push_back({.test = test_named(modes[i]),
                              .passes_missing = !passes_missing.empty() && passes_missing[i] != 0,
                              .feature = checked_index(features[i], kMostEntries, "feature"),
                              .if_true = links[finder.find(tree_ids[i], if_true[i])],
                              .if_false = links[finder.find(tree_ids[i], if_false[i])],
                              .threshold = thresholds[i]});
  }
  for (const int32_t root : finder.roots()) trees.roots.push_back(links[root]);

  const std::vector<double> weights = reals_or_tensor(node, prefix + "_weights");
  const Integers& weight_trees = integer_list(node, prefix + "_treeids", weights.size());
  const Integers& weight_nodes = integer_list(node, prefix + "_nodeids", weights.size());
  const Integers& weight_targets = integer_list(node, prefix + "_ids", weights.size());
  trees.weights.reserve(weights.size());
  std::vector<bool> has_weight(trees.leaves);
  for (size_t i = 0; i < weights.size(); ++i) {
    // Some exporters give branches weights too, which no row ends at.
    const Trees::Link link = links[finder.find(weight_trees[i], weight_nodes[i])];
    if (link >= 0) continue;
    // With one target, only a leaf's first weight counts: skl2onnx repeats it for each class of a `decision_leaf`.
    if (targets == 1 && has_weight[~link]) continue;
    has_weight[~link] = true;
    trees.weights.push_back({~link, checked_index(weight_targets[i], targets, prefix.c_str()), weights[i]});
  }
  return trees;
}

Trees read_linked_trees(const NodeInfo& node) {
  const std::vector<double> modes = tensor_reals(node, "nodes_modes"), weights = tensor_reals(node, "leaf_weights");
  const size_t count = modes.size();
  require(std::max(count, weights.size()) <= kMostEntries, "its trees have too many nodes");
  Trees trees{.sets = member_sets(node),
              .leaves = static_cast<int32_t>(weights.size()),
              .targets = static_cast<int32_t>(node.count("n_targets"))};
  const Integers& targets = integer_list(node, "leaf_targetids", weights.size());
  for (int32_t leaf = 0; leaf < trees.leaves; ++leaf)
    trees.weights.push_back({leaf, checked_index(targets[leaf], trees.targets, "target"), weights[leaf]});

  const Integers& features = integer_list(node, "nodes_featureids", count);
  const Integers& if_true = integer_list(node, "nodes_truenodeids", count);
  const Integers& if_false = integer_list(node, "nodes_falsenodeids", count);
  const Integers& true_is_leaf = integer_list(node, "nodes_trueleafs", count);
  const Integers& false_is_leaf = integer_list(node, "nodes_falseleafs", count);
  const Integers& passes_missing = missing_flags(node, count);
  const std::vector<double> thresholds = with_length(tensor_reals(node, "nodes_splits"), count, "nodes_splits");
  const auto link = [&](int64_t index, int64_t is_leaf) {
    return is_leaf != 0 ? ~checked_index(index, trees.leaves, "leaf") : checked_index(index, std::ssize(modes), "node");
  };
  int32_t sets = 0;
  for (size_t i = 0; i < count; ++i) {
    constexpr int64_t kModeCount = static_cast<int64_t>(Trees::Test::Member) + 1;
    const auto test = static_cast<Trees::Test>(checked_index(convert<int64_t>(modes[i]), kModeCount, "mode"));
    trees.branches.push_back({.test = test,
                              .passes_missing = !passes_missing.empty() && passes_missing[i] != 0,
                              .feature = checked_index(features[i], kMostEntries, "feature"),
                              .set = test == Trees::Test::Member ? sets++ : 0,
                              .if_true = link(if_true[i], true_is_leaf[i]),
                              .if_false = link(if_false[i], false_is_leaf[i]),
                              .threshold = thresholds[i]});
  }
  require(sets == std::ssize(trees.sets), "attribute membership_values has {} sets, where {} are needed",
          trees.sets.size(), sets);
  for (const int64_t root : node.integers("tree_roots")) trees.roots.push_back(link(root, 0));
  return trees;
}

}  // namespace burnish::lower
