#include "data/text/text_dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "data/folded_name.h"
#include "data/random.h"

namespace burnish::data {
namespace {

/// For each pair, the least key among all texts that a chain of pairs links to it.
std::vector<uint64_t> linked_texts(const std::vector<uint64_t>& firsts, const std::vector<uint64_t>& seconds) {
  std::vector<std::pair<uint64_t, size_t>> texts;
  texts.reserve(2 * firsts.size());
  for (size_t i = 0; i < firsts.size(); ++i) texts.insert(texts.end(), {{firsts[i], i}, {seconds[i], i}});
  std::ranges::sort(texts);
  // Pairs that share a text are joined into trees, whose root is the pair with the least key.
  std::vector<size_t> parents(firsts.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](size_t pair) {
    while (parents[pair] != pair) pair = parents[pair] = parents[parents[pair]];
    return pair;
  };
  const auto least_key = [&](size_t pair) { return std::min(firsts[pair], seconds[pair]); };
  for (size_t i = 1; i < texts.size(); ++i) {
    if (texts[i].first != texts[i - 1].first) continue;
    const size_t a = root(texts[i - 1].second), b = root(texts[i].second);
    parents[a] = parents[b] = least_key(a) <= least_key(b) ? a : b;
  }
  std::vector<uint64_t> keys;
  for (size_t pair = 0; pair < firsts.size(); ++pair) keys.push_back(least_key(root(pair)));
  return keys;
}

/// The first and the last stay, since those are the special ones.
Encoding without_some_tokens(const Encoding& whole, uint64_t seed) {
  constexpr double kDroppedShare = 0.1;
  Random random(seed);
  Encoding rest;
  for (size_t i = 0; i < whole.ids.size(); ++i) {
    if (i > 0 && i + 1 < whole.ids.size() && random.uniform(0, 1) < kDroppedShare) continue;
    rest.ids.push_back(whole.ids[i]);
    rest.type_ids.push_back(whole.type_ids[i]);
  }
  return rest.ids.size() > 2 ? rest : whole;
}

}  // namespace

TextDataset::TextDataset(Table table, std::vector<size_t> columns, bool apart, TextFormat format, RunContext& context)
    : table_(std::move(table)),
      columns_(std::move(columns)),
      format_(std::move(format)),
      encodings_in_sample_(apart ? 2 : 1) {
  const auto text_at = [&](int64_t text) -> TextView {
    if (apart || columns_.size() == 1)
      return {table_.cell(text / encodings_in_sample_, columns_[text % encodings_in_sample_])};
    return {table_.cell(text, columns_[0]), table_.cell(text, columns_[1])};
  };
  const int64_t count = static_cast<int64_t>(table_.rows()) * encodings_in_sample_;
  encodings_ = format_.encode(count, text_at, table_.path().string(), context);
  if (format_.minds_padding())
    context.warn("the model takes no attention_mask, so a batch's padding changes its answers; export it with one");
}

std::vector<Encoding> TextDataset::encodings_of(int64_t sample, const Augmentation& augmentation) const {
  std::vector<Encoding> own;
  for (int64_t side = 0; side < encodings_in_sample_; ++side)
    own.push_back(encodings_.at(sample * encodings_in_sample_ + side));
  // What one text of a pair says of the other may hang on any word.
  if (!augmentation.crop || augmentation.least_area == 1 || columns_.size() > 1) return own;
  return {without_some_tokens(own[0], hash_combine(augmentation.seed, sample))};
}

TensorMap TextDataset::inputs(Indices samples, const Augmentation& augmentation, ThreadPool& /*pool*/) {
  std::vector<std::vector<Encoding>> all;
  for (const int64_t sample : samples) all.push_back(encodings_of(sample, augmentation));
  std::vector<Encoding> rows;
  int64_t longest = 0;
  for (int64_t side = 0; side < encodings_in_sample_; ++side) {
    for (std::vector<Encoding>& own : all) {
      longest = std::max(longest, std::ssize(own[side].ids));
      rows.push_back(std::move(own[side]));
    }
  }
  return format_.feeds(rows, format_.padded_length(longest));
}

int64_t TextDataset::length(int64_t sample, const Augmentation& augmentation) const {
  const std::vector<Encoding> own = encodings_of(sample, augmentation);
  return format_.padded_length(std::max(std::ssize(own.front().ids), std::ssize(own.back().ids)));
}

uint64_t TextDataset::input_hash(int64_t sample) const {
  uint64_t hash = 0;
  for (const size_t column : columns_) hash = hash_combine(hash, hash_text(table_.cell(sample, column)));
  return hash;
}

uint64_t TextDataset::text_key(int64_t sample, size_t side) const {
  return hash_text(folded_name(std::string(table_.cell(sample, columns_[side]))));
}

std::vector<std::vector<uint64_t>> TextDataset::groupings() const {
  std::vector<uint64_t> firsts, seconds, both;
  for (int64_t sample = 0; sample < size(); ++sample) {
    firsts.push_back(text_key(sample, 0));
    if (columns_.size() == 1) continue;
    seconds.push_back(text_key(sample, 1));
    both.push_back(firsts.back() + seconds.back());
  }
  if (columns_.size() == 1) return {firsts};
  return {linked_texts(firsts, seconds), firsts, seconds, both};
}

std::string TextDataset::name(int64_t sample) const {
  std::string name = fmt::format("{}, row {}:", table_.path().filename().string(), table_.row_number(sample));
  for (const size_t column : columns_) name += ' ' + quoted_cell(table_.cell(sample, column));
  return name;
}

std::vector<std::string> TextDataset::texts(int64_t sample) const {
  std::vector<std::string> texts;
  for (const size_t column : columns_) texts.emplace_back(table_.cell(sample, column));
  return texts;
}

std::vector<bool> TextDataset::used_tokens(Indices samples) const {
  const Tokenizer& tokenizer = format_.tokenizer();
  std::vector<bool> used(tokenizer.id_count());
  const auto mark = [&](int64_t id) {
    if (id >= 0 && id < std::ssize(used)) used[id] = true;
  };
  mark(tokenizer.pad_id());
  for (const int64_t sample : samples) {
    for (const Encoding& own : encodings_of(sample, {})) std::ranges::for_each(own.ids, mark);
  }
  return used;
}

}  // namespace burnish::data
