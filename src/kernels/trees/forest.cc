// Every test becomes "is this unsigned integer above that one", and a node's two children lie side by side. A step down
// a tree is then a comparison and an addition with carry, and no branch of the processor depends on the data. Eight
// such walks advance together, which hides the latency of their loads.
#include "kernels/trees/forest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <unordered_map>

#include "base/error.h"
#include "base/shape.h"

namespace burnish::kernels {
namespace {

constexpr int kWalks = 8;
/// The rows that go through one tree while it is in the cache.
constexpr int64_t kBlockRows = 64;
/// Leaves with many weights are added as vectors of this many.
constexpr int kWeightLanes = 4;
/// A task takes at least this many walks from a root to a leaf.
constexpr int64_t kWalksOfTask = 4096;

template <typename Real>
using Key = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

/// Keys are in the order of their numbers. None is the least or the greatest integer, so either can stand for NaN.
template <typename Real>
Key<Real> key_of(Real number) {
  constexpr int kSignBit = 8 * sizeof(Real) - 1;
  const auto bits = std::bit_cast<Key<Real>>(number + Real(0));  // -0 becomes 0
  return bits ^ (-(bits >> kSignBit) | Key<Real>{1} << kSignBit);
}

/// A leaf reads column 0, whose key is 0, and is its own child, so a walk that has ended stays where it is. That leaves
/// its threshold free to say where its weights are.
template <typename Real>
struct TreeNode {
  Key<Real> threshold = 0;
  /// Times kWalks, since the keys of that many rows lie side by side.
  uint32_t column = 0;
  uint32_t children = 0;
};

/// A feature has two of them if some tests send NaN to the first child and others to the second.
struct KeyColumn {
  int32_t feature = 0;
  bool missing_is_greatest = false;
};

struct TreeRoot {
  uint32_t node = 0;
  int depth = 0;
};

template <typename Real>
struct LeafEntry {
  Real weight = 0;
  uint32_t target = 0;
  bool is_last = false;
};

/// The weights of all leaves: rows of `width` if that is not 0, else lists of entries.
template <typename Real>
struct LeafTable {
  explicit LeafTable(const Trees& trees) : places(trees.leaves) {
    const bool sums = trees.combine == Combine::Sum;
    const auto counts = [sums](const Trees::Weight& weight) { return !sums || weight.value != 0; };
    for (const Trees::Weight& weight : trees.weights) places[weight.leaf] += counts(weight) ? 1 : 0;
    const int64_t padded = trees.targets == 1 ? 1 : round_up(trees.targets, kWeightLanes);
    const int64_t counted = std::ranges::count_if(trees.weights, counts);
    if (sums && (padded == 1 || counted * kWeightLanes > trees.leaves * padded)) {
      width = padded;
      rows.resize(trees.leaves * width);
      for (int32_t leaf = 0; leaf < trees.leaves; ++leaf) places[leaf] = leaf;
      for (const auto& [leaf, target, value] : trees.weights) rows[leaf * width + target] += static_cast<Real>(value);
      return;
    }
    // Each leaf has an entry, if only one that changes nothing. The lists are filled from their ends.
    for (uint32_t& place : places) {
      entries.resize(entries.size() + std::max(place, 1U), {sums ? 0 : std::numeric_limits<Real>::quiet_NaN()});
      entries.back().is_last = true;
      place = entries.size() - (place == 0 ? 1 : 0);
    }
    for (auto weight = trees.weights.rbegin(); weight != trees.weights.rend(); ++weight) {
      if (!counts(*weight)) continue;
      LeafEntry<Real>& entry = entries[--places[weight->leaf]];
      entry.weight = static_cast<Real>(trees.combine == Combine::Max ? -weight->value : weight->value);
      entry.target = weight->target;
    }
  }

