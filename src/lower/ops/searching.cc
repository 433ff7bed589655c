// Operators that search their input on the host, mostly because the shape of the result depends on what they find.
#include <map>

#include "lower/arrays.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

/// It writes no more than there is room for, and there is room for all.
void find_true(std::span<const Tensor> operands, std::span<Tensor> results) {
  const std::span<const bool> is_set = operands[0].values<bool>();
  const std::span<int64_t> positions = results[0].values<int64_t>();
  size_t found = 0;
  for (size_t i = 0; i < is_set.size() && found < positions.size(); ++i) {
    positions[found] = static_cast<int64_t>(i);
    found += is_set[i] ? 1 : 0;
  }
}

/// The flat positions of the elements that are not zero. Lowering needs only their count, which stays open.
Value true_positions(const Context& node, Value x) {
  const Value mask = flatten(cast(x, DType::Bool));
  const Dim count = node.host_size(sum(cast(mask, DType::Int64), {0}));
  if (count == 0) return integers(node.graph(), {});
  return node.graph().add(Op::HostCall, HostCallAttrs{"find", find_true, {{DType::Int64, {count}}}}, {mask})[0];
}

Value lower_non_zero(const Context& node) {
  const Value x = node.input(0);
  const Value found = true_positions(node, x);
  if (x.rank() == 0 || found.size() == 0) return full(node.graph(), DType::Int64, {x.rank(), found.size()}, 0);
  const Dims strides = dense_strides(x.shape());
  Values coordinates;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Value index = found / strides[axis];
    coordinates.push_back(axis == 0 ? index : map(Fn::Rem, {index, size_like(index, x.dim(axis))}));
  }
  return stack(coordinates, 0);
}

Value lower_compress(const Context& node) {
  const Value x = node.has("axis") ? node.input(0) : flatten(node.input(0));
  return gather(x, true_positions(node, node.input(1, 1)), node.integer("axis", 0));
}

/// Integers that sort as the elements do, with NaN last.
std::vector<uint64_t> sort_keys(const Tensor& tensor) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  std::vector<uint64_t> keys;
  if (is_float(tensor.dtype())) {
    const Tensor wide = tensor.as(DType::Float64);
    for (const double value : wide.values<double>()) {
      const auto bits = std::bit_cast<uint64_t>(value);
      keys.push_back(std::isnan(value) ? ~uint64_t{0} : value < 0 ? ~bits : bits | kSign);
    }
  } else {
    const Tensor wide = tensor.as(DType::UInt64);
    for (const uint64_t value : wide.values<uint64_t>()) {
      keys.push_back(tensor.dtype() == DType::UInt64 ? value : value ^ kSign);
    }
  }
  return keys;
}

Values lower_unique(const Context& node) {
  const Value x = node.has("axis") ? node.input(0) : flatten(node.input(0));
  const int64_t axis = node.integer("axis", 0);
  const int64_t count = x.dim(axis);
  check_table_size(count);
  const std::vector<uint64_t> keys = sort_keys(node.host(move_axis(x, axis, 0)));
  const int64_t width = count == 0 ? 0 : static_cast<int64_t>(x.size()) / count;
  const auto row = [&](int64_t index) { return keys.data() + index * width; };
  const auto precedes = [&](int64_t a, int64_t b) {
    return std::lexicographical_compare(row(a), row(a + 1), row(b), row(b + 1));
  };

  std::map<int64_t, int64_t, decltype(precedes)> counts_by_first(precedes);
  std::vector<int64_t> first_of;
  for (int64_t i = 0; i < count; ++i) {
    auto& [first, seen] = *counts_by_first.try_emplace(i, 0).first;
    ++seen;
    first_of.push_back(first);
  }
  std::vector<int64_t> firsts;
  for (const auto& [first, seen] : counts_by_first) firsts.push_back(first);
  if (!node.flag("sorted", true)) std::sort(firsts.begin(), firsts.end());

  std::vector<int64_t> place_of_first(count);
  std::vector<int64_t> counts;
  for (const int64_t first : firsts) {
    place_of_first[first] = std::ssize(counts);
    counts.push_back(counts_by_first[first]);
  }
  std::vector<int64_t> places;
  for (const int64_t first : first_of) places.push_back(place_of_first[first]);
  Graph& graph = node.graph();
  return {take(x, firsts, axis), integers(graph, firsts), integers(graph, places), integers(graph, counts)};
}

