#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "data/text/tokenizer.h"

namespace burnish::data {

/// The tokens of many texts, end to end. An Encoding for each would take three times the memory for short ones.
class Encodings {
 public:
  void add(const Encoding& encoding);

  Encoding at(size_t text) const;
  int64_t length(size_t text) const { return static_cast<int64_t>(starts_[text + 1] - starts_[text]); }
  int64_t longest() const { return longest_; }
  size_t bytes() const { return sizeof(int32_t) * (ids_.size() + type_ids_.size()); }

 private:
  std::deque<int32_t> ids_;
  /// Only as far as the last text that has another than 0. Single texts rarely do.
  std::deque<int32_t> type_ids_;
  std::vector<size_t> starts_{0};
  int64_t longest_ = 0;
};

}  // namespace burnish::data