  /// Of each leaf's row or first entry.
  std::vector<uint32_t> places;
  int64_t width = 0;
  std::vector<Real> rows;
  /// For Max they are negated, so that the least is wanted.
  std::vector<LeafEntry<Real>> entries;
};

/// Turns branches into nodes. A subtree with several parents costs one more copy of its top node for each.
template <typename Real>
class NodeLayout {
 public:
  NodeLayout(const Trees& trees, std::span<const uint32_t> leaf_places)
      : trees_(trees), leaf_places_(leaf_places), subtrees_(trees.branches.size()), states_(trees.branches.size()) {
    nodes.reserve(2 * trees.branches.size() + trees.roots.size());
    for (const Trees::Link root : trees.roots) {
      lay_out(root);
      roots.push_back({place(subtree(root).top), subtree(root).depth});
    }
  }

  std::vector<TreeNode<Real>> nodes;
  std::vector<TreeRoot> roots;
  /// From column 1 on.
  std::vector<KeyColumn> columns;

 private:
  enum class State : uint8_t { New, Open, Done };

  struct Subtree {
    TreeNode<Real> top;
    int depth = 0;
  };

  /// Children first, on a stack of our own, since a tree may be as deep as it is large.
  void lay_out(Trees::Link root) {
    std::vector<Trees::Link> stack;
    const auto open = [&](Trees::Link link) {
      if (link < 0 || states_[link] == State::Done) return false;
      require(states_[link] == State::New, "a tree has a cycle");
      states_[link] = State::Open;
      stack.push_back(link);
      return true;
    };
    for (open(root); !stack.empty();) {
      const Trees::Link link = stack.back();
      const Trees::Branch& branch = trees_.branches[link];
      if (open(branch.if_true) || open(branch.if_false)) continue;
      subtrees_[link] = translate(branch);
      states_[link] = State::Done;
      stack.pop_back();
    }
  }

  Subtree subtree(Trees::Link link) const { return link >= 0 ? subtrees_[link] : Subtree{{leaf_places_[~link]}}; }

  Subtree translate(const Trees::Branch& branch) {
    using enum Trees::Test;
    const Trees::Test test = branch.test;
    const Subtree yes = subtree(branch.if_true), no = subtree(branch.if_false);
    if (test == Member) return membership(branch.feature, trees_.sets[branch.set], branch.passes_missing, yes, no);
    if (test == NotEqual) return membership(branch.feature, {&branch.threshold, 1}, false, no, yes);
    if (test == Equal || std::isnan(branch.threshold))
      return membership(branch.feature, {&branch.threshold, 1}, branch.passes_missing, yes, no);
    const bool passes_above = test == Greater || test == GreaterEqual;
    const Key<Real> cut = key_of(static_cast<Real>(branch.threshold)) - (test == Less || test == GreaterEqual ? 1 : 0);
    return split(column_of(branch.feature, branch.passes_missing == passes_above), cut, passes_above ? no : yes,
                 passes_above ? yes : no);
  }

  /// A binary search among the ranges of keys, which are in the set and outside it by turns.
  Subtree membership(int32_t feature, std::span<const double> set, bool has_missing, Subtree inside, Subtree outside) {
    std::vector<Key<Real>> members, cuts(has_missing ? 1 : 0);
    for (const double member : set) {
      if (!std::isnan(member)) members.push_back(key_of(static_cast<Real>(member)));
    }
    std::ranges::sort(members);
    for (const Key<Real> member : members) {
      if (cuts.empty() || cuts.back() != member) cuts.insert(cuts.end(), {member - 1, member});
    }
    return search(column_of(feature, false), cuts, has_missing ? inside : outside, has_missing ? outside : inside);
  }

  Subtree search(uint32_t column, std::span<const Key<Real>> cuts, Subtree first, Subtree second) {
    if (cuts.empty()) return first;
    const size_t middle = cuts.size() / 2;
    const Subtree below = search(column, cuts.first(middle), first, second);
    if (middle % 2 == 0) std::swap(first, second);
    return split(column, cuts[middle], below, search(column, cuts.subspan(middle + 1), first, second));
  }