/// For each n-gram of the pool whose length counts, its number.
std::map<std::vector<int64_t>, size_t> read_ngrams(const Context& node) {
  const std::vector<int64_t>& pool = node.integers("pool_int64s");
  const std::vector<int64_t>& starts = node.integers("ngram_counts");
  std::map<std::vector<int64_t>, size_t> ngrams;
  size_t number = 0;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    require(0 <= starts[length - 1] && starts[length - 1] <= end && end <= std::ssize(pool),
            "ngram_counts is malformed");
    const bool counts = length >= node.count("min_gram_length") && length <= node.count("max_gram_length");
    for (int64_t start = starts[length - 1]; start + length <= end; start += length, ++number) {
      if (counts) ngrams.emplace(std::vector(pool.begin() + start, pool.begin() + start + length), number);
    }
  }
  require(number <= node.integers("ngram_indexes").size(), "ngram_indexes is shorter than the pool");
  return ngrams;
}

Value lower_tf_idf_vectorizer(const Context& node) {
  const Value x = node.input(0);
  const std::map<std::vector<int64_t>, size_t> ngrams = read_ngrams(node);
  const std::vector<int64_t>& columns = node.integers("ngram_indexes");
  const std::vector<float>& weights = node.reals("weights");
  require(x.rank() <= 2 && !columns.empty() && (weights.empty() || weights.size() == columns.size()),
          "it needs one or two axes, and an index and a weight for each n-gram");
  for (const int64_t column : columns) check_table_size(column);
  enum { kCounts, kWeights, kWeightedCounts };
  const size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const int64_t length = x.dim(-1);
  const auto longest = std::ssize(node.integers("ngram_counts"));
  const int64_t widest_step = std::clamp<int64_t>(node.integer("max_skip_count"), 0, length) + 1;
  Shape shape = x.shape();
  shape.back() = *std::max_element(columns.begin(), columns.end()) + 1;

  const std::vector<int64_t> tokens = node.host_integers(0);
  Tensor result(DType::Float32, shape);
  for (int64_t start = 0; start < std::ssize(tokens); ++start) {
    poll_interrupt();
    const int64_t row = start / length;
    for (int64_t step = 1; step <= widest_step; ++step) {
      std::vector<int64_t> ngram;
      for (int64_t at = start; at < (row + 1) * length && std::ssize(ngram) < longest; at += step) {
        ngram.push_back(tokens[at]);
        const auto found = ngrams.find(ngram);
        if (found == ngrams.end() || (ngram.size() == 1 && step > 1)) continue;
        const float weight = mode == kCounts || weights.empty() ? 1 : weights[found->second];
        float& total = result.values<float>()[row * shape.back() + columns[found->second]];
        total = mode == kWeights ? weight : total + weight;
      }
    }
  }
  return node.graph().constant(result);
}

const Family kSearchingFamily(
    "Searching", {
                     {"NonZero", lower_non_zero, {.types = always<ElementType::Int64>, .differentiable = false}},
                     {"Compress", lower_compress},
                     {"Unique", lower_unique, {.types = like_input_then<ElementType::Int64>}},
                     {"TfIdfVectorizer",
                      lower_tf_idf_vectorizer,
                      {.types = always<ElementType::Float32>, .differentiable = false, .note = "For integer tokens."}},
                 });

}  // namespace
}  // namespace burnish::lower
