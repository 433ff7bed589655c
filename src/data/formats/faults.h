#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace burnish::data {

/// Counts things of one kind that went wrong, and keeps the words for the first few: one file may have millions.
class Faults {
 public:
  static constexpr size_t kMostNamed = 20;

  template <typename... Args>
  void add(fmt::format_string<const Args&...> format, const Args&... args) {
    if (named_.size() < kMostNamed) named_.push_back(fmt::format(format, args...));
    ++count_;
  }

  void include(const Faults& later) {
    for (const std::string& fault : later.named_) add("{}", fault);
    count_ += later.count_ - std::ssize(later.named_);
  }

  int64_t count() const { return count_; }

  /// Each is indented, after a line break.
  std::string lines(size_t most) const {
    const int64_t shown = std::min(most, named_.size());
    std::string text;
    for (int64_t i = 0; i < shown; ++i) text += "\n  " + named_[i];
    return count_ > shown ? fmt::format("{} and {} more", text, count_ - shown) : text;
  }

 private:
  std::vector<std::string> named_;
  int64_t count_ = 0;
};

}  // namespace burnish::data