  Subtree split(uint32_t column, Key<Real> cut, Subtree up_to, Subtree above) {
    const uint32_t children = place(up_to.top);
    place(above.top);
    return {{cut, column, children}, 1 + std::max(up_to.depth, above.depth)};
  }

  uint32_t place(TreeNode<Real> node) {
    const auto index = static_cast<uint32_t>(nodes.size());
    require(index < std::numeric_limits<int32_t>::max(), "its trees have too many nodes");
    if (node.column == 0) node.children = index;
    nodes.push_back(node);
    return index;
  }

  uint32_t column_of(int32_t feature, bool missing_is_greatest) {
    uint32_t& column = known_columns_[2 * int64_t{feature} + (missing_is_greatest ? 1 : 0)];
    if (column == 0) {
      columns.push_back({feature, missing_is_greatest});
      require(columns.size() < std::numeric_limits<int32_t>::max() / kWalks, "its trees test too many features");
      column = columns.size() * kWalks;
    }
    return column;
  }

  const Trees& trees_;
  std::span<const uint32_t> leaf_places_;
  std::vector<Subtree> subtrees_;
  std::vector<State> states_;
  std::unordered_map<int64_t, uint32_t> known_columns_;
};

template <typename Real>
class PackedForest final : public Forest {
 public:
  explicit PackedForest(const Trees& trees) : leaves_(trees), targets_(trees.targets), combine_(trees.combine) {
    NodeLayout<Real> layout(trees, leaves_.places);
    nodes_ = std::move(layout.nodes);
    roots_ = std::move(layout.roots);
    columns_ = std::move(layout.columns);
    leaves_.places = {};
    for (const KeyColumn& column : columns_) features_ = std::max(features_, int64_t{column.feature} + 1);
  }

  int64_t features() const override { return features_; }

  void score(const Tensor& x, Tensor& scores, ThreadPool& pool) const override {
    const int64_t features = x.shape()[1];
    const int64_t grain = round_up(ceil_div(kWalksOfTask, std::ssize(roots_) + 1), kWalks);
    pool.run_ranges(x.shape()[0], grain, [&](int64_t begin, int64_t end, int /*worker*/) {
      const int64_t most = std::min(end - begin, kBlockRows);
      std::vector<Key<Real>> keys(ceil_div(most, kWalks) * keys_of_group());
      std::vector<Real> totals(most * stride());
      for (int64_t first = begin; first < end; first += kBlockRows) {
        const int64_t rows = std::min(end - first, kBlockRows);
        make_keys(x.values<Real>().data() + first * features, rows, features, keys.data());
        std::ranges::fill(totals, combine_ == Combine::Sum ? 0 : std::numeric_limits<Real>::quiet_NaN());
        combine_leaves(keys.data(), rows, totals.data());
        write_scores(totals.data(), rows, scores.values<Real>().data() + first * targets_);
      }
    });
  }

 private:
  using Places = std::array<uint32_t, kWalks>;

  int64_t keys_of_group() const { return (std::ssize(columns_) + 1) * kWalks; }
  int64_t first_key(int64_t row) const { return row / kWalks * keys_of_group() + row % kWalks; }
  int64_t stride() const { return std::max(leaves_.width, targets_); }

  void make_keys(const Real* x, int64_t rows, int64_t features, Key<Real>* keys) const {
    for (int64_t row = 0; row < rows; ++row) {
      Key<Real>* key = keys + first_key(row);
      for (const auto [feature, missing_is_greatest] : columns_) {
        const Real number = x[row * features + feature];
        *(key += kWalks) = std::isnan(number) ? -Key<Real>{missing_is_greatest} : key_of(number);
      }
    }
  }

