#pragma once

#include <vector>

#include "data/dataset.h"
#include "data/formats/table.h"
#include "data/text/text_format.h"

namespace burnish::data {

/// The texts in one or two columns of a table, tokenized once.
class TextDataset final : public Dataset {
 public:
  /// A sample for each of the table's rows. Two texts are read together, unless they are to be `apart`: then the inputs
  /// of N samples have 2N rows, with all first texts ahead of the second ones.
  TextDataset(Table table, std::vector<size_t> columns, bool apart, TextFormat format, RunContext& context);

  TensorMap inputs(Indices samples, const Augmentation& augmentation, ThreadPool& pool) override;
  int64_t length(int64_t sample, const Augmentation& augmentation) const override;
  uint64_t input_hash(int64_t sample) const override;
  std::vector<std::vector<uint64_t>> groupings() const override;
  const char* noun() const override { return columns_.size() == 1 ? "text" : "pair"; }
  std::string name(int64_t sample) const override;
  std::vector<std::string> texts(int64_t sample) const override;

  const TextFormat& format() const { return format_; }
  /// Equal for texts that differ at most in letter case, or in how Unicode spells them. `side` is 0 for the first text.
  uint64_t text_key(int64_t sample, size_t side) const;
  /// For each id, whether these samples' inputs have it.
  std::vector<bool> used_tokens(Indices samples) const;

 private:
  /// A sample's encodings, under the augmentation.
  std::vector<Encoding> encodings_of(int64_t sample, const Augmentation& augmentation) const;

  Table table_;
  std::vector<size_t> columns_;
  TextFormat format_;
  /// A sample's follow each other.
  Encodings encodings_;
  int64_t encodings_in_sample_;
};

}  // namespace burnish::data