  void combine_leaves(const Key<Real>* keys, int64_t rows, Real* totals) const {
    const int64_t width = leaves_.width;
    const Real* table = leaves_.rows.data();
    const LeafEntry<Real>* entries = leaves_.entries.data();
    if (width == 1) return walk(keys, rows, totals, [=](Key<Real> leaf, Real* total) { *total += table[leaf]; });
    if (width > 1) {
      return walk(keys, rows, totals, [=](Key<Real> leaf, Real* __restrict total) {
        const Real* __restrict weights = table + leaf * width;
        for (int64_t first = 0; first < width; first += kWeightLanes) {
          for (int lane = 0; lane < kWeightLanes; ++lane) total[first + lane] += weights[first + lane];
        }
      });
    }
    walk(keys, rows, totals, [=, sums = combine_ == Combine::Sum](Key<Real> leaf, Real* total) {
      const LeafEntry<Real>* entry = entries + leaf;
      do {
        Real& own = total[entry->target];
        own = sums ? own + entry->weight : std::fmin(own, entry->weight);
      } while (!entry++->is_last);
    });
  }

  /// Whole groups of rows go through one tree together. Each other row goes through several trees at once.
  template <typename AddLeaf>
  void walk(const Key<Real>* keys, int64_t rows, Real* totals, const AddLeaf& add_leaf) const {
    const TreeNode<Real>* nodes = nodes_.data();
    const int64_t grouped = rows / kWalks * kWalks, trees = std::ssize(roots_), step = stride();
    for (int64_t tree = 0; tree < trees && grouped > 0; ++tree) {
      for (int64_t row = 0; row < grouped; row += kWalks) {
        Places places;
        places.fill(roots_[tree].node);
        places = descend<1>(nodes, keys + first_key(row), roots_[tree].depth, places);
#pragma GCC unroll 8
        for (int i = 0; i < kWalks; ++i) add_leaf(nodes[places[i]].threshold, totals + (row + i) * step);
      }
    }
    for (int64_t row = grouped; row < rows; ++row) {
      for (int64_t tree = 0; tree < trees; tree += kWalks) {
        Places places;
        int depth = 0;
        for (int i = 0; i < kWalks; ++i) {
          const TreeRoot& root = roots_[std::min(tree + i, trees - 1)];
          places[i] = root.node;
          depth = std::max(depth, root.depth);
        }
        places = descend<0>(nodes, keys + first_key(row), depth, places);
        for (int i = 0; i < std::min<int64_t>(kWalks, trees - tree); ++i)
          add_leaf(nodes[places[i]].threshold, totals + row * step);
      }
    }
  }

  /// `kRowStep` is 1 if each walk has a row of its own, and 0 if they share one.
  template <int kRowStep>
  static Places descend(const TreeNode<Real>* nodes, const Key<Real>* keys, int depth, Places places) {
    for (uint32_t columns = 1; depth > 0 && columns != 0; --depth) {
      columns = 0;
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        const TreeNode<Real>& node = nodes[places[i]];
        columns |= node.column;
        places[i] = node.children + (node.threshold < keys[size_t{node.column} + i * kRowStep] ? 1 : 0);
      }
    }
    return places;
  }

  void write_scores(const Real* totals, int64_t rows, Real* scores) const {
    for (int64_t row = 0; row < rows; ++row) std::copy_n(totals + row * stride(), targets_, scores + row * targets_);
    if (combine_ == Combine::Sum) return;
    for (Real& score : std::span(scores, rows * targets_))
      score = std::isnan(score) ? 0 : combine_ == Combine::Max ? -score : score;
  }

  LeafTable<Real> leaves_;
  std::vector<TreeNode<Real>> nodes_;
  std::vector<TreeRoot> roots_;
  std::vector<KeyColumn> columns_;
  int64_t features_ = 0;
  int64_t targets_;
  Combine combine_;
};

}  // namespace

std::shared_ptr<const Forest> Forest::build(const Trees& trees, DType dtype) {
  if (dtype == DType::Float64) return std::make_shared<PackedForest<double>>(trees);
  return std::make_shared<PackedForest<float>>(trees);
}

}  // namespace burnish::kernels
